"""`flk-nn` (Rahman et al. 2015): the mean of the lagged neighbors and the Fourier estimate."""

import numpy as np

from neuroserve_server.impute.fourier import fourier
from neuroserve_server.impute.lagged_knn import lagged_knn
from neuroserve_server.impute.rows import Floats, Rows


def flk_nn(rows: Rows) -> Floats:
    return with_fourier(lagged_knn(rows), rows)


def with_fourier(estimate: Floats, rows: Rows) -> Floats:
    spectral = fourier(rows)
    return np.where(np.isnan(estimate), spectral, (estimate + spectral) / 2)
