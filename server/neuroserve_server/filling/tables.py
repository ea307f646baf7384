"""Fill a table, and leave all else in its file as it is."""

from dataclasses import dataclass, replace

import numpy as np

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.filling.features import Feature, feature_of
from neuroserve_server.filling.job import File, Filled, FillOptions, Part
from neuroserve_server.filling.notes import table_warnings
from neuroserve_server.filling.order import Order, find_time, order_rows
from neuroserve_server.filling.plots import table_plot
from neuroserve_server.filling.table_files import FORMATS, Fill, array_as_csv, filled_file
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.tables.columns import Column, marker_numbers, read_columns
from neuroserve_server.formats.tables.table import Table, read_table
from neuroserve_server.impute.auto import Choice, auto
from neuroserve_server.impute.methods import AUTO, METHODS, by_name
from neuroserve_server.impute.rows import Floats, Rows
from neuroserve_server.limits import Limits, claim_memory
from neuroserve_server.trace import Stage, Trace

_MOST_COLUMNS = 10_000
_LONGEST_NAME = 80  # with the above, keeps a summary inside one message
_BYTES_PER_VALUE = 200  # at the peak of a call


@dataclass(frozen=True)
class _Layout:
    table: Table
    columns: list[Column]
    roles: dict[int, str]  # of the columns that are neither filled nor used
    order: Order

    def caption(self, row: int) -> str:
        """A row's subject and time, or else its place in the file."""
        keys = (self.columns[at] for at, role in self.roles.items() if role in ("group", "time"))
        return " ".join(column.labels[row] or "" for column in keys) or self.table.place(row)


def fill_table_case(item: Input, options: FillOptions, limits: Limits, trace: Trace) -> Filled:
    if options.format not in ("", *FORMATS):
        raise InputError(f"The format must be one of: {', '.join(FORMATS)}.")
    content = item.content
    if item.array:
        content, options = array_as_csv(item, limits), replace(options, header=False)
    table = read_table(
        content, header=options.header, sheet=options.sheet, max_cells=limits.max_table_cells
    )
    if len(table.names) > _MOST_COLUMNS:
        raise TooLargeError(f"A table can have at most {_MOST_COLUMNS:,} columns.")
    layout = _layout(table, options, has_stamps=not item.array)
    trace.begin(Stage.PREPROCESS)
    features = _features(layout, limits)
    trace.begin(Stage.INFER)
    estimates, choices, unreached = _estimate(features, layout.order, options.method, trace)
    trace.begin(Stage.POSTPROCESS)
    fills, markers = [], marker_numbers(options.missing)
    mask = np.zeros((len(layout.table.rows), len(layout.columns)), np.uint8)
    parts = {at: Part("", role) for at, role in layout.roles.items()}
    for number, feature in enumerate(features):
        rows = np.flatnonzero(feature.column.missing)
        parts[feature.index] = Part("", feature.role)
        if len(rows):
            values = feature.variable.held(estimates[rows, feature.variable.columns])
            if not feature.variable.is_category:
                values = feature.numbers(values, markers)
            fills.append(Fill(feature, rows, values))
            mask[rows, feature.index] = 1
            choice = choices.get(number, Choice({options.method: 1}, None))
            parts[feature.index] = Part(
                "", feature.role, len(rows), choice.weights, choice.expected_error
            )
    named = [
        replace(parts.get(at, Part("", "text")), name=column.name[:_LONGEST_NAME])
        for at, column in enumerate(layout.columns)
    ]
    files = [
        filled_file(item, layout.table, layout.columns, fills, options.format),
        File.of_array("mask", mask),
    ]
    if options.plot:
        files.append(File("plot", ".png", table_plot(fills, layout.order, layout.caption)))
    warnings = table_warnings(
        layout.table,
        layout.columns,
        named,
        is_series=layout.order.times is not None,
        is_array=bool(item.array),
        unreached=unreached,
        added_rows=len(layout.table.rows) - len(table.rows),
    )
    return Filled(files, named, warnings)


def _layout(table: Table, options: FillOptions, has_stamps: bool) -> _Layout:
    columns = read_columns(table, options.missing, options.decimal_mark)
    group, exclude, named_time = (
        _find(table, options, name) for name in ("group", "exclude", "time")
    )
    time = None
    if (
        options.time_series
        or named_time
        or (options.method != AUTO and METHODS[options.method].needs_time)
    ):
        time = named_time or (find_time(columns, set(group)) if has_stamps else [])
        if not time and (fuller := table.with_empty_rows()).rows != table.rows:
            table, columns = fuller, read_columns(fuller, options.missing, options.decimal_mark)
    roles = {at: "empty" for at, column in enumerate(columns) if column.missing.all()}
    for role, places in (("excluded", exclude), ("group", group), ("time", time or [])):
        roles |= dict.fromkeys(places, role)
    return _Layout(table, columns, roles, order_rows(table, columns, group, time))


def _find(table: Table, options: FillOptions, option: str) -> list[int]:
    places = []
    for number, given in enumerate(getattr(options, option), 1):
        names = given.split(",") if table.find(given) is None else [given]
        for place in map(table.find, names):
            if place is None:
                raise InputError(
                    f"The table has no column for name {number} of --{option}. Give a name from "
                    f"its header, or a number from 1 to {len(table.names)}."
                )
            places.append(place)
    return places


def _features(layout: _Layout, limits: Limits) -> list[Feature]:
    features, width = [], 0
    for at, column in enumerate(layout.columns):
        if at not in layout.roles and (feature := feature_of(at, column, width)):
            features.append(feature)
            width = feature.variable.columns.stop
    if width * len(layout.table.rows) > limits.max_table_cells:
        raise TooLargeError(
            f"With a column for each label of a category, the table has over "
            f"{limits.max_table_cells:,} cells. Exclude columns, or send it in parts."
        )
    claim_memory(width * len(layout.table.rows) * _BYTES_PER_VALUE)
    return features


def _estimate(
    features: list[Feature], order: Order, method: str, trace: Trace
) -> tuple[Floats, dict[int, Choice], int]:
    """The filled matrix in the table's order, auto's choices, and a method's unreached gaps."""
    if not any(feature.column.missing.any() for feature in features):
        return np.empty(0), {}, 0
    values = np.hstack([feature.matrix() for feature in features])[order.rows]
    rows = Rows(values, order.times, order.subjects, trace.check)
    if method == AUTO:
        filled, choices = auto(rows, [feature.variable for feature in features])
        return filled[order.rows.argsort()], choices, 0
    filled, unreached = by_name(method, rows)
    firsts = [feature.variable.columns.start for feature in features]
    return filled[order.rows.argsort()], {}, int(unreached[:, firsts].sum())
