"""Find the head in an image, and the intensity scale of its tissue."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError

Box = tuple[slice, ...]

TISSUE_LEVEL = 70  # the median of a head's tissue, in the 8-bit images that the network reads
_SAMPLES_ALONG_AXIS = 72
_FOREGROUND_OF_LEVEL = 0.35


@dataclass(frozen=True)
class Head:
    """The same for any intensity scale, offset or constant padding."""

    box: Box
    floor: float  # the intensity of air
    level: float  # the median of tissue, above the floor
    fill: float | None  # a background value that lies among the tissue's, as z-scoring leaves it

    def normalize(self, voxels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Put air at 0 and tissue at TISSUE_LEVEL, within 0 to 255."""
        scaled = voxels - np.float32(self.floor)
        scaled *= np.float32(TISSUE_LEVEL / self.level)
        if self.fill is not None:
            scaled[voxels == self.fill] = 0
        return np.clip(scaled, 0, 255, out=scaled)


def bounding_box(mask: NDArray[np.bool_]) -> Box | None:
    """The tightest box around the true voxels of a 3D mask."""
    flat = np.asarray(mask.any(axis=0))
    if not flat.any():
        return None
    profiles = (mask.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0))
    return tuple(slice(int(at[0]), int(at[-1]) + 1) for at in map(np.flatnonzero, profiles))


def find_head(voxels: NDArray[np.float32]) -> Head:
    corner = float(voxels[0, 0, 0])
    content = bounding_box(voxels != corner)
    if content is None:
        raise InputError("Every voxel has the same value. Send an image with content.")
    steps = [max(1, (span.stop - span.start) // _SAMPLES_ALONG_AXIS) for span in content]
    sample = voxels[content][:: steps[0], :: steps[1], :: steps[2]]
    ordered = np.sort(sample, axis=None)
    floor = float(ordered[ordered.size // 100])
    filled = np.searchsorted(ordered, corner, "right") - np.searchsorted(ordered, corner)
    fill = corner if corner > floor and filled > 0.15 * ordered.size else None
    if fill is not None:
        sample = np.where(sample == fill, floor, sample)
        ordered = np.sort(sample, axis=None)

    def median_above(threshold: float) -> float:
        first = min(int(np.searchsorted(ordered, threshold, "right")), ordered.size - 1)
        return float(ordered[(first + ordered.size) // 2]) - floor

    bright = float(ordered[ordered.size * 98 // 100]) - floor
    level = median_above(floor + _FOREGROUND_OF_LEVEL * median_above(floor + 0.12 * bright))
    if level <= 0:  # a flat shape on a flat ground
        floor = float(voxels.min())
        return Head(content, floor, float(voxels.max()) - floor, None)
    foreground = sample > floor + _FOREGROUND_OF_LEVEL * level
    box = []
    for axis, (span, step) in enumerate(zip(content, steps, strict=True)):
        counts = foreground.sum(axis=tuple({0, 1, 2} - {axis}))
        at = np.flatnonzero(counts > 0.03 * counts.max())
        start, stop = span.start + (at[0] - 2) * step, span.start + (at[-1] + 2) * step + 1
        box.append(slice(max(span.start, int(start)), min(span.stop, int(stop))))
    return Head(tuple(box), floor, level, fill)
