"""Fit the SVM that picks the tumor among the regions of fcm and kmeans."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import LinearSVC

from neuroserve_server.imaging.grid import HEAD_PIXELS, resize
from neuroserve_server.imaging.regions import BRAIN, CORE, WHOLE
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.models.manifest import REGIONS_FILE
from neuroserve_server.models.sessions import SliceNetwork
from neuroserve_server.segment.fcm import fuzzy_c_means_of_voxels
from neuroserve_server.segment.morphology import smoothed
from neuroserve_server.segment.outline import LIKELY
from neuroserve_server.segment.region_svm import CLUSTERS, REVEALING, regions_of
from neuroserve_training import classical
from neuroserve_training.example import Example
from neuroserve_training.progress import track

_MOST_PICTURES = 200
_MOST_VOLUMES = 50
_SLICES_OF_VOLUME = 12
_DRAWS = 20_000
_TUMOR_SHARE = 0.15  # of the draws; more makes it mark more

_Item = TypeVar("_Item")
Images = dict[Sequence | None, NDArray[np.uint8]]
# Of each region: its features, whether most of it is tumor, and its share of the case's area
Sample = tuple[classical.Rows, NDArray[np.bool_], NDArray[np.float64]]


def fit_regions(examples: list[Example], model: bytes) -> dict[str, bytes]:
    """From patients that the network `model` did not see. Nothing if none has a tumor mask."""
    usable = [e for e in examples if e.label == NO_TUMOR or {WHOLE, CORE} & e.masks.keys()]
    if all(example.label == NO_TUMOR for example in usable):
        return {}
    network = SliceNetwork(model)
    chosen = [
        *_spread([example for example in usable if example.is_slice], _MOST_PICTURES),
        *_spread([example for example in usable if not example.is_slice], _MOST_VOLUMES),
    ]
    samples = [s for e in track("Finding regions", chosen, chosen) for s in _samples(e, network)]
    if len({bool(kind) for _, kinds, _ in samples for kind in np.unique(kinds)}) < 2:
        return {}
    features, is_tumor, weights = map(np.concatenate, zip(*samples, strict=True))
    # Each case counts the same, and each region by its area, as they do in the mean Dice.
    for kind, share in ((is_tumor, _TUMOR_SHARE), (~is_tumor, 1 - _TUMOR_SHARE)):
        weights[kind] *= share / weights[kind].sum()
    drawn = np.random.default_rng(0).choice(len(weights), _DRAWS, p=weights)
    svm = CalibratedClassifierCV(LinearSVC(), cv=classical.CALIBRATION_FOLDS, ensemble=False)
    svm.fit(features[drawn], is_tumor[drawn].astype(int))
    return {REGIONS_FILE: classical.export("regions", svm, features[drawn]).onnx}


def _spread(items: list[_Item], most: int) -> list[_Item]:
    return items[:: 1 + len(items) // (most + 1)]


def _samples(example: Example, network: SliceNetwork) -> Iterator[Sample]:
    """The whole tumor on all sequences, and its mass on the one that shows it."""
    if example.label == NO_TUMOR:
        tasks = [(example.images, WHOLE)]
    else:
        tasks = [(example.images, WHOLE)] if WHOLE in example.masks else []
        name = Sequence.T1C if Sequence.T1C in example.images else next(iter(example.images))
        tasks += [({name: example.images[name]}, CORE)] if CORE in example.masks else []
    for images, channel in tasks:
        slices = {name: _slices(image, example) for name, image in images.items()}
        truth = example.masks.get(channel, np.zeros(example.shape, bool))
        yield from _sample(slices, channel, _slices(truth * np.uint8(255), example), network)


def _slices(volume: NDArray[np.uint8], example: Example) -> NDArray[np.uint8]:
    slices = np.moveaxis(volume, example.planes[0], 0)
    slices = slices[np.unique(np.linspace(0, len(slices), _SLICES_OF_VOLUME, False).astype(int))]
    scale = min(1, HEAD_PIXELS / max(slices.shape[1:]))
    return resize(slices, (len(slices), *(max(1, round(n * scale)) for n in slices.shape[1:])))


def _sample(
    slices: Images, channel: int, truth: NDArray[np.uint8], network: SliceNetwork
) -> Iterable[Sample]:
    image = next(slices[name] for name in (*REVEALING, None) if name in slices)
    inputs = [slices.get(name, 0 * image) for name in Sequence] if len(slices) > 1 else [image]
    masks = np.stack([network.read(one, masks_only=True).masks for one in np.stack(inputs, 1)], 1)
    scores = np.maximum(masks[channel], masks[CORE])
    brain = np.maximum(masks[BRAIN], scores) >= LIKELY
    if not brain.any():
        return
    image, clusters = smoothed(image), np.zeros(brain.shape, np.uint8)
    memberships = fuzzy_c_means_of_voxels(image[brain][None], CLUSTERS).memberships
    clusters[brain] = memberships.argmax(0) + 1
    for index in np.flatnonzero(brain.any((1, 2))):
        regions = regions_of(clusters[index], image[index], scores[index])
        numbers = regions.numbers.ravel()
        areas, tumor = np.bincount(numbers)[1:], np.bincount(numbers, truth[index].ravel())[1:]
        yield regions.features, tumor >= LIKELY * areas, areas / np.count_nonzero(brain)
