"""Rigid registration of two series of one head, by mutual information."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.volume import Geometry

_SAMPLES = 12_000
_BINS = 24
_STEPS = (8.0, 4.0, 2.0, 1.0, 0.5)  # mm and degrees alike: a degree is 1 mm at 57 mm
_LINED_UP_STEP = 2.0
_LINED_UP_GAIN = 1.01  # what a step must gain, for a pose to count as wrong
_MOST_SWEEPS = 12
_LEAST_OVERLAP = 0.15
_PROBE_MM = 10.0
_LEAST_INFORMATION = 0.06  # two series of one head share 0.15 or more
_LEAST_PEAK = 1.25  # the information at the best pose, against that a probe's length away

Image = NDArray[np.uint8]
Pose = NDArray[np.float64]  # a shift in mm, then a rotation vector in degrees


class _Similarity:
    """How much the moving image, in a pose, says about the fixed one."""

    def __init__(self, fixed: Image, fixed_at: Geometry, moving: Image, moving_at: Geometry):
        rng = np.random.default_rng(0)
        index = rng.uniform(0, np.array(fixed.shape) - 1, (_SAMPLES, 3))
        index = index[np.argsort(index[:, 0])]  # neighbors in memory
        values = ndimage.map_coordinates(fixed, index.T, order=1)
        self._bins = _binned(values) * _BINS
        self._points = fixed_at.to_lps_mm(index)
        self.center = self._points[values >= np.median(values)].mean(0)
        self._moving = moving
        self._to_moving = np.linalg.inv(moving_at.index_to_lps_mm)
        self._last = np.array(moving.shape)[:, None] - 0.5

    def transform(self, pose: Pose) -> NDArray[np.float64]:
        """From the fixed image's patient space to the moving image's indices."""
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(pose[3:], degrees=True).as_matrix()
        matrix[:3, 3] = self.center + pose[:3] - matrix[:3, :3] @ self.center
        return self._to_moving @ matrix

    def __call__(self, pose: Pose) -> float:
        matrix = self.transform(pose)
        index = matrix[:3, :3] @ self._points.T + matrix[:3, 3:]
        inside = ((index > -0.5) & (index < self._last)).all(0)
        if inside.mean() < _LEAST_OVERLAP:
            return 0.0
        values = ndimage.map_coordinates(self._moving, index[:, inside], order=1, mode="nearest")
        joint = np.bincount(self._bins[inside] + _binned(values), minlength=_BINS**2)
        joint = joint.reshape(_BINS, _BINS)
        together = _entropy(joint)
        return (_entropy(joint.sum(0)) + _entropy(joint.sum(1)) - together) / (together + 1e-9)


def _binned(values: Image) -> NDArray[np.intp]:
    return np.minimum(values.astype(np.intp) * _BINS // (3 * TISSUE_LEVEL), _BINS - 1)


def _entropy(counts: NDArray[np.intp]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return -float((shares * np.log(shares)).sum())


def _climb(similarity: _Similarity, pose: Pose, step: float, sweeps: int = _MOST_SWEEPS) -> Pose:
    best = similarity(pose)
    for _ in range(sweeps):
        before = best
        for axis, sign in product(np.eye(6), (1, -1)):
            if (score := similarity(pose + sign * step * axis)) > best:
                best, pose = score, pose + sign * step * axis
        if best == before:
            break
    return pose


def _is_peak(similarity: _Similarity, pose: Pose) -> bool:
    probes = [pose + sign * _PROBE_MM * axis for axis in np.eye(6)[:3] for sign in (1, -1)]
    around = float(np.mean([similarity(probe) for probe in probes]))
    return similarity(pose) > max(_LEAST_INFORMATION, _LEAST_PEAK * around)


def _center_of_tissue(image: Image, at: Geometry) -> NDArray[np.float64]:
    tissue = np.argwhere(image[:, ::4, ::4] >= min(TISSUE_LEVEL // 2, image[:, ::4, ::4].max()))
    return at.to_lps_mm(tissue.mean(0) * (1, 4, 4))


def register(fixed: Image, fixed_at: Geometry, moving: Image, moving_at: Geometry) -> Image | None:
    """`moving` on the fixed grid, or None if no pose matches the two convincingly."""
    similarity = _Similarity(fixed, fixed_at, moving, moving_at)
    pose = np.zeros(6)
    nudged = _climb(similarity, pose, _LINED_UP_STEP, 1)
    if similarity(nudged) > _LINED_UP_GAIN * similarity(pose) or not _is_peak(similarity, pose):
        centered = np.zeros(6)
        centered[:3] = _center_of_tissue(moving, moving_at) - _center_of_tissue(fixed, fixed_at)
        pose = max((_climb(similarity, p, _STEPS[0]) for p in (pose, centered)), key=similarity)
        for step in _STEPS[1:]:
            pose = _climb(similarity, pose, step)
        if not _is_peak(similarity, pose):
            return None
    matrix = similarity.transform(pose) @ fixed_at.index_to_lps_mm
    if moving.shape == fixed.shape and np.allclose(matrix, np.eye(4), atol=1e-4):
        return moving
    return _resample(moving, matrix, fixed.shape)


def _resample(image: Image, matrix: NDArray[np.float64], shape: tuple[int, ...]) -> Image:
    padded = np.pad(image, 1, "edge")  # an outer slice reaches beyond its center
    offset = matrix[:3, 3] + 1
    resampled: Image = ndimage.affine_transform(padded, matrix[:3, :3], offset, shape, order=1)
    return resampled
