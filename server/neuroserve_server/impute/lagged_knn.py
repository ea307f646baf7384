"""`lagged-knn` (Rahman et al. 2015): neighbors in time, with each variable at its own lag."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neuroserve_server.impute.knn import K, average
from neuroserve_server.impute.neighbors import nearest
from neuroserve_server.impute.rows import Floats, Indices, Rows, column_means, scaled_to_unit

LAG_SETS = 3
_LONGEST_LAG = 60
_FAR = 1e6  # stands for an entry beyond the series, so that no query that needs it is near


@dataclass(frozen=True)
class LagSet:
    """The other variables, each shifted by a lag at which it is most like one variable."""

    vectors: Floats  # time, other variable
    strengths: Floats  # |r| of each other variable
    candidates: Indices  # times at which the variable is known
    offered: Floats  # their vectors


def lagged_knn(rows: Rows) -> Floats:
    filled = rows.values.copy()
    for column, gaps, sets in lag_sets(rows.values):
        times, distances = zip(*(nearest_times(rows, gaps, one, K) for one in sets), strict=True)
        pooled = np.hstack(distances)
        best = pooled.argsort(axis=1, kind="stable")[:, :K]
        enough = np.isfinite(pooled).sum(axis=1, keepdims=True) >= K
        donors = np.take_along_axis(np.hstack(times), best, axis=1)
        filled[gaps, column] = average(rows.values[donors, column], enough * np.ones(best.shape))
    return filled


def lag_sets(values: Floats) -> Iterator[tuple[int, Indices, list[LagSet]]]:
    """For each variable with gaps: its column, its gaps, and its lag sets."""
    count, width = values.shape
    longest = min(_LONGEST_LAG, count // 4)
    lags = np.arange(-longest, longest + 1)
    strengths = np.abs(_cross_correlations(values, longest))
    best = (-strengths).argsort(axis=0, kind="stable")[:LAG_SETS]
    padded = np.pad(scaled_to_unit(values), ((longest, longest), (0, 0)), constant_values=np.nan)
    for column in np.flatnonzero(np.isnan(values).any(axis=0)).tolist():
        others, is_gap = np.delete(np.arange(width), column), np.isnan(values[:, column])
        sets = []
        for chosen in best[:, column, others]:
            at = np.arange(count)[:, None] + lags[chosen]
            vectors, strength = padded[at + longest, others], strengths[chosen, column, others]
            offered = np.where((at >= 0) & (at < count), vectors, _FAR)[~is_gap]
            sets.append(LagSet(vectors, strength, np.flatnonzero(~is_gap), offered))
        yield column, np.flatnonzero(is_gap), sets


def nearest_times(rows: Rows, gaps: Indices, lags: LagSet, count: int) -> tuple[Indices, Floats]:
    """Each gap's nearest candidates, and their distances weighted by the strength of the lags."""
    fewest = max(1, rows.values.shape[1] / 3)

    def distance(squares: Floats, shared: Floats) -> Floats:
        """Squared, and in place: all pairs of times pass through here."""
        squares /= shared * shared
        np.putmask(squares, shared < fewest, np.inf)
        return squares

    found, squared = nearest(lags.vectors[gaps], lags.offered, count, distance, rows.check)
    apart = np.sqrt(np.where(squared < _FAR, squared, np.inf))
    times = lags.candidates[found]
    known = ~np.isnan(lags.vectors)
    shared = known[times] & known[gaps, None]
    return times, apart * (2 - shared @ lags.strengths / np.maximum(shared.sum(axis=2), 1))


def _cross_correlations(values: Floats, longest: int) -> Floats:
    """Of [lag, v, u]: variable v now and variable u that many rows later, skipping gaps."""
    known = (~np.isnan(values)).astype(float)
    centered = np.nan_to_num(values - column_means(values))
    count = len(values)
    later = np.stack(
        [
            centered[: count - lag].T
            @ centered[lag:]
            / np.maximum(known[: count - lag].T @ known[lag:], 1)
            for lag in range(longest + 1)
        ]
    )
    spread = np.sqrt((centered**2).sum(axis=0) / np.maximum(known.sum(axis=0) - 1, 1))
    later /= np.maximum(np.outer(spread, spread), np.finfo(float).tiny)
    return np.concatenate([later[:0:-1].mT, later])
