"""Each subject's usual level."""

import numpy as np

from neuroserve_server.impute.rows import Floats, Rows, column_means


def subject_means(rows: Rows) -> Floats:
    """For each cell; the whole column's mean where the subject has no value."""
    counts = np.add.reduceat(~np.isnan(rows.values), rows.starts, dtype=np.intp)
    sums = np.add.reduceat(np.nan_to_num(rows.values), rows.starts)
    means = np.where(counts, sums / np.maximum(counts, 1), column_means(rows.values))
    return np.repeat(means, rows.lengths, axis=0)


def median(rows: Rows) -> Floats:
    ordered = np.sort(rows.values, axis=0)
    middle = np.count_nonzero(~np.isnan(ordered), axis=0) // 2
    medians = ordered[np.minimum(middle, len(ordered) - 1), np.arange(len(middle))]
    return np.broadcast_to(medians, ordered.shape)
