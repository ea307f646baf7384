"""A glioma's grade, from how much of it enhances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.regions import CORE, ENHANCING
from neuroserve_server.models.sessions import Session

_CONFIDENT = 0.6


@dataclass(frozen=True)
class Grade:
    high_probability: float

    @property
    def name(self) -> str | None:
        if self.high_probability >= _CONFIDENT:
            return "high"
        return "low" if self.high_probability <= 1 - _CONFIDENT else None


def grade_features(core_ml: float, enhancing_ml: float) -> NDArray[np.float32]:
    """Neither needs a T2 or a FLAIR, and neither depends on a scanner's look."""
    return np.array([np.log1p(enhancing_ml), enhancing_ml / (core_ml + 1)], np.float32)


def grade_glioma(tumor: NDArray[np.bool_], voxel_ml: float, model: Session) -> Grade:
    """`tumor` is (region, voxel)."""
    core, enhancing = tumor[CORE].sum(), (tumor[CORE] & tumor[ENHANCING]).sum()
    features = grade_features(core * voxel_ml, enhancing * voxel_ml)
    return Grade(float(model.last_output(features[None])[0, 1]))
