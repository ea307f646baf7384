"""The published methods by name, and the limits on their work."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.impute.cm_fft import cm_fft
from neuroserve_server.impute.cm_knn import cm_knn
from neuroserve_server.impute.flk_nn import flk_nn
from neuroserve_server.impute.fourier import fourier
from neuroserve_server.impute.knn import knn
from neuroserve_server.impute.lagged_knn import lagged_knn
from neuroserve_server.impute.level import median
from neuroserve_server.impute.linear import linear
from neuroserve_server.impute.rows import Flags, Floats, Rows

AUTO = "auto"
_MOST_COMPARISONS = 10**9
_LEAST_ROWS_COUNTED = 2000  # a short subject costs as much to set up


@dataclass(frozen=True)
class Method:
    estimate: Callable[[Rows], Floats]  # of one subject; NaN where it has none
    needs_time: bool = True
    most_columns: int | None = 100


METHODS = {
    "knn": Method(knn, needs_time=False, most_columns=None),
    "cm-knn": Method(cm_knn, needs_time=False),
    "lagged-knn": Method(lagged_knn),
    "fourier": Method(fourier, most_columns=None),
    "flk-nn": Method(flk_nn),
    "cm-fft": Method(cm_fft),
    "linear": Method(linear, most_columns=None),
}


def check_name(name: str) -> None:
    if name != AUTO and name not in METHODS:
        raise InputError(f"There is no such method. Use one of: {', '.join([AUTO, *METHODS])}.")


def by_name(name: str, rows: Rows) -> tuple[Floats, Flags]:
    """The filled matrix, and the gaps for which the method had no estimate.

    Those get a straight line in time if there is one, else their column's median.
    """
    method = METHODS[name]
    filled = linear(rows) if name == "linear" else _by_subject(name, method, rows)
    unreached = np.isnan(filled)
    if unreached.any() and rows.times is not None:
        filled = np.where(unreached, linear(rows), filled)
    return np.where(np.isnan(filled), median(rows), filled), unreached


def _by_subject(name: str, method: Method, rows: Rows) -> Floats:
    gaps = np.add.reduceat(np.isnan(rows.values).sum(axis=1), rows.starts)
    if gaps @ np.maximum(rows.lengths, _LEAST_ROWS_COUNTED) > _MOST_COMPARISONS:
        raise TooLargeError(
            f"For {name}, gaps × rows can be at most {_MOST_COMPARISONS:,}. "
            "Use auto, or send the table in parts."
        )
    if method.most_columns and rows.values.shape[1] > method.most_columns:
        raise TooLargeError(
            f"{name} takes at most {method.most_columns} columns, counting each label of a "
            "category as one. Use auto, or exclude columns."
        )
    filled = rows.values.copy()
    for start, length in zip(rows.starts[gaps > 0], rows.lengths[gaps > 0], strict=True):
        rows.check()
        subject = rows.take(slice(start, start + length))
        low, high = np.fmin.reduce(subject.values), np.fmax.reduce(subject.values)
        varying, own = low < high, filled[start : start + length]
        if varying.any():  # a constant, such as an ID, is no variable
            own[:, varying] = method.estimate(subject.holding(subject.values[:, varying]))
        own[:, ~varying] = low[~varying]
    return filled
