"""What the client raises."""

import grpc

REFUSALS = ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")  # the same case would get the same answer


class NeuroserveError(Exception):
    """A failure whose text says what to change."""


class CaseError(NeuroserveError):
    """The case could not be read, so nothing was sent."""


class CallError(NeuroserveError):
    """The server refused or failed the call, or could not be reached."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
