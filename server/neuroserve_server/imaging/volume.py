"""An image on a regular grid in patient space."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError

SAME_GRID_TOLERANCE_MM = 0.01
_SMALLEST_AXIS_SINE = 0.05
_SPACING_RANGE_MM = (1e-4, 1e3)
# Slices run from the top of the head down, rows toward the back, columns toward the left.
RADIOLOGICAL_AXES = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0]])


@dataclass(frozen=True)
class Geometry:
    """Where a grid lies. A picture has neither a spacing nor an orientation."""

    index_to_lps_mm: NDArray[np.float64]  # 4×4, from (slice, row, column, 1)
    has_spacing: bool = True
    has_orientation: bool = True

    def __post_init__(self) -> None:
        low, high = _SPACING_RANGE_MM
        if not np.isfinite(self.index_to_lps_mm).all():
            raise InputError("Its position or voxel size is not a number. Correct the geometry.")
        spacings = self.spacing_mm.tolist()
        if not all(low <= spacing <= high for spacing in spacings):
            raise InputError(f"Its voxel size is outside {low} to {high:.0f} mm. Correct it.")
        if self.voxel_mm3 < _SMALLEST_AXIS_SINE * math.prod(spacings):
            raise InputError("Its axes do not span three dimensions. Correct the geometry.")

    @classmethod
    @lru_cache(8)
    def unoriented(cls, spacing_mm: tuple[float, float, float] | None = None) -> Self:
        matrix = np.eye(4)
        matrix[:3, :3] = RADIOLOGICAL_AXES * (spacing_mm or 1.0)
        matrix.flags.writeable = False
        return cls(matrix, has_spacing=spacing_mm is not None, has_orientation=False)

    @cached_property
    def spacing_mm(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.index_to_lps_mm[:3, :3], axis=0))

    @cached_property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.index_to_lps_mm[:3, :3])))

    def to_lps_mm(self, indices: NDArray[np.float64]) -> NDArray[np.float64]:
        """Map (..., 3) voxel indices to patient coordinates."""
        return indices @ self.index_to_lps_mm[:3, :3].T + self.index_to_lps_mm[:3, 3]


@dataclass(frozen=True)
class Volume:
    """One MR series, or one picture as a single slice."""

    voxels: NDArray[np.float32]  # slice, row, column
    geometry: Geometry

    @property
    def is_slice(self) -> bool:
        return 1 in self.voxels.shape

    def shares_grid_with(self, other: "Volume") -> bool:
        return self.voxels.shape == other.voxels.shape and np.allclose(
            self.geometry.index_to_lps_mm,
            other.geometry.index_to_lps_mm,
            rtol=0,
            atol=SAME_GRID_TOLERANCE_MM,
        )
