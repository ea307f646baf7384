"""Voxels as a joint histogram, whose few cells are clustered in place of the many voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.segment.centers import Rows

_BINS = {1: 1024, 2: 64, 3: 24, 4: 16}  # along each channel, by the number of channels


def histogram_cells(channels: NDArray[Any]) -> tuple[Rows, Rows]:
    """The mean and the count of each occupied cell, for one to four channels of voxels."""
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
    return (sums / counts[occupied]).T, counts[occupied].astype(np.float64)


def squared_distances_of_voxels(channels: NDArray[Any], centers: Rows) -> NDArray[np.float32]:
    """By center, then by voxel."""
    squares = np.zeros((len(centers), channels.shape[1]), np.float32)
    for values, levels in zip(channels, centers.T, strict=True):
        squares += np.square(values.astype(np.float32) - levels.astype(np.float32)[:, None])
    return squares
