"""Measures, and their intervals by patient."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

Statistic = Callable[[NDArray[np.float64]], Any]

_RESAMPLES = 2000
_CALIBRATION_BINS = 15


def dice(marked: NDArray[np.bool_], true: NDArray[np.bool_]) -> float:
    """1 if both are empty, as BraTS scores it."""
    total = np.count_nonzero(marked) + np.count_nonzero(true)
    return float(2 * np.count_nonzero(marked & true) / total) if total else 1.0


def calibration_error(rows: NDArray[np.float64]) -> float:
    """Rows of (the highest probability, whether its label is right)."""
    bins = np.minimum((rows[:, 0] * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, rows[:, 0] - rows[:, 1])).sum() / len(rows))


def balanced_accuracy(rows: NDArray[np.float64]) -> float:
    """Rows of (the true class, whether it was given)."""
    return float(np.mean([rows[rows[:, 0] == kind, 1].mean() for kind in np.unique(rows[:, 0])]))


def estimate(
    values: Sequence[Any], patients: Sequence[Hashable], statistic: Statistic = np.mean
) -> tuple[float, float, float]:
    """A statistic with its 95% interval, from resampling whole patients.

    Resampling sees no doubt in a share on which all agree, so that gets Wilson's interval.
    """
    rows = np.array(values, np.float64)
    groups: dict[Hashable, list[int]] = {}
    for index, patient in enumerate(patients):
        groups.setdefault(patient, []).append(index)
    members = list(groups.values())
    value = float(statistic(rows))
    if value in (0, 1):
        test = binomtest(int(value) * len(members), len(members))
        low, high = test.proportion_ci(method="wilson")
        return value, low, high
    draws = np.random.default_rng(0).integers(len(members), size=(_RESAMPLES, len(members)))
    resampled = [statistic(rows[np.concatenate([members[n] for n in draw])]) for draw in draws]
    low, high = np.quantile(resampled, (0.025, 0.975)).tolist()
    return value, min(low, value), high  # resampling inflates a small calibration error
