"""`neuroserve-train fit`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neuroserve.cli.tables import print_scores
from neuroserve_training.bundle import check_replaceable
from neuroserve_training.classes import no_tumor_label
from neuroserve_training.commands import options
from neuroserve_training.errors import DataError
from neuroserve_training.index import is_index, open_table

_FROM_IMAGENET, FROM_BUNDLE = (3000, 1.5e-3), (500, 3e-4)  # steps and learning rate


def _network(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Images", **more)


def _records(text: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="A table of patient records", **more)


Columns = list[str] | None


def fit(
    data: options.Data,
    out: Annotated[Path, Option(help="The bundle's folder. Its name becomes the model's.")],
    start: Annotated[
        str | None, _network("Start from this bundle's network, or from the `shipped` one.")
    ] = None,
    steps: Annotated[
        int | None,
        _network("0 refits only the SVM, kNN and stack.", min=0, show_default="3000, or 500"),
    ] = None,
    refit_steps: Annotated[
        int, _network("More steps that take in the validation patients too.", min=0)
    ] = 0,
    batch_size: Annotated[int, _network("For each process.", min=2)] = 16,
    learning_rate: Annotated[
        float | None, _network("At its peak.", min=0, show_default="1.5e-3, or 3e-4")
    ] = None,
    slices: Annotated[int, _network("How many the SVM and the kNN learn from.", min=32)] = 3000,
    encoder: Annotated[
        str, _network("Without --start: a Hugging Face ResNet-18, a safetensors file, or none.")
    ] = "timm/resnet18.tv_in1k",
    close_ups: Annotated[int, _network("How many the second opinion learns from.", min=0)] = 0,
    transformer: Annotated[
        str, _network("With --close-ups: DINOv2-small on Hugging Face, or a safetensors file.")
    ] = "facebook/dinov2-small",
    unlabeled: Annotated[
        list[Path] | None, _network("More images, to be given pseudo-labels.")
    ] = None,
    checkpoints: Annotated[
        Path | None,
        _network("Kept for a run to resume from.", show_default="OUT.checkpoints, until done"),
    ] = None,
    seed: Annotated[int, _network("Of all that is random.", min=0, max=10**6)] = 0,
    sequence: options.ImageSequence = None,
    mask_values: options.Mapping = None,
    healthy: options.Healthy = None,
    skip_copies: options.SkipCopies = False,
    label: Annotated[str | None, _records("The column of classes, by name or number.")] = None,
    patient: Annotated[str | None, _records("The column that names the patients.")] = None,
    ignore: Annotated[Columns, _records("A column to leave out. Repeatable.")] = None,
    trust: Annotated[Columns, _records("A column to keep though it gives the label away.")] = None,
    risk_class: Annotated[str | None, _records("The bad outcome.", show_default="rarest")] = None,
    header: Annotated[bool | None, _records("Whether it has one.", "--header/--no-header")] = None,
    missing: Annotated[Columns, _records("Another mark of a gap, such as -200.")] = None,
    recurrent: Annotated[bool, _records("Feed the hidden layer back.", "--recurrent")] = False,
    folds: Annotated[int, _records("Of the nested cross-validation.", min=2)] = 10,
) -> None:
    """Train on all images but fold 0, or on a labeled table, and export a bundle."""
    if len(data) == 1 and data[0].is_file() and not is_index(table := open_table(data[0], header)):
        from neuroserve_training.records import fit as records  # noqa: PLC0415
        from neuroserve_training.records.table import Reading  # noqa: PLC0415

        if label is None and table.find("label") is None:
            raise DataError(
                f"{data[0]} lists no images. If it holds patient records, name the column of "
                f"classes with --label. It has: {', '.join(table.names[:30])}."
            )
        reading = Reading(
            label or "label", patient, (*(ignore or ()),), header, (*(missing or ()),)
        )
        plan = records.Recipe(reading, (*(trust or ()),), risk_class, recurrent, folds)
        if os.environ.get("RANK", "0") == "0":  # under torchrun, one process is enough for a table
            print_scores(records.fit(data[0], plan, out))
        return
    if label:
        raise DataError("--label is for one table of patient records, with no column of images.")
    check_replaceable(out)
    cases = options.cases_in(data, sequence, healthy)
    no_tumor = no_tumor_label(cases, healthy)
    extra = options.cases_in(unlabeled or [], sequence, needs_labels=False)
    from neuroserve_training import fit as fitting  # noqa: PLC0415
    from neuroserve_training.cnn import team  # noqa: PLC0415
    from neuroserve_training.cnn.train import Schedule  # noqa: PLC0415

    usual_steps, usual_rate = FROM_BUNDLE if start else _FROM_IMAGENET
    rate = usual_rate if learning_rate is None else learning_rate
    recipe = fitting.Recipe(
        Schedule(usual_steps if steps is None else steps, batch_size, rate, seed),
        refit_steps,
        slices,
        encoder,
        options.mask_values_of(mask_values),
        options.bundle_folder(start) if start else None,
        skip_copies,
        no_tumor,
        close_ups,
        transformer,
    )
    passing = Path(f"{out.resolve()}.checkpoints")
    with team.joined():
        fitting.fit(cases, extra, recipe, out, checkpoints or passing)
        if team.leads() and not checkpoints:
            fitting.remove_checkpoints(passing)
