"""The periods of a series, such as a day and a week."""

import numpy as np
from scipy import fft

from neuroserve_server.impute.rows import Floats

_LONGEST_PERIOD = 2000
_FEWEST_CYCLES = 5


def periods(filled: Floats, longest: int) -> list[int]:
    """The shortest clear period in rows, then the multiple of it that stands out most."""
    count, longest = len(filled), min(longest // _FEWEST_CYCLES, _LONGEST_PERIOD)
    if longest < 6:
        return []
    change = filled[2:] - filled[:-2]
    change = change / (change.std(axis=0) + 1e-9)
    size = fft.next_fast_len(count + longest, real=True)
    power = (np.abs(fft.rfft(change, size, axis=0)) ** 2).mean(axis=1)
    likeness = fft.irfft(power, size)[: longest + 2] / count
    lags = np.arange(4, longest + 1)
    peaks = lags[(likeness[lags] > likeness[lags - 1]) & (likeness[lags] >= likeness[lags + 1])]
    peaks = peaks[likeness[peaks] > max(0.05, 4 / np.sqrt(count))]
    if not len(peaks):
        return []
    first = int(peaks[likeness[peaks] > 0.7 * likeness[peaks].max()][0])
    multiples = np.arange(2 * first, longest + 1, first)
    return [first, int(multiples[likeness[multiples].argmax()])] if len(multiples) else [first]
