"""Errors whose text is safe to show a caller: the cause and the cure, nothing about the patient."""


class NeuroserveError(Exception):
    """A failure that the user can act on."""


class InputError(NeuroserveError):
    """The input is damaged, ambiguous or of a kind that cannot be analyzed."""


class TooLargeError(NeuroserveError):
    """The input is past a stated limit."""


class BundleError(NeuroserveError):
    """A model bundle is missing, damaged or from a later release."""


class OverloadedError(NeuroserveError):
    """The server has no room for the call now."""
