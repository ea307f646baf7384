"""A batch's answers as one CSV."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from neuroserve.cli.records import Record
from neuroserve.cli.tables import drivers_text

_FIRST = ("input", "label", "error")
_PLAIN = (
    *("place", "patient", "risk", "risk_label", "uncertain_reason", "grade"),
    *("high_grade_probability", "side", "mask", "overlay", "report"),
)
_LAST = ("warnings", "model", "model_version")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def is_results_table(path: Path) -> bool:
    """Or an empty file. A spreadsheet may have saved it again, with another separator."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(40).replace('"', "").replace(";", ",").replace("\t", ",")
    return not start or start.startswith(",".join(_FIRST))


def write_results(path: Path, records: list[Record]) -> None:
    rows = [row for record in records for row in _rows(record)]
    middle = dict.fromkeys(name for row in rows for name in row if name not in (*_FIRST, *_LAST))
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    # The byte-order mark tells Excel the encoding.
    with partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names := [*_FIRST, *middle, *_LAST]))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    partial.replace(path)


def _rows(record: Record) -> Iterator[Record]:
    for part in record.get("records") or [{}]:
        one = record | part
        row = {name: one[name] for name in (*_FIRST, *_PLAIN, *_LAST) if name in one}
        row |= {f"probability_{name}": p for name, p in one.get("probabilities", {}).items()}
        for key, unit in (("volumes_ml", "ml"), ("voxels", "voxels")):
            row |= {f"{region}_{unit}": size for region, size in one.get(key, {}).items()}
        if "lesions" in one:
            row["lesions"] = len(one["lesions"])
            for unit in ("mm", "pixels") if one["lesions"] else ():
                diameters = one["lesions"][0][f"diameters_{unit}"] or {}
                row |= {f"{name}_{unit}": length for name, length in diameters.items()}
        row |= {f"dicom_{kind}": path for kind, path in one.get("dicom", {}).items()}
        if part:
            row |= {"drivers": drivers_text(part["drivers"]), "gaps": ", ".join(part["gaps"])}
        warnings = [*record.get("warnings", ()), *part.get("warnings", ())]
        yield row | {"warnings": " ".join(warnings)}


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, float):
        return round(value, 6)
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
