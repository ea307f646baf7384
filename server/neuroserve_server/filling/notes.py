"""What a caller should know about a filled table."""

from neuroserve_server.filling.job import Part
from neuroserve_server.filling.stamps import is_stamps
from neuroserve_server.formats.tables.columns import Column
from neuroserve_server.formats.tables.table import Table

_MOST_NAMED = 8
_SUSPECT_NUMBERS = (-200, -99, -999, -9999, 9999)
_SUSPECT_LABELS = {"n/a", "#n/a", "na", "null", "missing", "unknown", "not reported", "-", "."}


def table_warnings(
    table: Table,
    columns: list[Column],
    parts: list[Part],
    *,
    is_series: bool,
    is_array: bool,
    unreached: int,
    added_rows: int,
) -> list[str]:
    pairs = list(zip(columns, parts, strict=True))
    numeric = [(column, part) for column, part in pairs if part.role.endswith("number")]
    listed = {
        "These columns are empty, and stay so": [p.name for p in parts if p.role == "empty"],
        "These columns hold free text or times, and keep their gaps": [
            p.name for c, p in pairs if p.role in ("text", "time") and c.missing.any()
        ],
        "Text among numbers was kept and not used; name it with --missing if it marks gaps": [
            f"{p.name} ({table.place(int(c.strays[0]))})" for c, p in numeric if len(c.strays)
        ],
        "These numbers were taken as values; name them with --missing if they mark gaps": [
            f"{number} in {p.name}" for c, p in numeric for number in _suspects(c)
        ],
        "These labels were taken as values; name them with --missing if they mark gaps": [
            f"{label} in {p.name}"
            for c, p in pairs
            if p.role in ("category", "text")
            for label in sorted(set(map(str.strip, c.texts)))
            if label.lower() in _SUSPECT_LABELS and label in c.labels
        ],
        "Labels that differ only in case or a final period were taken as different": [
            p.name for c, p in pairs if p.role in ("category", "group") and _differ_slightly(c)
        ],
        "Without --time-series, the order of the rows and these times were not used": [
            p.name for c, p in pairs if not is_series and p.role == "text" and is_stamps(c)
        ],
        "More than half of these columns is filled in": [
            p.name for p in parts if 2 * p.filled > len(table.rows)
        ],
    }
    notes = [f"{text}: {_some(names)}." for text, names in listed.items() if names]
    if is_series and not is_array and not any(part.role == "time" for part in parts):
        notes.append(
            "No column was found to give the time, so rows were taken as evenly spaced. "
            "If one does, name it with --time."
        )
    if added_rows:
        notes.append(
            f"Each empty row among the data ({added_rows} in all) was filled as a missing time "
            "step. Remove those that are none."
        )
    if len(parts) == 1 and parts[0].role == "text":
        notes.append("It has one column. Cells are separated by a comma, semicolon, tab or |.")
    if unreached:
        notes.append(
            f"The method had no estimate for {unreached:,} of the gaps. They got a straight line "
            "in time where there is one, else their column's median."
        )
    return [*table.warnings, *notes]


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _suspects(column: Column) -> list[int]:
    """Customary markers that recur, and lie beyond all other values."""
    numbers = column.numbers
    return [
        number
        for number in _SUSPECT_NUMBERS
        if (numbers == number).sum() > 1 and not (numbers * number > number**2).any()
    ]


def _differ_slightly(column: Column) -> bool:
    labels = {label for label in column.labels if label}
    return len({label.casefold().removesuffix(".") for label in labels}) < len(labels)
