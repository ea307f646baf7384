"""Options that several commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neuroserve.connection import Connection


class SequenceName(StrEnum):
    T1 = "t1"
    T1C = "t1c"
    T2 = "t2"
    FLAIR = "flair"


Server = Annotated[
    Connection | None,
    Option(
        envvar="NEUROSERVE_SERVER",
        metavar="HOST:PORT",
        parser=Connection,
        help="The server to call, or several with commas. Without it, a private one is started.",
        rich_help_panel="Connection",
    ),
]
Timeout = Annotated[
    float, Option(envvar="NEUROSERVE_TIMEOUT", min=0, help="Seconds allowed for each case.")
]
Json = Annotated[bool, Option("--json", help="Print one line of JSON for each result.")]
Model = Annotated[str, Option(envvar="NEUROSERVE_MODEL", help="A name from `neuroserve models`.")]
Thorough = Annotated[
    bool,
    Option("--thorough", envvar="NEUROSERVE_THOROUGH", help="Average shifted and mirrored views."),
]
Series = Annotated[
    list[str] | None,
    Option(
        metavar="NUMBER=NAME",
        help="Use a DICOM series, by number or UID, as t1, t1c, t2 or flair, or `skip` it.",
    ),
]
Sequence = Annotated[
    SequenceName | None,
    Option(case_sensitive=False, help="The sequence of each case that is a single file."),
]


def _connection_option(name: str, kind: Any, text: str, *flags: str) -> inspect.Parameter:
    variable = f"NEUROSERVE_{name.upper()}"
    option = Option(*flags, envvar=variable, help=text, rich_help_panel="Connection")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_CONNECTION_OPTIONS = (
    _connection_option("tls", bool | None, "By default, TLS beyond loopback.", "--tls/--plaintext"),
    _connection_option("ca", Path | None, "The authority that signed the server's certificate."),
    _connection_option("cert", Path | None, "This client's certificate."),
    _connection_option("key", Path | None, "Its key, if that is in a file of its own."),
    _connection_option("server_name", str | None, "The name in the server's certificate."),
    _connection_option("token_file", Path | None, "Holds the token. Or set NEUROSERVE_TOKEN."),
)


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of a `Connection`, which it then finds in its `server`."""

    @wraps(command)
    def run(server: Connection | None, **arguments: Any) -> None:
        given = {option.name: arguments.pop(option.name) for option in _CONNECTION_OPTIONS}
        token = os.environ.get("NEUROSERVE_TOKEN")  # no flag: others can see a command line
        command(server=server and replace(server, token=token, **given), **arguments)

    parameters = [*inspect.signature(command).parameters.values(), *_CONNECTION_OPTIONS]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
