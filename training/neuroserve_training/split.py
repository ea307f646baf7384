"""Divide cases into training, validation and test, keeping each patient on one side."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from scipy.cluster.hierarchy import DisjointSet

from neuroserve_server.classify.cells import plain
from neuroserve_server.models.labels import NO_TUMOR, UNCERTAIN
from neuroserve_server.models.manifest import DataSet
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError

FOLDS = 5
TEST_FOLD = 0
VALIDATION_FOLD = 1


@dataclass(frozen=True)
class Split:
    training: list[Case]
    validation: list[Case]
    test: list[Case]


def split_unit(cases: list[Case]) -> Literal["patient", "image"]:
    """What a score on these cases must say about itself."""
    return "patient" if all(case.patient for case in cases) else "image"


def split(cases: list[Case], copies: Iterable[tuple[int, int]] = ()) -> Split:
    """Use the folds that the index gives, and deal out the rest evenly within each class.

    A class that was given test or validation cases gets no more of them.
    A set without patients only trains if the sets with patients cover its classes.
    `copies` are pairs of cases that show the same image, and are dealt as one.
    """
    covered = {case.label for case in cases if case.patient}
    uncovered = {case.data_set for case in cases if case.label not in covered}
    folds: dict[str, int] = {}
    for case in cases:
        if case.fold is not None and folds.setdefault(_unit(case), case.fold) != case.fold:
            raise DataError(f"Patient {case.patient} is in two folds. Give each patient one fold.")
    free = [c for c in cases if _unit(c) not in folds and (c.patient or c.data_set in uncovered)]
    joined = DisjointSet(map(_unit, free))
    for pair in copies:
        if all(_unit(cases[number]) in joined for number in pair):
            joined.merge(*(_unit(cases[number]) for number in pair))
    leaders = {
        unit: first for group in joined.subsets() for first in [min(group)] for unit in group
    }
    undealt: dict[tuple[str, str], set[str]] = defaultdict(set)
    for case in free:
        undealt[case.data_set, case.label].add(leaders[_unit(case)])
    given = {(c.data_set, c.label, c.fold) for c in cases if c.fold in (TEST_FOLD, VALIDATION_FOLD)}
    for group, units in sorted(undealt.items()):
        open_folds = [fold for fold in reversed(range(FOLDS)) if (*group, fold) not in given]
        shuffled = sorted(units, key=lambda unit: hashlib.sha256(unit.encode()).digest())
        for position, unit in enumerate(shuffled):
            folds.setdefault(unit, open_folds[position % len(open_folds)])
    folds |= {unit: folds[leader] for unit, leader in leaders.items()}
    parts = Split([], [], [])
    held_out = {TEST_FOLD: parts.test, VALIDATION_FOLD: parts.validation}
    for case in cases:
        held_out.get(folds.get(_unit(case), -1), parts.training).append(case)
    return parts


def _unit(case: Case) -> str:
    """A spreadsheet may have turned 12 into 12.0 in one index and not in another."""
    patient = plain(case.patient or "").removesuffix(".0")
    return patient or "/".join(case.first_image.parts[-3:])


def class_labels(parts: Split) -> list[str]:
    """In the order of a model's outputs. Each must have cases to train and to validate on."""
    cases = [*parts.training, *parts.validation, *parts.test]
    labels = sorted({case.label for case in cases}, key=lambda label: (label == NO_TUMOR, label))
    if len(labels) < 2:
        raise DataError(f"Every case is {labels[0]}. Training needs at least two classes.")
    if UNCERTAIN in labels:
        raise DataError(f"{UNCERTAIN} is the model's word for abstaining. Rename that class.")
    dealt = set(labels) - {case.label for case in cases if case.fold is not None}
    needs = {"train": (labels, parts.training), "validate": (labels, parts.validation)}
    for name, (needed, part) in (needs | {"test": (dealt, parts.test)}).items():
        if missing := set(needed) - {case.label for case in part}:
            names = {case.own_label or case.label for case in cases if case.label in missing}
            raise DataError(
                f"Too small to split: no case of {', '.join(sorted(names))} is left to {name} "
                "on. A class needs five patients, or cases in fold 1 and in a later fold. "
                "Near-identical images count as one patient."
            )
    return labels


def described(cases: list[Case]) -> list[DataSet]:
    patients: dict[str, list[str | None]] = {}
    for case in cases:
        patients.setdefault(case.data_set, []).append(case.patient)
    return [
        DataSet(name=name, cases=len(ids), patients=len(set(ids)) if all(ids) else None)
        for name, ids in patients.items()
    ]
