"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Option


class SequenceName(StrEnum):
    T1 = "t1"
    T1C = "t1c"
    T2 = "t2"
    FLAIR = "flair"


Server = Annotated[
    str | None,
    Option(
        envvar="NEUROSERVE_SERVER",
        metavar="HOST:PORT",
        help="The server to call. Without it, a private one is started.",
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
Sequence = Annotated[
    SequenceName | None,
    Option(case_sensitive=False, help="The sequence of each case that is a single file."),
]
