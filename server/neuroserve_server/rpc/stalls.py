"""End calls whose caller has stopped sending or reading, so that they give up their place."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

_SLOWEST_BYTES_PER_SECOND = 2**15


class Patience:
    """How long one call may still wait for its caller. Bytes that move earn time back."""

    def __init__(self, seconds: float) -> None:
        self._most = self._left = seconds
        self.ends_at = float("inf")

    def __enter__(self) -> None:
        self.ends_at = time.monotonic() + self._left

    def __exit__(self, *_: object) -> None:
        self._left, self.ends_at = self.ends_at - time.monotonic(), float("inf")

    def moved(self, size_bytes: int) -> None:
        self._left = min(self._most, self._left + size_bytes / _SLOWEST_BYTES_PER_SECOND)


class Watchdog:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._calls: dict[Patience, grpc.ServicerContext] = {}
        threading.Thread(target=self._patrol, name="watchdog", daemon=True).start()

    @contextmanager
    def watching(self, context: grpc.ServicerContext) -> Iterator[Patience]:
        patience = Patience(self._stall_seconds)
        self._calls[patience] = context
        try:
            yield patience
        finally:
            del self._calls[patience]

    def _patrol(self) -> None:
        while True:
            time.sleep(self._stall_seconds / 10)
            self._end_stalled()

    def _end_stalled(self) -> None:
        for patience, context in self._calls.copy().items():
            if time.monotonic() > patience.ends_at:
                context.cancel()
