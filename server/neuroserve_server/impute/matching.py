"""The median of the rows that are most alike in what bears on a column."""

import numpy as np

from neuroserve_server.impute.neighbors import smallest
from neuroserve_server.impute.rows import Floats, Rows

_NEIGHBORS = 11
_MOST_DONORS = 1500  # which keeps the work linear
_MOST_PREDICTORS = 12
_GAPS_AT_ONCE = 512


def matched(rows: Rows, completed: Floats) -> Floats:
    """`completed` has a first estimate in each gap. Values must be standardized.

    It follows curved relations, and columns that are mostly one value, as no linear model can.
    """
    filled, width = rows.values.copy(), rows.values.shape[1]
    for column in np.flatnonzero(np.isnan(filled).any(axis=0)).tolist():
        is_gap = np.isnan(filled[:, column])
        gaps, donors = np.flatnonzero(is_gap), np.flatnonzero(~is_gap)
        if not len(donors) or width < 2:
            continue
        donors = donors[:: -(-len(donors) // _MOST_DONORS)]
        values = filled[donors, column]
        bearing = np.abs((values - values.mean()) @ completed[donors])
        bearing[column] = 0
        best = bearing.argsort(kind="stable")[-_MOST_PREDICTORS:]
        scale = bearing[best] / (bearing.max() or 1)
        theirs = (completed[np.ix_(donors, best)] * scale).astype(np.float32)
        for start in range(0, len(gaps), _GAPS_AT_ONCE):
            rows.check()
            part = gaps[start : start + _GAPS_AT_ONCE]
            own = (completed[np.ix_(part, best)] * scale).astype(np.float32)
            apart = (theirs**2).sum(axis=1) - 2 * own @ theirs.T
            near, _ = smallest(apart, min(_NEIGHBORS, 1 + len(donors) // 8))
            filled[part, column] = np.median(values[near], axis=1)
    return filled
