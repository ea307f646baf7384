"""Linear interpolation along one axis of a scan."""

from typing import Any

import numpy as np

from neuroserve_server.impute.linear import linear
from neuroserve_server.impute.rows import Floats, Rows
from neuroserve_server.impute.scans.verdict import Check

_VOXELS_AT_ONCE = 2**20


def fill_along(voxels: Floats, axis: int, check: Check) -> None:
    """In place. A line without a known voxel stays as it is."""
    lines = np.moveaxis(voxels, axis, 0)
    gaps = np.isnan(lines)
    wanting = np.nonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    step = max(1, _VOXELS_AT_ONCE // len(lines))
    for start in range(0, len(wanting[0]), step):
        check()
        part: Any = (slice(None), *(index[start : start + step] for index in wanting))
        lines[part] = linear(Rows.series(lines[part], check))
