"""A call's deadline, and when it is tried again."""

import random
import time
from typing import Any

import grpc

from neuroserve.errors import CallError

_UNREACHABLE_SECONDS = 3.0  # how long a server that does not answer at all is tried
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0


class Attempts:
    """Only UNAVAILABLE is retried: until the deadline if the server asks for it, else briefly."""

    def __init__(self, address: str, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._unreachable_since: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    @property
    def remaining(self) -> float:
        return self._deadline - time.monotonic()

    def pause_after(self, error: grpc.RpcError) -> float:
        """The seconds to wait before the next attempt. Raises CallError if there is none."""
        code, text = error.code(), error.details() or error.code().name
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            text = f"There was no answer within {self._timeout:g} s. Allow a longer timeout."
        if code is not grpc.StatusCode.UNAVAILABLE:
            raise CallError(code, text) from None
        asked, now = _asked_pause(error), time.monotonic()
        self._unreachable_since = (self._unreachable_since or now) if asked is None else None
        pause = max(asked or 0, self._pause) * random.uniform(1, 1.5)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        if pause >= self.remaining or now - (self._unreachable_since or now) > _UNREACHABLE_SECONDS:
            if asked is None:
                text = f"The server at {self._address} cannot be reached: {text}"
            raise CallError(code, text) from None
        return pause


def _asked_pause(error: grpc.RpcError) -> float | None:
    from google.rpc import error_details_pb2, status_pb2  # noqa: PLC0415  (rarely needed)

    metadata: Any = error.trailing_metadata() or ()
    for key, value in metadata:
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                if detail.Unpack(info := error_details_pb2.RetryInfo()):
                    return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None
