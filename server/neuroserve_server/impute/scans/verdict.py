"""How an estimator did against a straight line, on voxels hidden from both."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuroserve_server.impute.rows import Floats

Check = Callable[[], None]


@dataclass(frozen=True)
class Verdict:
    share: float = 0  # of the estimator in the blend; the rest is linear interpolation
    expected_rmse: float | None = None


def judge(estimate: Floats, line: Floats, truth: Floats) -> Verdict:
    if not truth.size:
        return Verdict()
    gain, wanted = (estimate - line).astype(float).ravel(), (truth - line).astype(float).ravel()
    share = round(float(np.clip(gain @ wanted / (gain @ gain or 1), 0, 1)), 2)
    return Verdict(share, float(np.sqrt(np.mean((wanted - share * gain) ** 2))))
