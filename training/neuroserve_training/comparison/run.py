"""Train every candidate on folds 1 to 4, and try it on fold 0."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from neuroserve_server.classify.ensemble import vote
from neuroserve_server.classify.features import pixels, texture
from neuroserve_server.imaging.grid import HEAD_PIXELS
from neuroserve_server.imaging.measurements import areas
from neuroserve_server.imaging.regions import CORE, WHOLE
from neuroserve_server.imaging.scan import plane
from neuroserve_server.imaging.study import REFERENCE_ORDER
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.manifest import CNN_MEMBER
from neuroserve_server.models.sessions import Reading, Session
from neuroserve_training import classical
from neuroserve_training.case import Case
from neuroserve_training.classes import trained_labels
from neuroserve_training.cnn.network import LABEL_GAIN
from neuroserve_training.cnn.restore import stored_weights
from neuroserve_training.comparison.candidates import (
    CLASSIFIERS,
    FEATURES,
    Candidate,
    Features,
    softmax_model,
)
from neuroserve_training.errors import ExportError
from neuroserve_training.prepare import prepare
from neuroserve_training.progress import track
from neuroserve_training.pseudo_labels import with_outline
from neuroserve_training.selection import one_of_each_group
from neuroserve_training.start import Start

_TEXTURE_GROUPS = 5
_TIMED = 20


@dataclass(frozen=True)
class Side:
    """One side of the split."""

    cases: list[Case]
    truth: NDArray[np.intp]
    units: NDArray[np.str_]  # each case's patient, or its file
    readings: list[Reading]
    rows: dict[Features, classical.Rows]
    seconds: dict[Features, float]  # to take one slice's features


@dataclass(frozen=True)
class Result:
    candidate: Candidate
    chances: NDArray[Any]  # test case, class
    seconds: float  # of one core, for one slice's features and class
    by_image: float | None = None  # the accuracy if patients are on both sides
    columns: list[int] | None = None
    onnx: bytes | None = None
    why_no_export: str | None = None


def read_side(cases: list[Case], labels: list[str], bundle: Bundle) -> Side:
    images = [_key_slice(case, bundle) for case in track("Reading cases", cases, cases)]
    readings = [bundle.network.read(image) for image in track("Embedding", images, images)]
    rows: dict[Features, classical.Rows] = {
        "pixels": np.array([pixels(image[0]) for image in images]),
        "texture": np.array([texture(image[0]) for image in images]),
        "embedding": np.array([reading.embedding for reading in readings]),
    }
    seconds: dict[Features, float] = {
        "pixels": _timed(lambda image: pixels(image[0]), images),
        "texture": _timed(lambda image: texture(image[0]), images),
        "embedding": _timed(bundle.network.read, images),
    }
    truth = np.array([labels.index(case.label) for case in cases])
    units = np.array([case.patient or str(case.first_image) for case in cases])
    return Side(cases, truth, units, readings, rows, seconds)


def _key_slice(case: Case, bundle: Bundle) -> NDArray[np.uint8]:
    """Of the reference sequence. A volume gives the slice where its tumor is widest."""
    example = prepare(replace(case, mask=None, brain=None), None, HEAD_PIXELS)
    axis, index = example.planes[0], example.shape[example.planes[0]] // 2
    if not example.is_slice:  # by the network's outline, since a mask would give the label away
        masks = with_outline(replace(example, label=""), bundle.network).masks
        if (tumor := masks.get(WHOLE, masks.get(CORE))) is not None:
            index = int(areas(tumor, axis).argmax())
    sequence = min(example.images, key=[*REFERENCE_ORDER, None].index)
    return plane(example.images[sequence], axis, index)[None]


def classical_results(seen: Side, test: Side) -> list[Result]:
    candidates = [Candidate(*pair) for pair in product(FEATURES, CLASSIFIERS)]
    with warnings.catch_warnings(action="ignore"):  # of convergence and of collinear features
        return [_try(one, seen, test) for one in track("Comparing", candidates, candidates)]


def network_results(test: Side, labels: list[str], start: Start) -> Iterator[Result]:
    """The bundle's own votes, among the classes that the data has."""
    bundle, seconds = start.bundle, test.seconds["embedding"]
    among = [trained_labels(bundle.manifest).index(label) for label in labels]
    if CNN_MEMBER in bundle.manifest.members:
        weight, bias = (part.numpy()[among] for part in stored_weights(start.model)["heads.label"])
        head = softmax_model(LABEL_GAIN * weight, bias)
        cnn = classical.export(CNN_MEMBER, head, test.rows["embedding"])
        yield Result(Candidate("embedding", CNN_MEMBER), cnn.answers, seconds, onnx=cnn.onnx)
    votes = np.array([ballot.probabilities[among] for ballot in vote(test.readings, bundle)]) + 1e-9
    seconds += _timed(lambda reading: vote([reading], bundle), test.readings)
    yield Result(Candidate("embedding", "stack"), votes / votes.sum(1, keepdims=True), seconds)


def _try(candidate: Candidate, seen: Side, test: Side) -> Result:
    features = candidate.features
    everyone = np.arange(len(seen.truth))
    model, columns = _fit(candidate, seen, everyone)
    rows = np.ascontiguousarray(test.rows[features][:, columns or slice(None)])
    onnx, why, answer = None, candidate.why_no_export, model.predict_proba
    if not why:
        try:
            onnx = classical.export(candidate.name, model, rows).onnx
            answer = Session(onnx).last_output
        except ExportError as error:
            why = str(error)
    seconds = test.seconds[features] + _timed(lambda row: answer(row[None]), list(rows))
    return Result(candidate, answer(rows), seconds, _by_image(candidate, seen), columns, onnx, why)


def _fit(candidate: Candidate, side: Side, at: NDArray[np.intp]) -> tuple[Any, list[int] | None]:
    rows, truth, columns = side.rows[candidate.features][at], side.truth[at], None
    if candidate.features == "texture":
        columns = one_of_each_group(rows, truth, _TEXTURE_GROUPS)
    return candidate.fit(rows[:, columns or slice(None)], truth, side.units[at]), columns


def _by_image(candidate: Candidate, seen: Side) -> float | None:
    """On a random fifth of the training images. The network has seen those, so it gets none."""
    is_by_patient = len(set(seen.units)) < len(seen.units)
    if candidate.features == "embedding" or not is_by_patient or np.bincount(seen.truth).min() < 10:
        return None
    ours, theirs = train_test_split(
        np.arange(len(seen.truth)), test_size=0.2, stratify=seen.truth, random_state=0
    )
    model, columns = _fit(candidate, seen, ours)
    chances = model.predict_proba(seen.rows[candidate.features][theirs][:, columns or slice(None)])
    return float((chances.argmax(1) == seen.truth[theirs]).mean())


def _timed(work: Callable[[Any], object], items: list[Any]) -> float:
    """The median CPU time, which other programs on the machine hardly change."""
    times = []
    for item in items[:_TIMED]:
        started = time.process_time()
        work(item)
        times.append(time.process_time() - started)
    return float(np.median(times))
