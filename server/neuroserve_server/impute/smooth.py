"""Whittaker's smoother, for noisy series: the curve near the known values that bends least."""

import numpy as np
from scipy.linalg import solveh_banded

from neuroserve_server.impute.rows import Floats, Rows

_STEP_RANGE = (0.05, 1e4)  # in usual steps; beyond it the equations lose their precision
_RIDGE = 3.0
_ANCHOR = 1e-7  # holds a subject with no known value at 0


def smooth(rows: Rows, *, stiffness: float, tension: float) -> Floats:
    """`stiffness` penalizes curvature and `tension` slope. Values must be centered near 0."""
    count = len(rows.values)
    if count < 3:
        return rows.values
    steps = rows.steps
    rate = np.where(np.isinf(steps), 0, 1 / steps.clip(*_STEP_RANGE))
    left, right = rate[:-1], rate[1:]
    bend = stiffness * 2 * left * right / np.maximum(left + right, 1e-12)
    stencil = (left, -left - right, right)
    bands = np.zeros((3, count))
    for i in range(3):
        for j in range(i, 3):
            bands[j - i, i : count - 2 + i] += bend * stencil[i] * stencil[j]
    bands[0, :-1] += tension * rate
    bands[0, 1:] += tension * rate
    bands[1, :-1] -= tension * rate
    columns = rows.values.T.ravel()
    bands = np.tile(bands, rows.values.shape[1])
    bands[0] += ~np.isnan(columns) + _ANCHOR * (1 + 1e-6 * bands[0])
    curve = solveh_banded(bands, np.nan_to_num(columns), lower=True, check_finite=False)
    return np.asarray(curve.reshape(-1, count).T)


def shared_trend(rows: Rows) -> Floats:
    """Each column from the smooth curves of the others, which averages out more of its noise."""
    curves = smooth(rows, stiffness=100, tension=0.1)
    explained = np.zeros_like(curves)
    for column, values in enumerate(rows.values.T):
        known, others = ~np.isnan(values), np.delete(curves, column, axis=1)
        seen = others[known]
        moments = seen.T @ seen + _RIDGE * np.eye(seen.shape[1])
        explained[:, column] = others @ np.linalg.solve(moments, seen.T @ values[known])
    return explained + smooth(rows.holding(rows.values - explained), stiffness=1000, tension=1)
