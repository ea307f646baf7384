"""The class and risk of patient records, and the values that drove them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.cells import MOST_DEVIATIONS, Cells, encode, plain, read_cells
from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.findings import RESEARCH_USE
from neuroserve_server.formats.nifti_start import is_nifti
from neuroserve_server.formats.pictures import is_picture
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.tables.columns import read_columns
from neuroserve_server.formats.tables.delimited import Delimited
from neuroserve_server.formats.tables.table import Table, read_table, tidy
from neuroserve_server.limits import claim_memory
from neuroserve_server.models.bundle import RecordsBundle
from neuroserve_server.models.labels import UNCERTAIN
from neuroserve_server.models.manifest import Feature, RecordsManifest
from neuroserve_server.trace import Stage, Trace

Record = Mapping[str, str]

RECORD_FORMATS = ("CSV", "xlsx", "records")
MOST_RECORDS = 10_000
_MOST_CELLS = 2_000_000
_BYTES_PER_FILE_BYTE, _MOST_BYTES_PER_CELL = 100, 150  # at the peak; a file may be compressed
_DRIVERS = 5
_LONGEST_QUOTE = 60
_PACKED = (b"PK\x03\x04", b"\x1f\x8b")  # xlsx and gzip
_SEPARATOR = re.compile(rb"[,;\t|]")


@dataclass(frozen=True)
class Assessment:
    place: str
    patient: str
    label: str
    probabilities: dict[str, float]
    risk: float
    risk_label: str
    drivers: list[dict[str, Any]]  # column, value and log_odds
    gaps: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Assessments:
    bundle: RecordsBundle
    records: list[Assessment]
    warnings: list[str]

    @property
    def scope(self) -> str:
        labels = ", ".join(self.bundle.manifest.labels)
        return (
            f"It only chooses among: {labels}. Its risks hold for patients like those in "
            f"{self.bundle.manifest.training_data[0].name}. {RESEARCH_USE}"
        )


def is_table(inputs: list[Input]) -> bool:
    if len(inputs) != 1 or inputs[0].array or inputs[0].is_dicom:
        return False
    content = inputs[0].content
    if content.startswith(_PACKED):
        is_workbook = b"xl/" in content[-(2**16) :]  # a zip file lists its members at its end
        return is_workbook if content.startswith(b"PK") else not is_nifti(content)
    top = content[:1000]
    return b"\0" not in top and not is_picture(top) and bool(_SEPARATOR.search(top))


def assess(
    inputs: list[Input], records: list[Record], bundle: RecordsBundle, trace: Trace
) -> Assessments:
    manifest = bundle.manifest
    trace.begin(Stage.DECODE)
    table, places = _read(inputs, records, manifest)
    trace.begin(Stage.PREPROCESS)
    columns = read_columns(table, manifest.missing)
    found = {name: _find(table, name) for name in _wanted(manifest)}
    cells = {name: read_cells(columns[at]) for name, at in found.items() if at is not None}
    absent = [feature.name for feature in manifest.features if feature.name not in cells]
    if len(absent) == len(manifest.features):
        raise InputError(
            f"It is not an image, and has none of the columns that {manifest.name} reads: "
            f"{', '.join(absent)}. Name them so, or choose another model."
        )
    blank, unknown = np.full(len(places), "", object), np.full(len(places), np.nan)
    nothing = Cells(blank, blank, unknown, unknown)
    given = [cells.get(feature.name, nothing) for feature in manifest.features]
    trace.begin(Stage.INFER)
    patients = cells.get(manifest.patient_column or "", nothing).texts
    answers = _assess(given, places, patients.tolist(), bundle, trace)
    notes = [f"The column {name} is missing, and counts as a gap." for name in absent]
    return Assessments(bundle, answers, [*table.warnings, *notes])


def _wanted(manifest: RecordsManifest) -> list[str]:
    names = [feature.name for feature in manifest.features]
    return [*names, *filter(None, [manifest.patient_column])]


def _read(
    inputs: list[Input], records: list[Record], manifest: RecordsManifest
) -> tuple[Table, list[str]]:
    if records and not inputs:
        _check_count(len(records))
        return _table_of(records, manifest), [f"record {n + 1}" for n in range(len(records))]
    if records or len(inputs) != 1 or (b"\0" in inputs[0].content[:200] and not is_table(inputs)):
        raise InputError(
            f"The model {manifest.name} reads patient records. Send either records or one table."
        )
    content = inputs[0].content
    claim_memory(min(_BYTES_PER_FILE_BYTE * len(content), _MOST_BYTES_PER_CELL * _MOST_CELLS))
    table = read_table(content, header=not manifest.unnamed_columns, max_cells=_MOST_CELLS)
    if width := manifest.unnamed_columns:
        lacks_label = manifest.label_column == f"column {width}" and len(table.names) == width - 1
        if len(table.names) != width and not lacks_label:
            raise InputError(f"This model knows its {width} columns by their order. Send them all.")
    _check_count(len(table.rows))
    return table, [table.place(row) for row in range(len(table.rows))]


def _check_count(records: int) -> None:
    if records > MOST_RECORDS:
        raise TooLargeError(f"A call takes at most {MOST_RECORDS:,} records. Send them in parts.")


def _table_of(records: list[Record], manifest: RecordsManifest) -> Table:
    """Of the model's columns alone."""
    wanted = {plain(name) for name in _wanted(manifest)}
    keys = {key: plain(tidy(key)) for key in set().union(*records)}
    names = sorted(wanted.intersection(keys.values())) or [""]
    rows = []
    for number, record in enumerate(records, 1):
        pairs = [(keys[key], cell) for key, cell in record.items() if keys[key] in wanted]
        if len(cells := dict(pairs)) < len(pairs):
            raise InputError(f"Record {number} names a column twice, in two spellings. Keep one.")
        rows.append([cells.get(name, "") for name in names])
    source = Delimited(rows, ",", [], list(range(len(rows) + 1)), "")
    return Table(source, tuple(names), tuple(range(len(rows))))


def _find(table: Table, name: str) -> int | None:
    found = [at for at, own in enumerate(table.names) if own == name]
    found = found or [at for at, own in enumerate(table.names) if plain(own) == plain(name)]
    if len(found) > 1:
        raise InputError(f"Columns {found[0] + 1} and {found[1] + 1} are both {name}. Keep one.")
    return found[0] if found else None


def _assess(
    given: list[Cells], places: list[str], patients: list[str], bundle: RecordsBundle, trace: Trace
) -> list[Assessment]:
    manifest, features = bundle.manifest, bundle.manifest.features
    encoded = [encode(feature, cells) for feature, cells in zip(features, given, strict=True)]
    probabilities, effects = _explain(encoded, bundle, trace)
    gaps = np.stack([np.isnan(values[:, 0]) for values in encoded], 1)
    warnings: list[list[str]] = [[] for _ in places]
    for feature, cells, values in zip(features, given, encoded, strict=True):
        for row in np.flatnonzero(cells.known & ~(abs(values[:, 0]) < MOST_DEVIATIONS)).tolist():
            is_unusable = bool(np.isnan(values[row, 0]))
            warnings[row].append(_doubt(feature, cells.texts[row][:_LONGEST_QUOTE], is_unusable))
    strongest = np.argsort(-abs(effects), 1, "stable")[:, :_DRIVERS].tolist()
    answers = []
    rows = zip(probabilities.tolist(), effects.tolist(), gaps.tolist(), strict=True)
    for row, (shares, effect, is_gap) in enumerate(rows):
        chances = dict(zip(manifest.labels, shares, strict=True))
        drivers = [
            {"column": features[n].name, "value": given[n].texts[row], "log_odds": effect[n]}
            for n in strongest[row]
            if not is_gap[n]
        ]
        answers.append(
            Assessment(
                place=places[row],
                patient=patients[row],
                label=UNCERTAIN if all(is_gap) else max(chances, key=chances.__getitem__),
                probabilities=chances,
                risk=chances[manifest.risk_label],
                risk_label=manifest.risk_label,
                drivers=drivers,
                gaps=[one.name for one, lacks in zip(features, is_gap, strict=True) if lacks],
                warnings=warnings[row],
            )
        )
    return answers


def _explain(
    encoded: list[NDArray[np.float32]], bundle: RecordsBundle, trace: Trace
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Probabilities, and by how much each feature raises the log odds of the likeliest label."""
    inputs = np.nan_to_num(np.hstack(encoded))
    probabilities = bundle.classifier.last_output(inputs)
    is_chosen = np.arange(probabilities.shape[1]) == probabilities.argmax(1, keepdims=True)

    def log_odds(shares: NDArray[np.float32]) -> NDArray[np.float64]:
        parts = [(shares * side).sum(1, np.float64) + 1e-30 for side in (is_chosen, ~is_chosen)]
        return np.asarray(np.log(parts[0] / parts[1]))

    without = []
    for start, stop in pairwise(np.cumsum([0, *(values.shape[1] for values in encoded)])):
        trace.check()
        hidden = inputs.copy()
        hidden[:, start:stop] = 0
        without.append(log_odds(bundle.classifier.last_output(hidden)))
    return probabilities, (log_odds(probabilities) - np.array(without)).T


def _doubt(feature: Feature, text: str, is_unusable: bool) -> str:
    if not is_unusable:
        return f'{feature.name}: "{text}" is far from the values in training. Check its unit.'
    causes = {
        "number": "no number",
        "flag": "neither yes nor no",
        "category": "an unknown category",
    }
    return f'{feature.name}: "{text}" is {causes[feature.kind]}, and counts as a gap.'
