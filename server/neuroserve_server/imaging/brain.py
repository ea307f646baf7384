"""What the outline of the brain says about a scan."""

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.grid import SAGITTAL
from neuroserve_server.imaging.measurements import areas, mean_index
from neuroserve_server.imaging.volume import Geometry

_LEAST_EXTENT_MM = (105.0, 125.0, 100.0)  # top to bottom, front to back, across
_THICKEST_SLICE_MM = 8.0
_LARGEST_CUT = 0.2  # of the largest cross-section, where the image ends
_LEAST_COVERED = 0.95
_EDGE = 0.03  # of the largest cross-section, where the brain is taken to end


def _span(profile: NDArray[np.intp]) -> NDArray[np.intp]:
    at = np.flatnonzero(profile > _EDGE * profile.max())
    return profile[at[0] : at[-1] + 1]


def covers_whole_brain(
    image: NDArray[np.uint8], brain: NDArray[np.bool_], geometry: Geometry
) -> bool:
    """Whether `image` shows a whole brain: large enough, not cut off, and without gaps."""
    if not (geometry.has_spacing and brain.any()) or geometry.spacing_mm.max() > _THICKEST_SLICE_MM:
        return False
    seen = brain & (image > 0)
    if np.count_nonzero(seen) < _LEAST_COVERED * np.count_nonzero(brain):
        return False
    profiles = [areas(seen, axis) for axis in range(3)]
    extents = np.array([len(_span(profile)) for profile in profiles]) * geometry.spacing_mm
    if not geometry.has_orientation:
        extents = np.sort(extents)[np.argsort(np.argsort(_LEAST_EXTENT_MM))]
    return bool((extents >= _LEAST_EXTENT_MM).all()) and all(
        max(profile[0], profile[-1]) <= _LARGEST_CUT * profile.max() and _span(profile).all()
        for profile in profiles
    )


def midline_x_mm(brain: NDArray[np.bool_], geometry: Geometry) -> float | None:
    """The patient x of the brain's center, if both hemispheres are in view."""
    if not (geometry.has_orientation and brain.any()):
        return None
    width = len(_span(areas(brain, SAGITTAL))) * geometry.spacing_mm[SAGITTAL]
    if width < _LEAST_EXTENT_MM[SAGITTAL]:
        return None
    return float(geometry.to_lps_mm(mean_index(brain))[0])
