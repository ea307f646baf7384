"""`neuroserve-train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import neuroserve
from neuroserve.cli import options
from neuroserve.cli.tables import print_scores
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.imaging.regions import Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, read_manifest
from neuroserve_training.bundle import write_manifest
from neuroserve_training.errors import DataError
from neuroserve_training.evaluation.scores import Examiner
from neuroserve_training.index import Case, read_data_set
from neuroserve_training.prepare import MaskValues
from neuroserve_training.split import split

app = typer.Typer(
    help="Train and score neuroserve's models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Index CSVs, their folders, or folders of class folders."),
]
ImageSequence = Annotated[
    Sequence | None,
    Option(case_sensitive=False, help="The sequence of an index's `image` column, if it has one."),
]
Mapping = Annotated[
    list[str] | None,
    Option(metavar="REGION=V,V", help="Mask values of whole, core or enhancing. Repeat for each."),
]


@app.command()
def fit(
    data: Data,
    out: Annotated[Path, Option(help="The bundle's folder. Its name becomes the model's.")],
    steps: Annotated[int, Option(min=1, help="Training steps of the network.")] = 3000,
    refit_steps: Annotated[
        int, Option(min=0, help="More steps that take in the validation patients too.")
    ] = 0,
    batch_size: Annotated[int, Option(min=2)] = 16,
    learning_rate: Annotated[float, Option(min=0)] = 1.5e-3,
    slices: Annotated[int, Option(min=32, help="How many the SVM and the kNN learn from.")] = 3000,
    encoder: Annotated[
        str, Option(help="ResNet-18 weights: a Hugging Face name, a safetensors file, or none.")
    ] = "timm/resnet18.tv_in1k",
    checkpoints: Annotated[
        Path | None, Option(help="Where a run resumes from.", show_default="OUT.checkpoints")
    ] = None,
    seed: Annotated[int, Option(min=0, max=10**6)] = 0,
    sequence: ImageSequence = None,
    mask_values: Mapping = None,
    label: Annotated[str | None, Option(help="The column of classes, in a table.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out.")] = None,
) -> None:
    """Train the ensemble on all but fold 0, and export it as a bundle."""
    try:
        from neuroserve_training import fit as fitting  # noqa: PLC0415
        from neuroserve_training.cnn.train import Schedule  # noqa: PLC0415
        from neuroserve_training.records import fit as records  # noqa: PLC0415
        from neuroserve_training.records.table import Reading  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise DataError(
            f"Training needs {error.name}. Install neuroserve's `train` extra."
        ) from None
    if label:
        print_scores(
            records.fit(data[0], records.Recipe(Reading(label, None, (*(ignore or ()),))), out)
        )
        return
    schedule = Schedule(steps, batch_size, learning_rate, seed)
    recipe = fitting.Recipe(schedule, refit_steps, slices, encoder, _mask_values(mask_values))
    fitting.fit(
        _cases(data, sequence), recipe, out, checkpoints or Path(f"{out.resolve()}.checkpoints")
    )


@app.command()
@options.connected
def evaluate(
    data: Data,
    models: Annotated[
        Path, Option(help="The bundle's folder.", show_default="the shipped one")
    ] = SHIPPED / DEFAULT_MODEL,
    validation: Annotated[bool, Option("--validation", help="Score fold 1, not fold 0.")] = False,
    record: Annotated[bool, Option("--record", help="Store the scores in the manifest.")] = False,
    thorough: options.Thorough = False,
    json: options.Json = False,
    sequence: ImageSequence = None,
    mask_values: Mapping = None,
    server: options.Server = None,
) -> None:
    """Score a bundle on fold 0, through the RPCs. `uncertain` counts as wrong."""
    if record and (validation or thorough or server):
        raise DataError("--record stores a bundle's own fold 0 scores: use it with --models only.")
    parts = split(_cases(data, sequence))
    cases = parts.validation if validation else parts.test
    if not cases:
        raise DataError(f"No case is in fold {int(validation)}.")
    with neuroserve.Client(server, models=models) as client:
        scores = Examiner(client, _mask_values(mask_values), thorough).score(cases)
    if record:
        write_manifest(models, read_manifest(models).model_copy(update={"quality": scores}))
    if json:
        print(*(score.model_dump_json() for score in scores), sep="\n")
    else:
        print_scores(scores)


def _cases(paths: list[Path], sequence: Sequence | None) -> list[Case]:
    return [case for path in paths for case in read_data_set(path, sequence)]


def _mask_values(mappings: list[str] | None) -> MaskValues | None:
    try:
        pairs = (mapping.split("=") for mapping in mappings or ())
        return {Region(name): tuple(map(int, values.split(","))) for name, values in pairs} or None
    except ValueError:
        raise DataError("Write --mask-values as whole=1,2,4 or core=1,4 or enhancing=4.") from None


def main() -> None:
    try:
        app()
    except (NeuroserveError, neuroserve.NeuroserveError) as error:
        sys.exit(f"neuroserve-train: {error}")
