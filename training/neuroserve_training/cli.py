"""`neuroserve-train`."""

import sys

import typer

import neuroserve
from neuroserve.cli.options import connected
from neuroserve_server.errors import NeuroserveError
from neuroserve_training.commands.compare import compare
from neuroserve_training.commands.evaluate import evaluate
from neuroserve_training.commands.fit import fit

app = typer.Typer(
    help="Train and score neuroserve's models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (fit, connected(evaluate), compare):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (NeuroserveError, neuroserve.NeuroserveError) as error:
        sys.exit(f"neuroserve-train: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"neuroserve-train: This needs {error.name}. Install neuroserve's `train` extra.")
