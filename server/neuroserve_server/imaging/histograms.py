"""The intensities under each value of a label map."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_BINS = 64


@dataclass(frozen=True)
class Histogram:
    mask_value: int
    name: str
    low: float  # where the first bin begins
    bin_width: float
    counts: list[int]


def histograms(
    voxels: NDArray[np.float32], labels: NDArray[np.uint8], names: Mapping[int, str]
) -> list[Histogram]:
    """With the same bins for all. Whole-number intensities fall equally many to a bin."""
    marked = labels != 0
    values, labels = voxels[marked].astype(np.float64), labels[marked]
    if not len(values):
        return []
    low, span = float(values.min()), float(np.ptp(values))
    if span == 0 or (values == np.rint(values)).all():
        low, width = low - 0.5, float(np.ceil((span + 1) / _MOST_BINS))
    else:
        width = span / _MOST_BINS
    bins = np.minimum((values - low) / width, _MOST_BINS - 1).astype(np.intp)
    count = int(bins.max()) + 1
    table = np.bincount(labels.astype(np.intp) * count + bins, minlength=(max(names) + 1) * count)
    rows = table.reshape(-1, count)
    return [
        Histogram(int(value), name, low, width, rows[value].tolist())
        for value, name in names.items()
        if rows[value].any()
    ]
