"""A simulated study with thick slices, which the network reads quickly."""

import numpy as np

from neuroserve import array_input

STEPS = np.array([6, 2, 2])


def thick(image):
    """As (slice, row, column)."""
    return image.T[tuple(slice(None, None, step) for step in STEPS)]


def thick_to_lps_mm(study):
    return np.diag([-1, -1, 1, 1]) @ study.index_to_ras_mm[:, [2, 1, 0, 3]] * (*STEPS, 1)


def thick_input(study, sequence, voxels=None):
    voxels = thick(study.images[sequence]) if voxels is None else voxels
    return array_input(voxels, sequence, index_to_lps_mm=thick_to_lps_mm(study))
