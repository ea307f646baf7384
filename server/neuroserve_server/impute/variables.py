"""The values that a column can hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroserve_server.impute.rows import Floats

_MOST_LEVELS = 10
_CELLS_PER_LEVEL = 3


@dataclass(frozen=True)
class Variable:
    """A number, in one column of the matrix, or a category, with a column for each label."""

    columns: slice
    is_category: bool = False
    low: float = -np.inf
    high: float = np.inf
    is_whole: bool = False
    levels: Floats | None = None  # of a number that takes only a few values, such as a code

    @classmethod
    def number(cls, column: int, values: Floats) -> Self:
        known = values[~np.isnan(values)]
        levels = np.unique(known)
        few = len(levels) <= min(_MOST_LEVELS, len(known) / _CELLS_PER_LEVEL)
        is_whole = bool((levels == levels.round()).all())
        place = slice(column, column + 1)
        return cls(place, False, levels[0], levels[-1], is_whole, levels if few else None)

    def held(self, estimates: Floats) -> Floats:
        """From (..., its columns) to the nearest value that it can hold, or a label's number."""
        if self.is_category:
            return np.asarray(estimates.argmax(axis=-1), float)
        values = estimates[..., 0]
        if self.levels is not None:
            return self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)]
        return values.clip(self.low, self.high).round() if self.is_whole else values

    def errors(self, estimates: Floats, truth: Floats) -> Floats:
        """Absolute errors; for a category, 1 where the label is wrong."""
        apart = np.abs(self.held(estimates) - self.held(truth))
        return np.minimum(apart, 1) if self.is_category else apart
