"""`knn`: the mean of the five rows that are most alike in the other columns."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from neuroserve_server.impute.neighbors import distances, mean_square, smallest
from neuroserve_server.impute.rows import Floats, Indices, Rows, column_means, scaled_to_unit

K = 5


def knn(rows: Rows) -> Floats:
    filled = rows.values.copy()
    for column, gaps, donors, _ in similar_rows(rows, K):
        filled[gaps, column] = average(rows.values[donors, column], donors >= 0)
    return filled


def similar_rows(rows: Rows, count: int) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """For each column: its gaps, their nearest rows (-1 for none), and the scaled table."""
    scaled = scaled_to_unit(rows.values)
    scaled -= column_means(scaled)
    is_gap = np.isnan(scaled)
    wanting = np.flatnonzero(is_gap.any(axis=1))
    found: dict[int, list[Indices]] = defaultdict(list)
    for part, apart in distances(scaled[wanting], scaled, mean_square, rows.check):
        gaps = is_gap[wanting[part]]
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            known = np.flatnonzero(~is_gap[:, column])
            places, least = smallest(apart[gaps[:, column]].take(known, axis=1), count)
            found[column].append(np.where(np.isfinite(least), known[places], -1))
    for column, donors in found.items():
        yield column, np.flatnonzero(is_gap[:, column]), np.vstack(donors), scaled


def average(values: Floats, weights: np.ndarray) -> Floats:
    """Along the last axis; NaN where there is no weight."""
    total = weights.sum(axis=-1)
    weighted = np.where(weights > 0, values * weights, 0).sum(axis=-1)
    return np.asarray(weighted / np.where(total > 0, total, np.nan))
