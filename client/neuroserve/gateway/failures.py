"""Why a step did not get through. The texts go to the log, so they name no patient or UID."""

from neuroserve.errors import NeuroserveError


class DownError(NeuroserveError):
    """The server or the PACS is away or not set up, which no study can help. Retried forever."""


class RefusedError(NeuroserveError):
    """The other side answered, and did not take this study. Retried a few times."""


class SpoolFullError(RefusedError):
    """The gateway itself has no room."""
