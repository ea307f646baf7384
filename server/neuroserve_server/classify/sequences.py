"""Tell an unnamed series' sequence from its pixels."""

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.scan import Prepared, plane
from neuroserve_server.models.reader import SliceReader

_SLICES = 9


def guess_sequence(series: Prepared, reader: SliceReader) -> NDArray[np.float32]:
    """The probability of each sequence, from slices that show brain."""
    axis = series.grid.planes[0]
    indices = np.unique((np.linspace(0.15, 0.75, _SLICES) * series.image.shape[axis]).astype(int))
    slices = [plane(series.image, axis, index)[None] for index in indices]
    readings = list(reader.map(reader.network.read, slices))
    weights = [reading.brain_mri + 1e-6 for reading in readings]
    probabilities: NDArray[np.float32] = np.average([r.sequence for r in readings], 0, weights)
    return probabilities
