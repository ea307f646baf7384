"""Who gets in, and whose turn it is."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from neuroserve_server.errors import OverloadedError, TooLargeError
from neuroserve_server.limits import Limits
from neuroserve_server.trace import Stage, Trace

MOST_CALLS = 64
_SMALL_BYTES = 2**20  # calls up to this size have turns of their own, and never wait for volumes


class Admission:
    def __init__(self, limits: Limits, threads: int) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._calls = self._bytes = 0
        self._small_turns = threading.Semaphore(threads + 1)
        self._large_turns = threading.Semaphore(threads)

    @contextmanager
    def place(self, size_bytes: int) -> Iterator[None]:
        """Hold room for a call's input, from before it arrives."""
        if size_bytes > self._limits.max_case_bytes:
            raise TooLargeError(
                f"The case has {size_bytes:,} bytes, and the limit is "
                f"{self._limits.max_case_bytes:,}. Send fewer or smaller series."
            )
        with self._lock:
            if self._calls >= MOST_CALLS or self._bytes + size_bytes > self._limits.max_case_bytes:
                raise OverloadedError("The server is at capacity. Try again shortly.")
            self._calls += 1
            self._bytes += size_bytes
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._bytes -= size_bytes

    @contextmanager
    def turn(self, size_bytes: int, trace: Trace) -> Iterator[None]:
        """Wait for a core."""
        trace.begin(Stage.QUEUE)
        turns = self._small_turns if size_bytes <= _SMALL_BYTES else self._large_turns
        while not turns.acquire(timeout=0.1):
            trace.check()
        try:
            yield
        finally:
            turns.release()
