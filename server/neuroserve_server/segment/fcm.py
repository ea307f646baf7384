"""Fuzzy c-means, of any rows and of an image's voxels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.segment.centers import Rows, settle, squared_distances
from neuroserve_server.segment.histogram import Histogram


@dataclass(frozen=True)
class FuzzyClusters:
    centers: Rows  # cluster, feature; the darkest first
    memberships: NDArray[np.float32]  # cluster, then row or voxel; each one's add up to 1


def fuzzy_c_means(
    rows: NDArray[Any], clusters: int, *, weights: Rows | None = None, fuzziness: float = 2.0
) -> FuzzyClusters:
    """Cluster (row, feature) values. A row's weight counts as that many copies of it."""

    def memberships(squares: Rows) -> Rows:
        squares = squares + np.finfo(np.float64).tiny
        nearness = (squares.min(0) / squares) ** (1 / (fuzziness - 1))
        return np.asarray(nearness / nearness.sum(0))

    rows = np.asarray(rows, np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    centers = settle(rows, weights, clusters, lambda squares: memberships(squares) ** fuzziness)
    return FuzzyClusters(centers, memberships(squared_distances(rows, centers)).astype(np.float32))


def fuzzy_c_means_of_voxels(channels: NDArray[Any], clusters: int) -> FuzzyClusters:
    """Cluster (channel, voxel) values through their histogram, at a small part of the cost."""
    histogram = Histogram.of(channels)
    found = fuzzy_c_means(histogram.rows, clusters, weights=histogram.counts)
    return FuzzyClusters(found.centers, found.memberships.take(histogram.cell_of_voxel, 1))
