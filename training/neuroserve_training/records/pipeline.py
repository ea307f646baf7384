"""From rows to a calibrated network: every step that learns from them, so a fold can rerun all."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.model_selection import StratifiedGroupKFold

from neuroserve_server.classify.cells import encode
from neuroserve_server.models.manifest import Feature
from neuroserve_training import selection
from neuroserve_training.errors import DataError
from neuroserve_training.records.network import Calibrated, train
from neuroserve_training.records.table import Records, describe

_INNER_FOLDS = 5
_CANDIDATES = 200  # only the most influential features are clustered
_SIZES = (4, 12, 40)
_DECAYS = (3.0, 10.0)

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Model:
    features: list[Feature]
    network: Calibrated

    def inputs(self, records: Records) -> NDArray[np.float32]:
        encoded = [encode(feature, records.columns[feature.name]) for feature in self.features]
        return np.nan_to_num(np.hstack(encoded))

    def probabilities(self, records: Records) -> NDArray[np.float32]:
        return np.asarray(self.network(torch.tensor(self.inputs(records))).numpy())


def folds(records: Records, count: int) -> list[tuple[Indices, Indices]]:
    """Training and test rows, by patient and evenly within each class."""
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=0)
    return list(splitter.split(records.rows, records.labels, records.patients))


def learn(records: Records, recurrent: bool) -> Model:
    """Inner folds choose how many features to keep, the weight decay, and the temperature."""
    labels = np.unique(records.labels, return_inverse=True)[1]
    features = list(filter(None, (describe(*column) for column in records.columns.items())))
    if not features:
        raise DataError("No column can be learned from: all are constant, empty or free text.")
    encoded = [encode(feature, records.columns[feature.name]) for feature in features]
    ranges = _ranges(features, encoded)
    inner = folds(records, _INNER_FOLDS)
    orders = [_ranking(encoded, ranges, labels, rows) for rows, _ in inner]
    sizes = sorted({min(size, len(features)) for size in _SIZES})
    settings = list(product(sizes, _DECAYS))
    used = np.unique([order[: sizes[-1]] for order in orders])
    owners = np.repeat(used, [encoded[n].shape[1] for n in used])
    inputs = np.nan_to_num(np.hstack([encoded[n] for n in used]))
    learns = np.array([np.isin(range(len(labels)), rows) for rows, _ in inner])
    trials = train(
        inputs,
        labels,
        np.array([np.isin(owners, order[:size]) for size, _ in settings for order in orders]),
        np.tile(learns, (len(settings), 1)),
        [decay for _, decay in settings for _ in inner],
        recurrent,
    )
    logits = trials(torch.tensor(inputs)).numpy().reshape(len(settings), *learns.shape, -1)
    held_out = (logits * ~learns[..., None]).sum(1)
    losses = [_calibrate(one, labels) for one in held_out]
    best = min(range(len(settings)), key=losses.__getitem__)
    size, decay = settings[best]
    kept = _ranking(encoded, ranges, labels, np.arange(len(labels)))[:size]
    inputs = np.nan_to_num(np.hstack([encoded[n] for n in kept]))
    sees, everyone = np.ones((1, inputs.shape[1]), bool), np.ones((1, len(labels)), bool)
    network = train(inputs, labels, sees, everyone, [decay], recurrent)
    return Model([features[n] for n in kept], Calibrated(network, losses[best][1]))


def _ranges(features: list[Feature], encoded: list[NDArray[np.float32]]) -> Indices:
    ranges = selection.value_ranges(np.stack([values[:, 0] for values in encoded], 1))
    for number, (feature, values) in enumerate(zip(features, encoded, strict=True)):
        if feature.kind != "number":
            own = values.argmax(1) if feature.kind == "category" else values[:, 0] > 0
            ranges[:, number] = np.where(np.isnan(values[:, 0]), 0, 1 + own)
    return ranges


def _ranking(
    encoded: list[NDArray[np.float32]], ranges: Indices, labels: Indices, rows: Indices
) -> Indices:
    strength = selection.influence(ranges[rows], labels[rows])
    strong = np.argsort(-strength, kind="stable")[:_CANDIDATES]
    values = np.nan_to_num(np.stack([encoded[n][rows, 0] for n in strong], 1))
    groups = selection.fuzzy_groups(values, min(_SIZES[1], len(strong)))
    return np.asarray(strong[selection.strongest_first(strength[strong], groups)])


def _calibrate(logits: NDArray[np.float32], labels: Indices) -> tuple[float, float]:
    """The least loss, and the temperature that gives it.

    As in Platt's scaling, no target is quite certain, so a lucky few rows cannot make it zero.
    """
    counts = np.bincount(labels)[labels, None]
    targets = (counts * np.eye(logits.shape[1])[labels] + 1) / (counts + logits.shape[1])

    def loss(temperature: float) -> float:
        return -float((log_softmax(logits / temperature, 1) * targets).sum(1).mean())

    best = minimize_scalar(loss, bounds=(0.3, 10), method="bounded")
    return float(best.fun), float(best.x)
