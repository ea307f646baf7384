"""Whose each row is, and when it was taken."""

import re
from dataclasses import dataclass

import numpy as np

from neuroserve_server.errors import InputError
from neuroserve_server.filling.stamps import is_clock, is_stamps, seconds_of
from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.formats.tables.table import Table
from neuroserve_server.impute.rows import Floats, Indices

_TIME_NAME = re.compile(
    r"(t|time|timestamp|date|datetime|(year|month|week|day|hour|minute|second)s?)"
    r"([ _.]*[(\[]\w+[)\]]|[ _.](ms|s|secs?|mins?|h|hrs?|d|(day|hour|minute|second)s?))?",
    re.IGNORECASE,
)
_TIME_WORD = re.compile(r"(?<![a-z])(time|date|year|month|week|day|hour|minute|visit)", re.I)
_UNNAMED_SEARCHED = 2  # columns in which a table without names may keep its time


@dataclass(frozen=True)
class Order:
    rows: Indices  # of the table: by subject, then by time
    subjects: Indices  # in that order
    times: Floats | None


def find_time(columns: list[Column], taken: set[int]) -> list[int]:
    """Dates and times of day, else numbers named as time, else a rising column that may be time."""
    free = [(at, column) for at, column in enumerate(columns) if at not in taken]
    found = [at for at, column in free if is_stamps(column)]
    named = [
        at
        for at, column in free
        if column.is_numeric
        and _TIME_NAME.fullmatch(column.name)
        and (len(column.name) > 1 or _rises(column))  # T is also a temperature
    ]
    if len(found) == 2 and sum(is_clock(columns[at]) for at in found) == 1:
        return found
    found = found or named
    if len(found) > 1:
        raise InputError(
            f"Columns {found[0] + 1} and {found[1] + 1} may each give the time. "
            "Name the column with --time, or several of them, largest unit first."
        )
    unnamed = (at for at, c in free if at < _UNNAMED_SEARCHED and c.name == f"column {at + 1}")
    hinted = (at for at, c in free if _TIME_WORD.search(c.name) and not c.missing.any())
    return found or [at for at in (*unnamed, *hinted) if _rises(columns[at])][:1]


def order_rows(
    table: Table, columns: list[Column], group: list[int], time: list[int] | None
) -> Order:
    """`time` is None for a table without a time order, and empty if its rows are evenly spaced."""
    subjects = _subjects(table, columns, group)
    if time is None:
        rows = subjects.argsort(kind="stable")
        return Order(rows, subjects[rows], None)
    times = _times(table, columns, time, subjects) if time else np.arange(float(len(subjects)))
    rows = np.lexsort((times, subjects))
    repeated = np.flatnonzero((np.diff(times[rows]) == 0) & (np.diff(subjects[rows]) == 0))
    if len(repeated):
        first, second = (table.place(row) for row in rows[repeated[0] :][:2])
        cure = (
            "Remove one"
            if group
            else "If the table stacks subjects, name their column with --group"
        )
        raise InputError(
            f"The time in column {time[0] + 1} is repeated, on {first} and {second}. {cure}. "
            "If other columns give the time, name them with --time."
        )
    return Order(rows, subjects[rows], times[rows] if time else np.arange(float(len(rows))))


def _rises(column: Column) -> bool:
    steps = np.diff(column.numbers)
    return len(steps) > 1 and bool(np.mean(steps >= 0) >= 0.8 and np.mean(steps > 0) >= 0.3)


def _subjects(table: Table, columns: list[Column], group: list[int]) -> Indices:
    for at in group:
        if columns[at].missing.any():
            place = table.place(int(columns[at].missing.argmax()))
            raise InputError(f"The subject in column {at + 1} is missing on {place}. Fill it in.")
    if not group:
        return np.zeros(len(table.rows), np.intp)
    numbers: dict[tuple[str | None, ...], int] = {}
    keys = zip(*(columns[at].labels for at in group), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _times(table: Table, columns: list[Column], time: list[int], subjects: Indices) -> Floats:
    parts = [_time_column(table, columns[at], at + 1) for at in time]
    if len(parts) == 1:
        times = parts[0]
    elif (
        len(parts) == 2
        and all(is_stamps(columns[at]) for at in time)
        and any(is_clock(columns[at]) for at in time)
    ):
        times = parts[0] + parts[1]
    else:  # such as year, month and day, which give an order and no distances
        stacked = np.column_stack(parts)
        ranks = np.unique(np.nan_to_num(stacked), axis=0, return_inverse=True)[1]
        times = np.where(np.isnan(stacked).any(axis=1), np.nan, ranks)
    return _without_gaps(table, times, subjects)


def _time_column(table: Table, column: Column, number: int) -> Floats:
    if column.missing.all():
        raise InputError(f"Column {number} is empty, so it cannot give the time.")
    if not column.is_numeric:
        return seconds_of(column, number, table.place)
    if len(column.strays):
        place = table.place(int(column.strays[0]))
        raise InputError(f"The time in column {number} on {place} is not a number. Correct it.")
    return column.numbers


def _without_gaps(table: Table, times: Floats, subjects: Indices) -> Floats:
    """A row without a time lies between its neighbors, if they are in order."""
    rows = subjects.argsort(kind="stable")
    times, owners = times[rows], subjects[rows]
    known, gaps = np.flatnonzero(~np.isnan(times)), np.flatnonzero(np.isnan(times))
    if len(gaps):
        after = known.searchsorted(gaps)
        is_lost = (after == 0) | (after == len(known))
        if len(known):
            left, right = known.take(after - 1, mode="clip"), known.take(after, mode="clip")
            is_lost |= (owners[left] != owners[right]) | (times[left] >= times[right])
        if is_lost.any():
            place = table.place(int(rows[gaps[is_lost.argmax()]]))
            raise InputError(f"The time is missing on {place}. Fill it in, or remove the row.")
        times[gaps] = np.interp(gaps, known, times[known])
    return times[rows.argsort()]
