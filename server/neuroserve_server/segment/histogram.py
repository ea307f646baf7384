"""Voxels as a joint histogram, whose few cells are clustered in place of the many voxels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_BINS = {1: 1024, 2: 64, 3: 24, 4: 16}  # along each channel, by the number of channels


@dataclass(frozen=True)
class Histogram:
    rows: NDArray[np.float64]  # occupied cell, channel: the mean of the cell's voxels
    counts: NDArray[np.float64]
    cell_of_voxel: NDArray[np.intp]

    @classmethod
    def of(cls, channels: NDArray[Any]) -> Self:
        """`channels` is (channel, voxel), with one to four channels."""
        bins = _BINS[len(channels)]
        codes = np.zeros(channels.shape[1], np.intp)
        for values in channels:
            low, high = float(values.min()), float(values.max())
            scale = np.float32((bins - 1) / (high - low or 1))
            codes *= bins
            codes += ((values - np.float32(low)) * scale + np.float32(0.5)).astype(np.intp)
        counts = np.bincount(codes)
        occupied = counts > 0
        sums = np.array([np.bincount(codes, values)[occupied] for values in channels])
        weights = counts[occupied].astype(np.float64)
        return cls((sums / weights).T, weights, (np.cumsum(occupied) - 1)[codes])
