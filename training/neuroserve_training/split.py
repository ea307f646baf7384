"""Divide cases into training, validation and test, keeping each patient on one side."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from neuroserve_training.errors import DataError
from neuroserve_training.index import Case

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


def split(cases: list[Case]) -> Split:
    """Use the folds that the index gives, and deal out the rest evenly within each class.

    A set without patients only trains if the sets with patients cover its classes.
    """
    covered = {case.label for case in cases if case.patient}
    uncovered = {case.data_set for case in cases if case.label not in covered}
    folds: dict[str, int] = {}
    for case in cases:
        if case.fold is not None and folds.setdefault(_unit(case), case.fold) != case.fold:
            raise DataError(f"Patient {case.patient} is in two folds. Give each patient one fold.")
    undealt: dict[tuple[str, str], set[str]] = defaultdict(set)
    for case in cases:
        if _unit(case) not in folds and (case.patient or case.data_set in uncovered):
            undealt[case.data_set, case.label].add(_unit(case))
    for _, units in sorted(undealt.items()):
        shuffled = sorted(units, key=lambda unit: hashlib.sha256(unit.encode()).digest())
        for position, unit in enumerate(shuffled):
            folds.setdefault(unit, (FOLDS - 1 - position) % FOLDS)
    parts = Split([], [], [])
    held_out = {TEST_FOLD: parts.test, VALIDATION_FOLD: parts.validation}
    for case in cases:
        held_out.get(folds.get(_unit(case), -1), parts.training).append(case)
    return parts


def _unit(case: Case) -> str:
    return case.patient or "/".join(case.first_image.parts[-3:])
