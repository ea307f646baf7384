"""Choose the cases that a bundle may be scored on."""

from dataclasses import replace
from enum import Enum
from pathlib import Path

from neuroserve_server.classify.cells import plain
from neuroserve_server.models.bundle import read_manifest
from neuroserve_server.models.manifest import BaseManifest
from neuroserve_training.case import Case
from neuroserve_training.classes import trained_labels
from neuroserve_training.copies import Fingerprints, matches, read_seen
from neuroserve_training.errors import DataError
from neuroserve_training.progress import CONSOLE


class Part(Enum):
    TEST = "fold 0"
    VALIDATION = "fold 1"
    ALL = "the data"


def held_out(cases: list[Case], part: Part | None, bundle: Path, skip_copies: bool) -> list[Case]:
    """Without a `part`: fold 0 of data that has folds or that the bundle learned from, else all."""
    prints, seen = Fingerprints(cases, skips=skip_copies), read_seen(bundle)
    trained_on = {data_set.name for data_set in read_manifest(bundle).training_data}
    # Only its names tell what a bundle without fingerprints has seen.
    by_name = set() if len(seen) else trained_on & {case.data_set for case in cases}
    if part is Part.ALL and by_name:
        raise DataError(f"The bundle was trained on {min(by_name)}. Score it without --all.")
    if part is None:
        is_known = by_name or 2 * len(dict(matches(prints.of(cases), seen))) > len(cases)
        part = Part.TEST if is_known or any(c.fold is not None for c in cases) else Part.ALL
    if part is Part.VALIDATION:  # every bundle has seen it
        chosen = prints.split(cases).validation
    else:
        chosen = prints.unseen_by(cases if part is Part.ALL else prints.split(cases).test, bundle)
    if not chosen:
        hint = "" if part is Part.ALL else " If the bundle has seen none, --all scores them all."
        raise DataError(f"No case is left in {part.value}.{hint}")
    CONSOLE.print(f"Scoring {part.value}: {len(chosen)} of {len(cases)} cases.")
    return chosen


def with_labels_of(manifest: BaseManifest, cases: list[Case]) -> list[Case]:
    """`Glioma_tumor` is `glioma`. A class that the model lacks stays, and counts as missed.

    If it has none of the classes, only the masks are scored.
    """
    labels = trained_labels(manifest)
    known = {_key(label): label for label in labels} | {label: label for label in labels}
    if bare := [case for case in cases if not (case.label or case.mask)]:
        raise DataError(f"{bare[0].first_image} has neither a label nor a mask to score.")
    named = {case.label: known.get(case.label) or known.get(_key(case.label)) for case in cases}
    if strange := sorted(label for label, own in named.items() if label and not own):
        own_labels = ", ".join(manifest.labels)
        note = f"The model has no class {', '.join(strange[:10])}. It has: {own_labels}."
        if not any(named.values()) and not any(case.mask for case in cases):
            raise DataError(note)
        CONSOLE.print(note)
    if not any(named.values()):
        return [replace(case, label="") for case in cases if case.mask]
    return [replace(case, label=named[case.label] or case.label) for case in cases]


def _key(label: str) -> str:
    return plain(label).removesuffix(" tumor").removesuffix(" tumour")
