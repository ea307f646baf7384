"""CSF, gray and white matter on a T1."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from neuroserve_server.errors import InputError
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.segment.bias import bias_field
from neuroserve_server.segment.fcm import fuzzy_c_means_of_voxels
from neuroserve_server.segment.morphology import filled, in_plane

_DARKEST_CONTENT = 0.06 * TISSUE_LEVEL
_BRAIN_SHARE_WITHOUT_SKULL = 0.88  # of all that the image shows
_LEAST_VOXELS = 100
_NOISE_WIDTHS = 4.0  # differences up to about this many are smoothed away
_PURE_SHARE = 0.15  # of a cluster, at least
_MOST_EROSIONS = 8
_THINNEST_BRAIN = 9  # working pixels
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def trimmed(brain: NDArray[np.bool_], spacing: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The network's brain without the thin scraps of scalp that it marks where the head ends."""
    pixel = spacing[np.array(brain.shape) > 1].min()
    sizes = 2 * (_THINNEST_BRAIN * pixel / spacing // 2).astype(int) + 1
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(brain, sizes), sizes))


def brain_of(image: NDArray[np.float32], guess: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The network's `guess`, unless the skull is stripped already and the image says it exactly."""
    content = filled(image > _DARKEST_CONTENT)
    stripped = (guess & content).sum() >= _BRAIN_SHARE_WITHOUT_SKULL * content.sum()
    return content if stripped else guess & content


def tissue_shares(image: NDArray[np.float32], brain: NDArray[np.bool_]) -> NDArray[np.float32]:
    """How much of each voxel of `brain` is CSF, gray and white matter. Slices come first."""
    if np.count_nonzero(brain) < _LEAST_VOXELS:
        raise InputError("No brain was found in it. Send a T1 that shows the brain.")
    image = _denoised(image / bias_field(image, brain), brain)
    values = image[brain]
    found = fuzzy_c_means_of_voxels(values[None], 3)
    clusters = np.zeros(brain.shape, np.uint8)
    clusters[brain] = found.memberships.argmax(0) + 1
    # Mixed voxels draw the centers toward each other. Those deep inside a cluster are pure.
    levels = found.centers[:, 0].copy()
    for tissue in range(3):
        if len(pure := image[_deepest(clusters == tissue + 1)]):
            levels[tissue] = np.median(pure)
    return np.array([np.interp(values, levels, alone) for alone in np.eye(3)], np.float32)


def _deepest(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    least = _PURE_SHARE * np.count_nonzero(mask)
    for _ in range(_MOST_EROSIONS):
        deeper = in_plane(cv2.MORPH_ERODE, mask, _CROSS).view(np.bool_)
        if np.count_nonzero(deeper) < least:
            break
        mask = deeper
    return mask


def _denoised(image: NDArray[np.float32], brain: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Within slices, and not across edges. Noise shows in differences that no slope explains."""
    rough = np.abs(np.diff(np.diff(image, axis=1), axis=2))[brain[:, 1:, 1:]]
    noise = float(np.median(rough)) / (2 * 0.6745)
    return np.stack(
        [cv2.bilateralFilter(pixels, 5, _NOISE_WIDTHS * noise, 1.0) for pixels in image]
    )
