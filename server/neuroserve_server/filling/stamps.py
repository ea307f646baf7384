"""Dates and times of day, as seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np

from neuroserve_server.errors import InputError
from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.impute.rows import Floats

_DAY = 86_400
_DATES = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%b %Y", "%B %Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H.%M.%S", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = (*_CLOCKS, *_DATES, *map(" ".join, product(_DATES, _CLOCKS)))
_SHAPE = re.compile(
    r"\d+[-/.]\d+[-/.]\d|\d:\d\d|\d{4}-\d\d$|\w+[ -]\w{3,}[ -]\d\d|\w{3,} (\d+, )?\d{4}"
)
_ALIKE_STEPS = 0.15


def is_stamps(column: Column) -> bool:
    return not column.is_numeric and bool(_readers(_first(column)))


def is_clock(column: Column) -> bool:
    """Whether its stamps are times of day without a date."""
    return any(0 <= read(_first(column)) < _DAY for read in _readers(_first(column)))


def seconds_of(column: Column, number: int, place: Callable[[int], str]) -> Floats:
    """NaN in a gap. Where day and month could be swapped, that must make no difference."""
    used = np.unique(column.codes[~column.missing])
    readings, furthest = [], 0
    for read in _readers(_first(column)):
        found: list[float] = []
        with suppress(ValueError):
            found += (read(column.texts[code].strip()) for code in used)
            readings.append(np.array(found))
        furthest = max(furthest, len(found))
    if not readings:
        row = int(np.argmax(column.codes == used[furthest]))
        raise InputError(
            f"The time in column {number} on {place(row)} cannot be read like those above it. "
            "Write times as numbers, or as 2024-01-31 14:30."
        )
    if not all(_spaced_alike(readings[0], other) for other in readings[1:]):
        raise InputError(
            f"The dates in column {number} may have the day or the month first. "
            "Write them as 2024-01-31."
        )
    seconds = np.full(len(column.texts), np.nan)
    seconds[used] = readings[0]
    return seconds[column.codes]


def _first(column: Column) -> str:
    return column.texts[int(column.codes[column.missing.argmin()])].strip()


def _readers(text: str) -> list[Callable[[str], float]]:
    """Those that can read this text."""
    if len(text) > 40 or not _SHAPE.search(text):
        return []
    with suppress(ValueError):
        _iso(text)
        return [_iso]
    readers = []
    for layout in _FORMATS:
        if _marks(layout) == _marks(text):  # strptime is slow to refuse
            with suppress(ValueError):
                (read := _reader(layout))(text)
                readers.append(read)
    return readers


def _marks(text: str) -> str:
    return re.sub(r"[%\w\s]", "", text)


def _iso(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _reader(layout: str) -> Callable[[str], float]:
    origin = datetime(1900 if layout in _CLOCKS else 1970, 1, 1)
    return lambda text: (datetime.strptime(text, layout) - origin).total_seconds()


def _spaced_alike(one: Floats, other: Floats) -> bool:
    order = one.argsort()
    steps, others = np.diff(one[order]), np.diff(other[order])
    if not steps.any():
        return True
    return bool(others.min() >= 0) and np.allclose(
        steps / steps.sum(), others / others.sum(), rtol=_ALIKE_STEPS, atol=0
    )
