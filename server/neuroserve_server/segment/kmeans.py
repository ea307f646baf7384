"""k-means of an image's voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.segment.centers import Rows, settle
from neuroserve_server.segment.histogram import histogram_cells, squared_distances_of_voxels


def k_means_of_voxels(channels: NDArray[Any], clusters: int) -> NDArray[np.intp]:
    """The cluster of each voxel of (channel, voxel) values, the darkest being 0."""

    def nearest(squares: Rows) -> Rows:
        return np.eye(clusters)[:, squares.argmin(0)]

    centers = settle(*histogram_cells(channels), clusters, nearest)
    return np.asarray(squared_distances_of_voxels(channels, centers).argmin(0))
