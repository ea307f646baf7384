"""The neuroserve client. Names load on first use, so that the server can import `v1` alone."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neuroserve.async_client import AsyncClient
    from neuroserve.client import Client
    from neuroserve.connection import Connection
    from neuroserve.errors import CallError, CaseError, NeuroserveError
    from neuroserve.imputing import impute_array, impute_output
    from neuroserve.inputs import array_input, file_input, mask_array

__all__ = [
    "AsyncClient",
    "CallError",
    "CaseError",
    "Client",
    "Connection",
    "NeuroserveError",
    "array_input",
    "file_input",
    "impute_array",
    "impute_output",
    "mask_array",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = ("errors", "inputs", "imputing", "client", "async_client")
    modules = (import_module(f"{__name__}.{home}") for home in homes)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
