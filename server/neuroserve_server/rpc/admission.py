"""Who has room in memory, and whose turn it is."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from neuroserve_server.container import return_free_memory
from neuroserve_server.errors import OverloadedError, TooLargeError
from neuroserve_server.limits import SMALL_CLAIM_BYTES, memory_claims
from neuroserve_server.rpc import metrics
from neuroserve_server.settings import Settings
from neuroserve_server.trace import Stage, Trace

AT_CAPACITY = "The server is at capacity. Try again shortly."
_SMALL_INPUT_BYTES = 2**20
_SMALL_CPU_SECONDS = 0.2
_INPUT_SHARE = 0.3  # of the memory for calls; the rest is for decoding and analysis
_RECHECK_SECONDS = 0.5  # whether a waiting call is still wanted; each look costs a full server


class _Lane:
    """Turns on a core, first come, first served."""

    def __init__(self, name: str, turns: int, most_waiting: int) -> None:
        self._lock = threading.Lock()
        self._free = self._turns = turns
        self._most_waiting = most_waiting
        self._waiting: deque[threading.Event] = deque()
        metrics.WAITING.labels(name).set_function(lambda: len(self._waiting))

    @property
    def taken(self) -> int:
        return self._turns - self._free

    @contextmanager
    def turn(self, trace: Trace) -> Iterator[None]:
        called = threading.Event()
        with self._lock:
            if self._free:
                self._free -= 1
                called.set()
            elif len(self._waiting) < self._most_waiting:
                self._waiting.append(called)
            else:
                raise OverloadedError(AT_CAPACITY)
        try:
            while not called.wait(_RECHECK_SECONDS):
                trace.check()
            yield
        finally:
            with self._lock:
                if not called.is_set():
                    self._waiting.remove(called)
                elif self._waiting:
                    self._waiting.popleft().set()
                else:
                    self._free += 1


class _Memory:
    """Bytes that calls hold, by call and oldest first."""

    def __init__(self, name: str, size_bytes: float) -> None:
        self.size_bytes = int(size_bytes)
        self._changed = threading.Condition()
        self._held: dict[object, int] = {}
        metrics.MEMORY_BUDGET.labels(name).set(self.size_bytes)
        metrics.MEMORY_RESERVED.labels(name).set_function(lambda: sum(list(self._held.values())))

    def hold(self, holder: object, total_bytes: int, waiting: Trace | None = None) -> None:
        """Of the calls that hold some already, only the oldest waits, so none waits forever."""
        if total_bytes > self.size_bytes:
            raise TooLargeError(
                f"The case needs at least {total_bytes / 2**20:,.0f} MiB of memory, and this "
                f"server's limit is {self.size_bytes / 2**20:,.0f} MiB. "
                "Send less at once, or give the server more memory."
            )
        with self._changed:
            while sum({**self._held, holder: total_bytes}.values()) > self.size_bytes:
                if not waiting or (holder in self._held and holder is not next(iter(self._held))):
                    raise OverloadedError(AT_CAPACITY)
                self._changed.wait(_RECHECK_SECONDS)
                waiting.check()
            self._held[holder] = total_bytes

    def release(self, holder: object) -> None:
        with self._changed:
            was_held = self._held.pop(holder, 0)
            self._changed.notify_all()
        if was_held:
            return_free_memory()


class Admission:
    """Small calls have a lane of their own, and their memory is bounded by their number.

    A call that proves large, by the memory it claims or the time it takes, changes lanes.
    """

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._small = _Lane("small", settings.threads + 1, settings.calls)
        self._large = _Lane("large", settings.threads, settings.calls // 2)
        self._inputs = _Memory("inputs", settings.call_memory_bytes * _INPUT_SHARE)
        self._work = _Memory("work", settings.call_memory_bytes * (1 - _INPUT_SHARE))

    @contextmanager
    def place(self, size_bytes: int) -> Iterator[None]:
        """Hold room for a call's input, from before it arrives."""
        if size_bytes > self._limits.max_case_bytes:
            raise TooLargeError(
                f"The case has {size_bytes:,} bytes, and the limit is "
                f"{self._limits.max_case_bytes:,}. Send fewer or smaller series."
            )
        holder = object()
        if size_bytes > _SMALL_INPUT_BYTES:
            self._inputs.hold(holder, size_bytes)
        try:
            yield
        finally:
            self._inputs.release(holder)

    @contextmanager
    def turn(self, size_bytes: int, trace: Trace) -> Iterator[None]:
        """Wait for a core. Inside, `claim_memory` draws on the server's memory."""
        trace.begin(Stage.QUEUE)
        is_small, claimed = size_bytes <= _SMALL_INPUT_BYTES, 0
        thread, cpu_seconds = threading.get_ident(), time.thread_time()

        def become_large() -> None:
            nonlocal is_small
            if is_small:
                is_small = False
                lane.close()
                with trace.interrupted_by(Stage.QUEUE):
                    lane.enter_context(self._large.turn(trace))

        def yield_if_slow() -> None:
            # The thread's clock takes a system call, at which a core can be lost with the GIL held.
            is_late = time.perf_counter() - trace.started > _SMALL_CPU_SECONDS
            is_due = is_late and is_small and threading.get_ident() == thread
            if is_due and time.thread_time() - cpu_seconds > _SMALL_CPU_SECONDS:
                become_large()

        def claim(more_bytes: int) -> None:
            nonlocal claimed
            trace.check()
            claimed += more_bytes
            if claimed > SMALL_CLAIM_BYTES:
                if claimed <= self._work.size_bytes:  # else it is refused without a wait
                    become_large()
                self._work.hold(trace, claimed, trace)

        with ExitStack() as lane, memory_claims(claim):
            lane.enter_context((self._small if is_small else self._large).turn(trace))
            trace.on_check = yield_if_slow
            trace.is_alone = self._small.taken + self._large.taken == 1
            try:
                yield
            finally:
                trace.on_check = None
                self._work.release(trace)
