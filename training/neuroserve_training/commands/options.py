"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from neuroserve_server.imaging.regions import Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED
from neuroserve_training.classes import with_classes
from neuroserve_training.errors import DataError
from neuroserve_training.index import Case, read_data_set
from neuroserve_training.prepare import MaskValues

Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="Indexes, their folders, or folders of class folders."),
]
ImageSequence = Annotated[
    Sequence | None,
    Option(case_sensitive=False, help="The sequence of an index's `image` column, if it has one."),
]
Mapping = Annotated[
    list[str] | None,
    Option(metavar="REGION=V,V", help="Mask values of whole, core or enhancing. Repeat for each."),
]
Healthy = Annotated[
    str | None,
    Option(help="The class without a tumor.", show_default="no_tumor, healthy, normal or the like"),
]
SkipCopies = Annotated[
    bool,
    Option("--skip-copies", help="Leave out held-out patients with an image in training."),
]


def bundle_folder(name: str | Path) -> Path:
    """A bundle's folder, or the name of a shipped one. `shipped` is the one for images."""
    shipped = {folder.name: folder for folder in SHIPPED.iterdir()}
    shipped["shipped"] = shipped[DEFAULT_MODEL]
    return Path(name) if Path(name).exists() else shipped.get(str(name), Path(name))


def cases_in(
    paths: list[Path],
    sequence: Sequence | None,
    healthy: str | None = None,
    *,
    needs_labels: bool = True,
) -> list[Case]:
    cases = [c for path in paths for c in read_data_set(path, sequence, needs_labels=needs_labels)]
    return with_classes(cases, healthy)


def mask_values_of(mappings: list[str] | None) -> MaskValues | None:
    try:
        pairs = (mapping.split("=") for mapping in mappings or ())
        return {Region(name): tuple(map(int, values.split(","))) for name, values in pairs} or None
    except ValueError:
        raise DataError("Write --mask-values as whole=1,2,4 or core=1,4 or enhancing=4.") from None
