"""From the cells of patient records to a network's inputs, in training and in serving alike."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.models.manifest import Feature

MOST_DEVIATIONS = 6  # a number further from the center counts as that far
_GAPS = {"not reported", "not available", "not known", "unknown", "n/a", "na", "nan", "null", "-"}
_YES = ("1", "1.0", "yes", "y", "true", "positive", "pos", "present", "mutated", "mutant")
_NO = ("0", "0.0", "no", "n", "false", "negative", "neg", "absent", "not mutated", "unmutated")
_FLAGS = dict.fromkeys(_YES, 1) | dict.fromkeys((*_NO, "wild type", "wildtype", "wt"), 0)
_YEARS_IN = {"year": 1, "month": 1 / 12, "week": 7 / 365.25, "day": 1 / 365.25}
_SPAN = re.compile(rf"(\d{{1,6}}(?:\.\d+)?) ?({'|'.join(_YEARS_IN)})s?,? ?")
_SPACES = re.compile(r"[\s_\0]+|(?<=[^\W\d])-(?=[^\W\d])")


def plain(text: str) -> str:
    """One spelling for a name or a category, whatever its case, spacing and last period."""
    return _SPACES.sub(" ", unicodedata.normalize("NFKC", text)).strip().rstrip(".").casefold()


@dataclass(frozen=True)
class Cells:
    """A column's cells by row, read in each way that a feature can need."""

    texts: NDArray[np.object_]  # as they were written; empty in a gap
    words: NDArray[np.object_]  # in their plain spelling; empty in a gap
    numbers: NDArray[np.float64]  # with "51 years 108 days" in years
    flags: NDArray[np.float64]  # 1 or 0. Both have NaN for any other cell.

    def __getitem__(self, rows: NDArray[np.intp]) -> "Cells":
        return Cells(*(values[rows] for values in vars(self).values()))

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray(self.words != "")


def read_cells(column: Column) -> Cells:
    texts = np.array([label or "" for label in column.labels], object)
    words, numbers = texts.copy(), column.numbers.copy()
    flags = np.where(np.isin(numbers, (0, 1)), numbers, np.nan)
    if len(rows := column.strays):
        spelled = {text: plain(text) for text in set(texts[rows])}
        words[rows] = [spelled[text] if spelled[text] not in _GAPS else "" for text in texts[rows]]
        numbers[rows] = [_years(word) for word in words[rows]]
        flags[rows] = [_FLAGS.get(word, np.nan) for word in words[rows]]
    whole = np.flatnonzero((column.numbers % 1 == 0) & (abs(column.numbers) < 1e15))
    words[whole] = column.numbers[whole].astype(np.int64).astype(str)
    return Cells(np.where(words == "", "", texts), words, numbers, flags)


def _years(word: str) -> float:
    if not word or _SPAN.sub("", word):
        return np.nan
    return sum(float(count) * _YEARS_IN[unit] for count, unit in _SPAN.findall(word))


def encode(feature: Feature, cells: Cells) -> NDArray[np.float32]:
    """By row and then input, centered. NaN stands where a cell is a gap or cannot be used."""
    if feature.kind == "category":
        hot = cells.words[:, None] == np.array(list(feature.shares), object)
        values = np.where(
            hot.any(1, keepdims=True), hot - np.array([*feature.shares.values()]), np.nan
        )
    else:
        values = (cells.flags if feature.kind == "flag" else cells.numbers)[
            :, None
        ] - feature.center
    return np.asarray(
        np.clip(values / feature.scale, -MOST_DEVIATIONS, MOST_DEVIATIONS), np.float32
    )
