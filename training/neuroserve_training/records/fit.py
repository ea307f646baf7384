"""From a labeled table to a bundle."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroserve_server.classify.cells import plain
from neuroserve_server.models.labels import UNCERTAIN
from neuroserve_server.models.manifest import (
    CLASSIFIER_FILE,
    LATEST_FORMAT_VERSION,
    DataSet,
    RecordsManifest,
    Score,
)
from neuroserve_training import bundle
from neuroserve_training.errors import DataError
from neuroserve_training.progress import CONSOLE, track
from neuroserve_training.records import pipeline, scores
from neuroserve_training.records.leaks import check_for_leaks
from neuroserve_training.records.table import (
    LEAST_ROWS,
    Reading,
    Records,
    find_column,
    read_records,
    with_rows,
)


@dataclass(frozen=True)
class Recipe:
    reading: Reading
    trust: tuple[str, ...] = ()  # columns that may give the label away
    risk_label: str | None = None
    recurrent: bool = False
    folds: int = 10


def fit(path: Path, recipe: Recipe, out: Path) -> list[Score]:
    """Returns its scores, from folds that each clean, select, tune and train by themselves."""
    bundle.check_replaceable(out)
    records = read_records(path, recipe.reading)
    table, labels = records.table, _labels(records)
    for note in table.warnings:
        CONSOLE.print(note)
    check_for_leaks(records, {table.names[find_column(table, name)] for name in recipe.trust})
    truth = np.array([labels.index(label) for label in records.labels])
    risk = _risk_class(labels, recipe.risk_label, int(np.bincount(truth).argmin()))
    CONSOLE.print(
        f"{len(truth)} of {len(table.rows)} rows have a label. The risk is that of {labels[risk]}. "
        f"Folds keep {records.patient_column or 'equal rows'} together."
    )
    chances = np.zeros((len(truth), len(labels)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class under 10
        count = min(recipe.folds, len(set(records.patients.tolist())))
        folds = [fold for fold in pipeline.folds(records, count) if len(fold[1])]
        for seen, unseen in track("Cross-validating", folds, folds):
            model = pipeline.learn(with_rows(records, seen), recipe.recurrent)
            present = np.unique(truth[seen])
            chances[np.ix_(unseen, present)] = model.probabilities(with_rows(records, unseen))
        model = pipeline.learn(records, recipe.recurrent)
    files = {CLASSIFIER_FILE: model.network.export(model.inputs(records))}
    patients = len(set(records.patients.tolist())) if records.patient_column else None
    manifest = RecordsManifest(
        format_version=LATEST_FORMAT_VERSION,
        name=out.resolve().name,
        labels=labels,
        sha256=bundle.sums(files),
        holds_embeddings=False,
        training_data=[DataSet(name=path.name, cases=len(truth), patients=patients)],
        quality=scores.summarize(f"nested {count}-fold", records, chances, truth, risk),
        features=model.features,
        risk_label=labels[risk],
        label_column=records.label_column,
        patient_column=records.patient_column,
        unnamed_columns=len(table.names) if recipe.reading.header is False else None,
        missing=list(recipe.reading.missing),
        table_sha256=records.digest(model.features),
    )
    names = ", ".join(feature.name for feature in model.features)
    CONSOLE.print(f"Kept {len(model.features)} of {len(records.columns)} columns: {names}.")
    bundle.write_bundle(out.resolve(), files, manifest)
    return manifest.quality


def _labels(records: Records) -> list[str]:
    labels: list[str] = sorted(set(records.labels))
    if len(labels) < 2:
        raise DataError(f"Every row is {labels[0]}. Training needs at least two classes.")
    if UNCERTAIN in labels:
        raise DataError(f"{UNCERTAIN} is the model's word for abstaining. Rename that class.")
    if len(labels) > max(2, len(records.labels) / LEAST_ROWS):
        raise DataError(f"{records.label_column} has {len(labels)} values, so it holds no classes.")
    for label in labels:
        if (count := len(set(records.patients[records.labels == label].tolist()))) < LEAST_ROWS:
            raise DataError(
                f"The class {label} is too small to split: it has {count} of the {LEAST_ROWS} "
                "patients that a class needs. Add rows, or join it to another class."
            )
    return labels


def _risk_class(labels: list[str], named: str | None, rarest: int) -> int:
    spelled = [plain(label) for label in labels]
    if named and plain(named) not in spelled:
        raise DataError(f"No row is {named}. The classes are: {', '.join(labels)}.")
    return spelled.index(plain(named)) if named else rarest
