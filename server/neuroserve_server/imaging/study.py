"""The images of one case."""

from dataclasses import dataclass
from enum import StrEnum

from neuroserve_server.imaging.volume import Volume


class Sequence(StrEnum):
    """An MR contrast. The order is that of the network's input channels."""

    T1 = "t1"
    T1C = "t1c"
    T2 = "t2"
    FLAIR = "flair"

    @property
    def channel(self) -> int:
        return list(Sequence).index(self)

    @property
    def title_text(self) -> str:
        return "T1c" if self is Sequence.T1C else self.upper()


REFERENCE_ORDER = (Sequence.T1C, Sequence.FLAIR, Sequence.T2, Sequence.T1)


@dataclass(frozen=True)
class Series:
    """A volume with what its file says about it."""

    volume: Volume
    name: str  # such as "File 2": shown in errors and warnings, so never the file's own name
    sequence: Sequence | None = None
    source: object = None  # what the format's writer needs to answer on the same grid
    possible_sequences: tuple[Sequence, ...] = tuple(Sequence)  # what a guess may choose from
    uid: str = ""  # of a DICOM series


@dataclass(frozen=True)
class LeftOut:
    name: str  # of a series or a file
    reason: str  # continues a sentence that opens with the name


@dataclass(frozen=True)
class Study:
    """Either volumes of one head, or single slices of one patient."""

    series: tuple[Series, ...]
    warnings: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    over_time: bool = False  # the series are the time points of one 4D scan, in order
