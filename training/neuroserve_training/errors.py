"""Failures of training that the user can act on."""

from neuroserve_server.errors import NeuroserveError


class DataError(NeuroserveError):
    """The training data cannot be used as it is."""


class ExportError(NeuroserveError):
    """An ONNX model does not answer as its source does."""
