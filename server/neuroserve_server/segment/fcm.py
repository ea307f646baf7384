"""Fuzzy c-means, of any rows and of an image's voxels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.segment.centers import Rows, settle, squared_distances
from neuroserve_server.segment.histogram import histogram_cells, squared_distances_of_voxels


@dataclass(frozen=True)
class FuzzyClusters:
    centers: Rows  # cluster, feature; the darkest first
    memberships: NDArray[np.float32]  # cluster, then row or voxel; each one's add up to 1


def fuzzy_c_means(
    rows: NDArray[Any], clusters: int, *, weights: Rows | None = None, fuzziness: float = 2.0
) -> FuzzyClusters:
    """Cluster (row, feature) values. A row's weight counts as that many copies of it."""
    rows = np.asarray(rows, np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    centers = settle(
        rows, weights, clusters, lambda squares: _memberships(squares, fuzziness) ** fuzziness
    )
    memberships = _memberships(squared_distances(rows, centers), fuzziness)
    return FuzzyClusters(centers, memberships.astype(np.float32))


def fuzzy_c_means_of_voxels(channels: NDArray[Any], clusters: int) -> FuzzyClusters:
    """Cluster (channel, voxel) values through their histogram, at a small part of the cost."""
    cells, counts = histogram_cells(channels)
    centers = fuzzy_c_means(cells, clusters, weights=counts).centers
    return FuzzyClusters(centers, _memberships(squared_distances_of_voxels(channels, centers)))


def _memberships(squares: NDArray[Any], fuzziness: float = 2.0) -> NDArray[Any]:
    nearness = squares + np.finfo(squares.dtype).tiny
    np.divide(nearness.min(0), nearness, out=nearness)
    nearness **= 1 / (fuzziness - 1)
    nearness /= nearness.sum(0)
    return np.asarray(nearness)
