"""`linear`: a straight line in time between the known values on each side of a gap."""

import numpy as np

from neuroserve_server.impute.rows import Floats, Indices, Rows


def nearest_known(rows: Rows) -> tuple[Indices, Indices]:
    """For each cell, its subject's known rows before and after it.

    With only one side known, both are that row. With neither, both are the cell's own.
    """
    count = len(rows.values)
    own, known = np.arange(count)[:, None], ~np.isnan(rows.values)
    first = np.repeat(rows.starts, rows.lengths)[:, None]
    end = first + np.repeat(rows.lengths, rows.lengths)[:, None]
    before = np.maximum.accumulate(np.where(known, own, -1))
    after = np.minimum.accumulate(np.where(known, own, count)[::-1])[::-1]
    before = np.where(before >= first, before, np.where(after < end, after, own))
    return before, np.where(after < end, after, before)


def depths(rows: Rows) -> Indices:
    """For each cell, the rows to its subject's nearest known one; all rows if there is none."""
    before, after = nearest_known(rows)
    own = np.arange(len(before))[:, None]
    nearest = np.minimum(np.abs(own - before), np.abs(after - own))
    return np.where(np.isnan(rows.values) & (nearest == 0), len(before), nearest)


def linear(rows: Rows) -> Floats:
    assert rows.times is not None
    row, column = np.nonzero(np.isnan(rows.values))
    before, after = (side[row, column] for side in nearest_known(rows))
    span = rows.times[after] - rows.times[before]
    share = (rows.times[row] - rows.times[before]) / np.where(span > 0, span, np.inf)
    first, last = rows.values[before, column], rows.values[after, column]
    filled = rows.values.copy()
    filled[row, column] = first + share * (last - first)
    return filled
