"""`fourier` (Rahman et al. 2015): each gap from the spectrum of all that precedes it."""

import numpy as np
from scipy import fft

from neuroserve_server.impute.rows import Floats, Rows, runs

_SHORT_GAP = 8  # rows; up to here, two transforms of an odd length cost more than their closed form


def fourier(rows: Rows) -> Floats:
    """As published, a leading gap gets 0, and early gaps are pulled toward it."""
    filled = rows.values.copy()
    for column, start, end in zip(*runs(np.isnan(filled)), strict=True):
        rows.check()
        series = filled[:, column]
        series[start:end] = _continued(series[:start], int(end)) if start else 0
    return filled


def _continued(known: Floats, end: int) -> Floats:
    """The tail of the inverse transform, at length `end`, of the spectrum of `known`."""
    count = len(known)
    if end - count > _SHORT_GAP:
        return np.asarray(fft.ifft(fft.fft(known), end)[count:].real)
    # The sum over frequencies is geometric, which leaves one cotangent for each known value.
    total, places, tail = known.sum(), np.arange(0.0, count * end, end), []
    for time in range(count, end):
        turns, rest = divmod(time * count, end)
        if not rest:
            tail.append(count * known[turns])
            continue
        cotangents = 1 / np.tan((time * count - places) * (np.pi / (count * end)))
        phase = 2 * np.pi * rest / end
        tail.append(((1 - np.cos(phase)) * total + np.sin(phase) * (cotangents @ known)) / 2)
    return np.asarray(np.divide(tail, end))
