"""Raw arrays in."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import VoxelBudget

_DATA_TYPES = (
    *(f"{kind}{bits}" for bits in (8, 16, 32, 64) for kind in ("uint", "int")),
    *("float16", "float32", "float64"),
)


@dataclass(frozen=True)
class ArrayLayout:
    shape: tuple[int, ...]
    data_type: str
    spacing_mm: tuple[float, ...] = ()
    index_to_lps_mm: tuple[float, ...] = ()


def read_array(content: bytes, layout: ArrayLayout, budget: VoxelBudget) -> Volume:
    if len(layout.shape) not in (2, 3) or 0 in layout.shape:
        raise InputError("An array's shape must be (rows, columns) or (slices, rows, columns).")
    return read_frames(content, layout, budget)[0]


def read_frames(content: bytes, layout: ArrayLayout, budget: VoxelBudget) -> list[Volume]:
    """One volume for each index of a fourth axis, which comes first."""
    budget.spend_on_volume(layout.shape)
    with np.errstate(over="ignore"):
        voxels = stored_array(content, layout).astype(np.float32, copy=False)
    geometry = _geometry(layout)
    return [Volume(frame, geometry) for frame in voxels.reshape(-1, *(1, *layout.shape)[-3:])]


def stored_array(content: bytes, layout: ArrayLayout) -> NDArray[Any]:
    """A view of the bytes, in their own type."""
    if layout.data_type not in _DATA_TYPES:
        raise InputError(f"An array's data type must be one of {', '.join(_DATA_TYPES)}.")
    dtype = np.dtype(layout.data_type).newbyteorder("<")
    expected = prod(layout.shape) * dtype.itemsize
    if len(content) != expected:
        raise InputError(
            f"Its shape and type need {expected:,} bytes, but it has {len(content):,}."
        )
    if not expected:
        raise InputError("The array is empty.")
    return np.frombuffer(content, dtype).reshape(layout.shape)


def _geometry(layout: ArrayLayout) -> Geometry:
    if layout.index_to_lps_mm:
        if layout.index_to_lps_mm[12:] != (0, 0, 0, 1) or layout.spacing_mm:
            raise InputError(
                "index_to_lps_mm must be 16 numbers, row by row, that end in 0 0 0 1. "
                "Leave spacing_mm out when you give it."
            )
        return Geometry(np.reshape(layout.index_to_lps_mm, (4, 4)))
    if not layout.spacing_mm:
        return Geometry.unoriented()
    if len(layout.spacing_mm) != len(layout.shape[-3:]) or min(layout.spacing_mm) <= 0:
        raise InputError("spacing_mm must have one positive voxel size for each axis in space.")
    slice_, row, column = (1.0, *layout.spacing_mm)[-3:]
    return Geometry.unoriented((slice_, row, column))
