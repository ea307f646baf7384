"""`neuroserve demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from neuroserve.cases import find_cases
from neuroserve.cli import options
from neuroserve.cli.records import classification_record, measurements_record
from neuroserve.cli.results import save_outputs
from neuroserve.cli.tables import show_findings
from neuroserve.client import Client


def demo(
    out: Annotated[Path, Option(file_okay=False, help="Gets the scan and its results.")] = Path(
        "out/demo"
    ),
    server: options.Server = None,
) -> None:
    """Simulate a scan with a tumor, and analyze it with the shipped model."""
    from neuroserve.simulation import simulate_study  # noqa: PLC0415  (NumPy and SciPy are slow)

    study = simulate_study()
    folder = out / "simulated-study"
    study.save(folder)
    print(
        "This scan is simulated: the MNI152 average brain with a drawn lesion of "
        f"{study.whole_ml:.1f} mL on the left.\n"
    )
    (case,) = find_cases(str(folder))
    with Client(server) as client:
        answer = client.segment(case, outputs=("mask", "overlay", "report"))
    paths = save_outputs(answer.outputs, case, out)
    found = classification_record(answer, case) | measurements_record(answer.measurements)
    show_findings([{"input": case.path} | found | paths])
    print(f"\nPicture: {paths['overlay']}\nReport:  {paths['report']}")
