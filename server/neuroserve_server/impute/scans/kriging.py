"""Whole missing frames, by kriging in time with the kernel that each part of the signal prefers."""

from collections.abc import Callable, Iterator

import numpy as np

from neuroserve_server.impute.rows import Flags, Floats
from neuroserve_server.impute.scans.verdict import Check

_SHARED_COURSES = 8
_VOXEL_GROUPS = 8
_MOST_PROBES = 400
_NOISES = (1e-4, 0.003, 0.03, 0.1, 0.3, 1, 3, 10, 100)
_KERNELS: list[Callable[[Floats], Floats]] = [
    lambda lag: np.exp(-lag / 0.7),
    lambda lag: np.exp(-lag / 2),
    lambda lag: np.exp(-lag / 8),
    lambda lag: np.exp(-lag / 30),
    lambda lag: (1 + lag / 1.5) * np.exp(-lag / 1.5),
    lambda lag: (1 + lag / 8) * np.exp(-lag / 8),
]
_LEVEL_VARIANCE = 10


class Kriging:
    def __init__(self, missing: Flags, check: Check) -> None:
        known, wanted = np.flatnonzero(~missing), np.flatnonzero(missing)
        among, toward = np.abs(known[:, None] - known), np.abs(wanted[:, None] - known)
        self._kernels = []
        for kernel in _KERNELS:
            check()
            values, vectors = np.linalg.eigh(kernel(1.0 * among) + _LEVEL_VARIANCE)
            reach = (kernel(1.0 * toward) + _LEVEL_VARIANCE) @ vectors
            self._kernels.append((values, vectors, reach))

    def __call__(self, frames: Floats) -> Floats:
        """From the known (frame, voxel) to the missing: the mean of two ways to split them."""
        level = frames.mean(axis=0)
        centered = frames - level
        courses = np.linalg.eigh(centered @ centered.T)[1][:, -_SHARED_COURSES:]
        maps = courses.T @ centered
        shared = np.hstack([self._between(course[:, None]) for course in courses.T]) @ maps
        rest = centered - courses @ maps
        estimates = level + (shared + self._grouped(rest) + self._grouped(centered)) / 2
        return np.asarray(estimates)

    def _grouped(self, centered: Floats) -> Floats:
        """Voxels go together by how much each frame is like the next."""
        likeness = (centered[1:] * centered[:-1]).sum(axis=0) / ((centered**2).sum(axis=0) + 1e-30)
        order = likeness.argsort(kind="stable")
        groups = np.array_split(order, min(_VOXEL_GROUPS, 1 + len(order) // 100))
        found = np.hstack([self._between(centered[:, group]) for group in groups])
        return found[:, order.argsort()]

    def _between(self, signals: Floats) -> Floats:
        options = self._options(signals[:, :: 1 + signals.shape[1] // _MOST_PROBES])
        _, reach, vectors = min(options, key=lambda option: option[0])
        return np.asarray((reach @ vectors.T).astype(signals.dtype) @ signals)

    def _options(self, probes: Floats) -> Iterator[tuple[float, Floats, Floats]]:
        """Each kernel and noise, with its error when one frame at a time is left out."""
        if probes.shape[1] > len(probes):
            probes = np.asarray(
                np.linalg.qr(probes.T, "r")
            ).T  # the same sums of squares, in fewer columns
        for values, vectors, reach in self._kernels:
            turned, squared = vectors.T @ probes, vectors**2
            for noise in _NOISES:
                inverse = 1 / (values + noise)
                errors = vectors @ (inverse[:, None] * turned) / (squared @ inverse)[:, None]
                yield float((errors**2).sum()), reach * inverse, vectors
