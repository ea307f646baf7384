"""What an Impute call asks for, and what it gets."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from numpy.typing import NDArray

from neuroserve_server.formats.arrays import ArrayLayout

Kind = Literal["filled", "mask", "plot"]


@dataclass(frozen=True)
class FillOptions:
    method: str = "auto"
    missing: tuple[str, ...] = ()
    plot: bool = False
    time_series: bool = False
    time: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    header: bool | None = None
    decimal_mark: str = ""
    sheet: str = ""
    format: str = ""
    slices: tuple[int, ...] = ()
    frames: tuple[int, ...] = ()


@dataclass(frozen=True)
class File:
    kind: Kind
    suffix: str
    content: bytes
    array: ArrayLayout | None = None

    @classmethod
    def of_array(cls, kind: Kind, values: NDArray[Any]) -> Self:
        content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        return cls(kind, ".raw", content, ArrayLayout(values.shape, values.dtype.name))


@dataclass(frozen=True)
class Part:
    """A column of a table, or one kind of gap in a scan."""

    name: str
    role: str
    filled: int = 0
    weights: dict[str, float] = field(default_factory=dict)
    expected_error: float | None = None


@dataclass(frozen=True)
class Filled:
    files: list[File]
    parts: list[Part]
    warnings: list[str]
