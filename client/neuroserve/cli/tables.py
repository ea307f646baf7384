"""Results for people to read."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from neuroserve.cli.records import TISSUES, Record

_MOST_FOLDED_ROWS = 300


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A file or a pipe gets each row on one line. So does a long table: folding is slow."""
    lines = [[*map(printable, row), *[""] * (len(header) - len(row))] for row in rows]
    if not sys.stdout.isatty() or len(lines) > _MOST_FOLDED_ROWS:
        widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
        for line in (header, ["-" * width for width in widths], *lines):
            print("   ".join(map(str.ljust, line, widths)).rstrip())
        return
    from rich import box, console, table, text  # noqa: PLC0415  (slow to import)

    columns = (table.Column(title, overflow="fold") for title in header)
    grid = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for line in lines:
        grid.add_row(*map(text.Text, line))
    console.Console().print(grid)


def print_scores(scores: Iterable[Any]) -> None:
    """Each has the fields of a Score message."""
    rows = [(s.name, f"{s.value:.3f}", f"{s.low:.3f} to {s.high:.3f}", s.split_by) for s in scores]
    print_table(("Measure", "Value", "95% interval", "Split by"), rows)


def printable(text: str) -> str:
    """A file's name cannot send commands to the terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def show_findings(records: list[Record]) -> None:
    measured = any("lesions" in record for record in records)
    header = ["Input", "Label", "Probability", *(["Tumor", "Results"] if measured else ["Votes"])]
    if scans := [record for record in records if "records" not in record]:
        print_table(header, [_row(record, measured) for record in scans])
    patients = [
        one | {"input": f"{record['input']}, {one['place']}"}
        for record in records
        for one in record.get("records", ())
    ]
    if patients:
        print_table(("Input", "Patient", "Label", "Risk", "Driven by"), map(_patient, patients))
    notes = [
        f"{record['input']}: {note}"
        for record in (*records, *patients)
        for note in (
            record.get("error"),
            record.get("uncertain_reason"),
            *record.get("warnings", ()),
            *_left_out(record),
            _tissues(record),
        )
        if note
    ]
    scopes = dict.fromkeys(record["scope"] for record in records if "scope" in record)
    print("", *map(printable, [*notes, *scopes]), sep="\n")


def drivers_text(drivers: list[Record]) -> str:
    return ", ".join("{column} = {value} ({log_odds:+.1f})".format(**one) for one in drivers)


def _patient(one: Record) -> list[str]:
    risk = f"{one['risk']:.1%} of {one['risk_label']}"
    return [
        one["input"],
        one["patient"] or "",
        one["label"],
        risk,
        drivers_text(one["drivers"][:3]),
    ]


def _left_out(record: Record) -> list[str]:
    """What no warning names already."""
    notes = (f"{item['name']} {item['reason']}" for item in record.get("left_out", ()))
    return [f"{note}." for note in notes if not any(note in w for w in record["warnings"])]


def _tissues(record: Record) -> str:
    return ", ".join(
        f"{title} {count} pixels" if ml is None else f"{title} {ml:.0f} mL"
        for name, title in TISSUES.items()
        if (count := record.get("voxels", {}).get(name)) is not None
        for ml in [record["volumes_ml"][name]]
    )


def _row(record: Record, measured: bool) -> list[str]:
    if "error" in record:
        return [record["input"], "failed"]
    label = record["label"] + (f", {record['grade']} grade" if record["grade"] else "")
    probability = record["probabilities"].get(record["label"])
    row = [record["input"], label, "" if probability is None else f"{probability:.1%}"]
    if measured:
        return [*row, _size(record), record["mask"].rpartition("/")[0]]
    return [*row, ", ".join(f"{member}: {vote}" for member, vote in record["votes"].items())]


def _size(record: Record) -> str:
    if not record["lesions"]:
        return "none outlined"
    volumes = record["volumes_ml"].items()
    parts = [
        f"{region} {ml:.1f} mL"
        for region, ml in volumes
        if ml is not None and region not in TISSUES
    ]
    largest = record["lesions"][0]
    unit = "mm" if largest["diameters_mm"] else "pixels"
    parts.append(
        "{longest:.0f} × {perpendicular:.0f} ".format(**largest[f"diameters_{unit}"]) + unit
    )
    return ", ".join(parts + ([record["side"]] if record["side"] else []))
