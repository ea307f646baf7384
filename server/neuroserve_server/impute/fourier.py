"""`fourier` (Rahman et al. 2015): each gap from the spectrum of all that precedes it."""

import numpy as np
from scipy import fft

from neuroserve_server.impute.rows import Floats, Rows, runs


def fourier(rows: Rows) -> Floats:
    """As published, a leading gap gets 0, and early gaps are pulled toward it."""
    filled = rows.values.copy()
    for column, start, end in zip(*runs(np.isnan(filled)), strict=True):
        rows.check()
        series = filled[:, column]
        series[start:end] = fft.ifft(fft.fft(series[:start]), end)[start:].real if start else 0
    return filled
