"""`neuroserve-train compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from neuroserve_training.commands import options
from neuroserve_training.commands.fit import FROM_BUNDLE, fit


def compare(
    data: options.Data,
    out: Annotated[Path, Option(file_okay=False, help="Gets the tables, plots and bundles.")],
    models: Annotated[
        str | None,
        Option(help="The CNN and the stack: `shipped`, or a bundle.", show_default="trains them"),
    ] = None,
    steps: Annotated[
        int, Option(min=0, help="Without --models: steps from the shipped network.")
    ] = FROM_BUNDLE[0],
    export: Annotated[
        list[str] | None, Option(help="A row of the table to make a bundle of, or `all`.")
    ] = None,
    sequence: options.ImageSequence = None,
    mask_values: options.Mapping = None,
    healthy: options.Healthy = None,
    skip_copies: options.SkipCopies = False,
) -> None:
    """Train the published classifiers on one split, and measure them on fold 0."""
    from neuroserve_training.comparison.candidates import STACK  # noqa: PLC0415
    from neuroserve_training.comparison.compare import check_exports, compare  # noqa: PLC0415
    from neuroserve_training.start import Start  # noqa: PLC0415

    check_exports(export or [])
    cases = options.cases_in(data, sequence, healthy)
    folder = options.bundle_folder(models) if models else out / "bundles" / STACK
    if not models:
        fit(
            data,
            folder,
            start="shipped",
            steps=steps,
            sequence=sequence,
            mask_values=mask_values,
            healthy=healthy,
            skip_copies=skip_copies,
        )
    compare(cases, Start.of(folder), export or [], out, skip_copies)
