"""`cm-fft` (Saeed et al. 2022): FLk-NN with CM-kNN's learned weights for the k nearest."""

import numpy as np

from neuroserve_server.impute.cm_knn import SHORTLIST, learned_weights
from neuroserve_server.impute.flk_nn import with_fourier
from neuroserve_server.impute.knn import average
from neuroserve_server.impute.lagged_knn import lag_sets, nearest_times
from neuroserve_server.impute.rows import Floats, Rows, column_means


def cm_fft(rows: Rows) -> Floats:
    """Each lag set rebuilds the gap's vector from other times, and all sets count alike."""
    filled, count = rows.values.copy(), len(rows.values)
    for column, gaps, sets in lag_sets(rows.values) if filled.shape[1] > 1 else ():
        shortlist = np.full((len(sets), len(gaps), SHORTLIST), -1)
        for number, lags in enumerate(sets):
            times, apart = nearest_times(rows, gaps, lags, SHORTLIST)
            found = np.where(np.isfinite(apart), times + number * count, -1)
            shortlist[number, :, : found.shape[1]] = found
        vectors = np.stack([lags.vectors - column_means(lags.vectors) for lags in sets])
        weights = learned_weights(
            np.vstack(list(vectors[:, gaps])), np.vstack(list(vectors)), np.vstack(list(shortlist))
        )
        donated = rows.values[np.hstack(list(shortlist)) % count, column]
        filled[gaps, column] = average(donated, np.hstack(np.split(weights, len(sets))))
    return with_fourier(filled, rows)
