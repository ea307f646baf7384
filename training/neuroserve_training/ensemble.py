"""From a trained network to all the models of a bundle."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.ensemble import stack_features
from neuroserve_server.classify.grade import grade_features
from neuroserve_server.imaging.regions import CORE, ENHANCING
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.models.manifest import (
    CNN_MEMBER,
    GRADE_FILE,
    NEIGHBORS_FILE,
    NETWORK_FILE,
    STACK_FILE,
    Thresholds,
)
from neuroserve_server.models.sessions import Reading, SliceNetwork
from neuroserve_training import classical
from neuroserve_training.cnn.export import check_int8, export_int8
from neuroserve_training.cnn.network import Network
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.progress import CONSOLE, track
from neuroserve_training.slices import Slice, draw_slices, own_slices

_CALIBRATION_SLICES = 200
_MOST_MISSED = 0.01  # of validation slices with a tumor, called no_tumor
_MOST_UNFAMILIAR = 0.002  # of validation slices, too far from those in training
_MOST_DISOWNED = 0.02  # of validation slices with a tumor, taken for no brain


@dataclass(frozen=True)
class Members:
    """The network, the SVM and the kNN, with their answers on validation slices."""

    files: dict[str, bytes]
    names: list[str]
    slices: list[Slice]
    truth: NDArray[np.intp]
    votes: list[NDArray[np.float32]]
    neighbor_distance: NDArray[np.float32]
    brain_mri: NDArray[np.float64]


def fit_members(
    network: Network,
    training: list[Example],
    validation: list[Example],
    labels: list[str],
    slices: int,
    seed: int,
    borrowed: bool,
) -> Members:
    """The SVM and the kNN learn from the int8 network's embeddings, since it is what serves."""
    CONSOLE.print("Quantizing the network")
    draws = min(slices, _CALIBRATION_SLICES) if borrowed else slices
    seen = draw_slices(training, labels, draws, 0.5, seed)
    unseen = draw_slices(validation, labels, draws, 0.15, seed)
    model = export_int8(network, seen[:: max(1, len(seen) // _CALIBRATION_SLICES)])
    served = SliceNetwork(model)
    readings = _read(served, unseen, "Reading validation slices")
    CONSOLE.print(check_int8(network, unseen, readings))
    if borrowed:
        return refit_members(model, training, validation, labels, slices, seed)
    return _fit_on(model, seen, unseen, readings, labels, borrowed=False)


def refit_members(
    model: bytes,
    training: list[Example],
    validation: list[Example],
    labels: list[str],
    slices: int,
    seed: int,
) -> Members:
    """Around a network that began with other classes, on the site's slices as they are."""
    seen, unseen = (own_slices(part, labels, slices, seed) for part in (training, validation))
    readings = _read(SliceNetwork(model), unseen, "Reading validation slices")
    return _fit_on(model, seen, unseen, readings, labels, borrowed=True)


def without_cnn(members: Members) -> Members:
    """For a network whose own vote is still for other classes."""
    return replace(members, names=members.names[1:], votes=members.votes[1:])


def _fit_on(
    model: bytes,
    seen: list[Slice],
    unseen: list[Slice],
    readings: list[Reading],
    labels: list[str],
    borrowed: bool,
) -> Members:
    served = SliceNetwork(model)
    embeddings = np.array([r.embedding for r in _read(served, seen, "Reading training slices")])
    check = np.array([reading.embedding for reading in readings])
    voters = classical.fit_members(embeddings, truth_of(seen, labels), check, borrowed=borrowed)
    neighbors = classical.fit_neighbors(embeddings, check)
    return Members(
        files={NETWORK_FILE: model, NEIGHBORS_FILE: neighbors.onnx}
        | {f"{name}.onnx": voter.onnx for name, voter in voters.items()},
        names=[CNN_MEMBER, *voters],
        slices=unseen,
        truth=truth_of(unseen, labels),
        votes=[np.array([r.label for r in readings]), *(v.answers for v in voters.values())],
        neighbor_distance=neighbors.answers.mean(1),
        brain_mri=np.array([reading.brain_mri for reading in readings]),
    )


def fit_decision(members: Members, labels: list[str]) -> tuple[dict[str, bytes], Thresholds]:
    """The calibrated stack and the abstention, from patients that `members` did not see."""
    stack = classical.fit_stack(stack_features(members.votes), members.truth)
    ill = np.array(labels)[members.truth] != NO_TUMOR
    sure = 0.0
    if NO_TUMOR in labels:
        sure = np.quantile(stack.answers[ill, labels.index(NO_TUMOR)], 1 - _MOST_MISSED)
    thresholds = Thresholds(
        close_vote_margin=0.05,
        no_tumor_probability=float(np.clip(sure, 0.6, 0.65)),
        brain_mri_probability=min(0.9, float(np.quantile(members.brain_mri[ill], _MOST_DISOWNED))),
        neighbor_distance=1.1 * float(np.quantile(members.neighbor_distance, 1 - _MOST_UNFAMILIAR)),
    )
    return {STACK_FILE: stack.onnx}, thresholds


def fit_grade(graded: list[tuple[Example, str | None]]) -> dict[str, bytes]:
    """No model unless volumes of both grades have their enhancing part outlined."""
    features, is_high = [], []
    for example, grade in graded:
        if grade and not example.is_slice and {CORE, ENHANCING} <= example.masks.keys():
            voxel_ml = float(np.prod(example.spacing)) / 1000
            sizes = (example.masks[region].sum() * voxel_ml for region in (CORE, ENHANCING))
            features.append(grade_features(*sizes))
            is_high.append(grade == "high")
    if len(set(is_high)) < 2:
        return {}
    return {GRADE_FILE: classical.fit_grade(np.array(features), np.array(is_high)).onnx}


def _read(network: SliceNetwork, slices: list[Slice], title: str) -> list[Reading]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(track(title, pool.map(network.read, (item.image for item in slices)), slices))


def truth_of(slices: list[Slice], labels: list[str]) -> NDArray[np.intp]:
    truth = np.array([item.label for item in slices], np.intp)
    counts = np.bincount(truth, minlength=len(labels))
    if counts.min() < classical.CALIBRATION_FOLDS:
        raise DataError(
            f"Too few of the drawn slices show {labels[counts.argmin()]}. "
            "Add cases of it, or raise --slices and any --close-ups."
        )
    return truth
