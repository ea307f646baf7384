"""The iteration that k-means and fuzzy c-means share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]

_MOST_ROUNDS = 300
_SETTLED = 1e-5  # of the rows' spread: the largest step of a center


def squared_distances(rows: Rows, centers: Rows) -> Rows:
    """By center, then by row."""
    squares = (centers**2).sum(1)[:, None] - 2 * centers @ rows.T + (rows**2).sum(1)
    return np.asarray(np.maximum(squares, 0))


def settle(rows: Rows, weights: Rows, clusters: int, pull: Callable[[Rows], Rows]) -> Rows:
    """Move centers to the mean of the rows, each weighted by the `pull` of its squared distances.

    Nothing is random: they start spread along the rows' main axis. They end in order of their sum.
    """
    mean = np.average(rows, 0, weights)
    rows = rows - mean
    _, spreads, axes = np.linalg.svd(rows * np.sqrt(weights / weights.sum())[:, None], False)
    centers = np.linspace(-1.5, 1.5, clusters)[:, None] * spreads[0] * axes[0]
    for _ in range(_MOST_ROUNDS):
        pulls = pull(squared_distances(rows, centers)) * weights
        totals = pulls.sum(1, keepdims=True)
        before, centers = centers, np.divide(pulls @ rows, totals, centers.copy(), where=totals > 0)
        if np.abs(centers - before).max() <= _SETTLED * spreads[0]:
            break
    return np.asarray(centers[centers.sum(1).argsort()] + mean)
