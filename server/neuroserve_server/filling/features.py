"""Columns as the numbers that the methods take, and estimates as cells again."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from neuroserve_server.filling.stamps import is_stamps
from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.impute.rows import Floats, Indices
from neuroserve_server.impute.variables import Variable

_MOST_LABELS = 50
_MOST_DECIMALS = 9
_EXTRA_DECIMALS = 2
_DIGITS = 12


@dataclass(frozen=True)
class Feature:
    """A column that is filled, and used to fill the others."""

    index: int  # in the table
    column: Column
    variable: Variable
    values: Floats  # by row: the number, or the label's; NaN where there is none

    @property
    def role(self) -> str:
        if self.variable.is_category:
            return "category"
        return "whole number" if self.variable.is_whole else "number"

    def matrix(self) -> Floats:
        values, place = self.values[:, None], self.variable.columns
        if not self.variable.is_category:
            return values
        return np.where(np.isnan(values), np.nan, values == np.arange(place.stop - place.start))

    def examples(self, labels: Floats) -> Indices:
        """A row that holds each of these labels."""
        _, first = np.unique(self.values, return_index=True)
        return first[labels.astype(np.intp)]

    def numbers(self, estimates: Floats, markers: list[float]) -> Floats:
        """With two decimals more than the known ones, and never a number that marks a gap."""
        known = np.unique(self.values[~np.isnan(self.values)])
        exact = (d for d in range(_MOST_DECIMALS) if (known.round(d) == known).all())
        if (decimals := next(exact, None)) is not None:
            numbers = estimates.round(decimals + _EXTRA_DECIMALS)
        elif self.variable.levels is None:
            numbers = np.array([float(f"{value:.{_DIGITS}g}") for value in estimates.tolist()])
        else:
            numbers = estimates.copy()
        for marker in markers:
            numbers[numbers == marker] = known[np.abs(known - marker).argmin()]
        return numbers + 0.0  # no -0

    def texts(self, numbers: Floats) -> list[str]:
        """In the column's own notation."""
        mark, first = self.column.decimal_mark, int(np.isnan(self.values).argmin())
        ending = "" if self.column.texts[self.column.codes[first]].endswith(f"{mark}0") else ".0"
        return [repr(value).removesuffix(ending).replace(".", mark) for value in numbers.tolist()]


def feature_of(index: int, column: Column, start: int) -> Feature | None:
    """None for free text. `start` is its first column in the matrix."""
    if column.is_numeric and not column.has_codes:
        return Feature(index, column, Variable.number(start, column.numbers), column.numbers)
    counts = Counter(label for label in column.labels if label is not None)
    if len(counts) > min(_MOST_LABELS, 1 + counts.total() / 2) or is_stamps(column):
        return None
    numbers = {label: float(n) for n, (label, _) in enumerate(counts.most_common())}
    values = np.array([np.nan if label is None else numbers[label] for label in column.labels])
    return Feature(index, column, Variable(slice(start, start + len(counts)), True), values)
