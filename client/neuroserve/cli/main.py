"""The command's entry point."""

import sys

import typer

from neuroserve.cli import gateway
from neuroserve.cli.analyze import classify, segment
from neuroserve.cli.demo import demo
from neuroserve.cli.impute import impute
from neuroserve.cli.load import load
from neuroserve.cli.models import models
from neuroserve.cli.options import connected
from neuroserve.errors import NeuroserveError

app = typer.Typer(
    help="Find, outline and classify brain tumors in MRI. For research use; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (classify, segment, impute, models, load, demo):
    app.command()(connected(command))
app.add_typer(gateway.app, name="gateway")


def main() -> None:
    try:
        app()
    except NeuroserveError as error:
        sys.exit(f"neuroserve: {error}")
