"""Refine the network's scores with a cut that follows the image's edges, in space and in time."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from neuroserve_server.imaging.head import bounding_box
from neuroserve_server.limits import claim_memory
from neuroserve_server.segment.min_cut import minimum_cut, neighbors
from neuroserve_server.segment.outline import LIKELY

_UNIT = 16  # the flow is solved in whole numbers
_LOG_ODDS = special.logit((np.arange(256) + 0.5) / 256)
_MARGIN = 8  # voxels around the likely ones
_INTENSITY_WEIGHT = 1.0
_BOND = 1.5  # in log odds, between like neighbors
_BOND_IN_TIME = 1.5
_BYTES_PER_VOXEL = 60


def graph_cut(
    images: NDArray[np.uint8], scores: NDArray[np.uint8], spacing: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """`images` and `scores` are (time, slice, row, column), and `spacing` is of the last three."""
    marked = np.zeros(scores.shape, bool)
    likely = bounding_box(scores.max(0) >= LIKELY)
    if likely is None:
        return marked
    box = (slice(None), *(slice(max(0, at.start - _MARGIN), at.stop + _MARGIN) for at in likely))
    images, scores = images[box], scores[box]
    claim_memory(scores.size * _BYTES_PER_VOXEL)
    gains = np.stack([_gains(*frame) for frame in zip(images, scores, strict=True)])
    finest = spacing[np.array(images.shape[1:]) > 1].min()
    strengths = (_BOND_IN_TIME, *(_BOND * finest / spacing))
    bonds = [_bonds(images, axis, strength) for axis, strength in enumerate(strengths)]
    marked[box] = minimum_cut(gains, bonds)
    return marked


def _gains(image: NDArray[np.uint8], scores: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Log odds of tumor: the network's, and those of the intensity in and around its outline."""
    inside = scores >= LIKELY
    odds = np.zeros(256)
    if inside.any():
        around = ndimage.maximum_filter(inside, _MARGIN + 1) & ~inside
        odds = _INTENSITY_WEIGHT * np.log(_density(image[inside]) / _density(image[around]))
    return np.asarray(np.rint(_UNIT * (_LOG_ODDS[:, None] + odds)).astype(np.int32)[scores, image])


def _density(intensities: NDArray[np.uint8]) -> NDArray[np.float64]:
    shares = np.bincount(intensities, minlength=256) / max(1, len(intensities))
    return np.asarray(ndimage.gaussian_filter1d(shares, 3) + 2e-4)


def _bonds(images: NDArray[np.uint8], axis: int, strength: float) -> NDArray[np.int32]:
    """Weak across a step in intensity that is large for this axis."""
    before, after = neighbors(axis)
    steps = np.abs(images[before].astype(np.int16) - images[after])
    counts, sizes = np.bincount(steps.ravel(), minlength=256), np.arange(256)
    variance = 1 + counts @ sizes**2 / max(1, steps.size)
    by_step = _UNIT * strength * np.exp(-(sizes**2) / (2 * variance))
    return np.asarray(np.rint(by_step).astype(np.int32)[steps])
