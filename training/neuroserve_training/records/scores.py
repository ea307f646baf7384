"""The measures of a model of records."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from neuroserve import Client
from neuroserve_server.classify.cells import plain
from neuroserve_server.classify.records import MOST_RECORDS
from neuroserve_server.models.manifest import RecordsManifest, Score
from neuroserve_training.errors import DataError
from neuroserve_training.evaluation import statistics
from neuroserve_training.records.table import Reading, Records, read_records


def score_table(
    path: Path, label: str | None, manifest: RecordsManifest, client: Client
) -> list[Score]:
    """Through the RPCs, on a table that the model has not seen."""
    header = not manifest.unnamed_columns
    reading = Reading(label or manifest.label_column, header=header, missing=(*manifest.missing,))
    records = read_records(path, reading)
    if records.digest(manifest.features) == manifest.table_sha256:
        raise DataError(
            f"The model was trained on the rows of {path}, so a score from them would mislead. "
            "`neuroserve models` shows its cross-validated scores."
        )
    known = {plain(name): name for name in manifest.labels}
    if strange := {name for name in records.labels if plain(name) not in known}:
        raise DataError(
            f"The model has no label {min(strange)}. It has: {', '.join(manifest.labels)}."
        )
    wanted = {plain(feature.name) for feature in manifest.features}
    columns = {name: one.texts for name, one in records.columns.items() if plain(name) in wanted}
    rows = [{name: columns[name][row] for name in columns} for row in range(len(records.rows))]
    chances = []
    for start in range(0, len(rows), MOST_RECORDS):
        answer = client.classify(rows[start : start + MOST_RECORDS], model=manifest.name)
        chances += [[one.probabilities[name] for name in manifest.labels] for one in answer.records]
    truth = np.array([manifest.labels.index(known[plain(name)]) for name in records.labels])
    risk = manifest.labels.index(manifest.risk_label)
    return summarize(path.name, records, np.array(chances), truth, risk)


def summarize(
    title: str, records: Records, chances: NDArray[Any], truth: NDArray[np.intp], risk: int
) -> list[Score]:
    """Precision, recall, F1 and the area under the ROC curve are those of the risk class."""
    right = chances.argmax(1) == truth
    at_risk = np.column_stack([truth == risk, chances.argmax(1) == risk, chances[:, risk]])
    measures: dict[str, tuple[NDArray[Any], statistics.Statistic]] = {
        "accuracy": (right, np.mean),
        "false classification ratio": (~right, np.mean),
        "precision": (at_risk, lambda rows: _hits(rows) / max(1, rows[:, 1].sum())),
        "recall": (at_risk, lambda rows: _hits(rows) / max(1, rows[:, 0].sum())),
        "F1": (at_risk, lambda rows: 2 * _hits(rows) / max(1, rows[:, :2].sum())),
        "ROC area": (at_risk, _roc_area),
        "calibration error": (
            np.column_stack([chances.max(1), right]),
            statistics.calibration_error,
        ),
    }
    scores = []
    for name, (values, statistic) in measures.items():
        figures = statistics.estimate(list(values), records.patients.tolist(), statistic)
        value, low, high = (round(float(figure), 4) for figure in figures)
        scores.append(
            Score(name=f"{title}: {name}", value=value, low=low, high=high, split_by="patient")
        )
    return scores


def _hits(rows: NDArray[np.float64]) -> float:
    return float((rows[:, 0] * rows[:, 1]).sum())


def _roc_area(rows: NDArray[np.float64]) -> float:
    ill = rows[:, 0].sum()
    above = rankdata(rows[:, 2]) @ rows[:, 0] - ill * (ill + 1) / 2
    return float(above / (ill * (len(rows) - ill))) if 0 < ill < len(rows) else 0.5
