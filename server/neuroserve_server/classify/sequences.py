"""Tell an unnamed series' sequence from its pixels."""

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.regions import ENHANCING
from neuroserve_server.imaging.scan import Prepared, plane
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.models.sessions import Reading
from neuroserve_server.segment.outline import LIKELY

_SLICES = 9
_ENHANCED_LEVEL = 1.5 * TISSUE_LEVEL
_LEAST_ENHANCED_PIXELS = 30


def guess_from_slice(reading: Reading, image: NDArray[np.uint8]) -> tuple[Sequence, float]:
    """What looks like a T1 is a T1c if its tumor is bright."""
    odds = reading.sequence.copy()
    t1, t1c = Sequence.T1.channel, Sequence.T1C.channel
    if odds.argmax() == t1:
        rim = image[0][reading.masks[ENHANCING] >= LIKELY]
        if len(rim) >= _LEAST_ENHANCED_PIXELS and np.median(rim) > _ENHANCED_LEVEL:
            odds[t1c], odds[t1] = odds[t1c] + odds[t1], 0
    return list(Sequence)[int(odds.argmax())], min(1.0, float(odds.max()))


def guess_sequence(series: Prepared, reader: SliceReader) -> NDArray[np.float32]:
    """The probability of each sequence, from slices that show brain."""
    axis = series.grid.planes[0]
    indices = np.unique((np.linspace(0.15, 0.75, _SLICES) * series.image.shape[axis]).astype(int))
    slices = [plane(series.image, axis, index)[None] for index in indices]
    readings = list(reader.map(reader.network.read, slices))
    weights = [reading.brain_mri + 1e-6 for reading in readings]
    probabilities: NDArray[np.float32] = np.average([r.sequence for r in readings], 0, weights)
    return probabilities
