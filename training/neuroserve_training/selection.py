"""Feature selection: fuzzy groups of features that say the same, and the strongest of each."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from scipy.stats import rankdata

from neuroserve_server.segment.fcm import fuzzy_c_means

_MOST_RANGES = 8
_FUZZINESS = 1.5  # at 2, memberships in many dimensions all come out alike

Floats = NDArray[np.float64]


def value_ranges(values: NDArray[np.floating], rows_in_each: int = 20) -> NDArray[np.intp]:
    """Each (row, feature) value's range, from 1, by its rank among the feature's. NaN gets 0."""
    count = int(np.clip(len(values) // rows_in_each, 2, _MOST_RANGES))
    ranks = rankdata(values, axis=0, nan_policy="omit") / (np.isfinite(values).sum(0) + 1)
    return np.asarray(np.nan_to_num(1 + ranks * count), np.intp)


def influence(ranges: NDArray[np.intp], labels: NDArray[np.intp]) -> Floats:
    """How strongly each feature's ranges support a class: mutual information, less chance's."""
    features, kinds, classes = ranges.shape[1], int(ranges.max()) + 2, int(labels.max()) + 1
    cells = (np.arange(features) * kinds + ranges) * classes + labels[:, None]
    counts = np.bincount(cells.ravel(), minlength=features * kinds * classes)
    counts = counts.reshape(features, kinds, classes)[:, 1:]
    by_range, by_class = counts.sum(2, keepdims=True), counts.sum(1, keepdims=True)
    expected = by_range * by_class / np.maximum(by_range.sum(1, keepdims=True), 1)
    support = xlogy(counts, counts / np.maximum(expected, 1e-9)).sum((1, 2))
    by_chance = ((by_range > 0).sum((1, 2)) - 1).clip(0) * (classes - 1) / 2
    return np.asarray((support - by_chance) / len(labels))


def fuzzy_groups(values: NDArray[np.floating], count: int) -> NDArray[np.float32]:
    """Memberships by group and feature. Features lie close if they correlate, in either sign."""
    centered = values - values.mean(0)
    unit = centered / (np.linalg.norm(centered, axis=0) + 1e-12)
    return fuzzy_c_means(abs(unit.T @ unit), count, fuzziness=_FUZZINESS).memberships


def strongest_first(strength: Floats, memberships: NDArray[np.float32]) -> NDArray[np.intp]:
    """Features in order, each held back by the stronger ones that share its groups."""
    shared = memberships.T @ memberships
    crowding = (shared * (strength > strength[:, None])).sum(1)
    return np.argsort(-np.where(strength > 0, strength / (1 + crowding), strength), kind="stable")


def one_of_each_group(
    values: NDArray[np.floating], labels: NDArray[np.intp], count: int
) -> list[int]:
    strength = influence(value_ranges(values), labels)
    group = fuzzy_groups(values, count).argmax(0)
    return sorted(int(np.where(group == g, strength, -np.inf).argmax()) for g in set(group))
