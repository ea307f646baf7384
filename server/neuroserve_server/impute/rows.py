"""What every table method takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """Each subject's rows lie together, in order of time if there is one."""

    values: Floats  # row, column; NaN in the gaps
    times: Floats | None
    subjects: Indices  # ascending
    check: Callable[[], None] = field(default=lambda: None)  # raises once nobody waits
    guess: Floats | None = None  # an earlier estimate, from which an iteration may start

    @classmethod
    def series(cls, values: Floats, check: Callable[[], None]) -> Self:
        """One subject, evenly spaced."""
        return cls(values, np.arange(float(len(values))), np.zeros(len(values), np.intp), check)

    @property
    def starts(self) -> Indices:
        """The first row of each subject."""
        return np.flatnonzero(np.diff(self.subjects, prepend=-1))

    @property
    def lengths(self) -> Indices:
        return np.diff(self.starts, append=len(self.values))

    @cached_property
    def steps(self) -> Floats:
        """From each row to the next, in usual steps; infinite from one subject to the next."""
        assert self.times is not None
        steps, inside = np.diff(self.times), np.diff(self.subjects) == 0
        return np.where(inside, steps / (np.median(steps[inside]) if inside.any() else 1), np.inf)

    def holding(self, values: Floats) -> Self:
        return replace(self, values=values, guess=None)

    def take(self, rows: slice) -> Self:
        times = None if self.times is None else self.times[rows]
        return replace(self.holding(self.values[rows]), times=times, subjects=self.subjects[rows])


def column_means(values: Floats) -> Floats:
    """Of the known cells; 0 for a column that has none."""
    known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.maximum(known, 1))


def mean_and_spread(values: Floats) -> tuple[Floats, Floats]:
    mean = column_means(values)
    spread = np.sqrt(column_means((values - mean) ** 2))
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1)


def scaled_to_unit(values: Floats) -> Floats:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.asarray((values - low) / np.where(high > low, high - low, 1))


def runs(gaps: Flags) -> tuple[Indices, Indices, Indices]:
    """The column, first row and end row of each unbroken gap."""
    edges = np.diff(gaps.T.astype(np.int8), prepend=np.int8(0), append=np.int8(0))
    columns, starts = np.nonzero(edges == 1)
    return columns, starts, np.nonzero(edges == -1)[1]
