"""Stand-ins for what a site's data lacks: classes from fuzzy clusters, and masks from a network."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.grid import resize
from neuroserve_server.imaging.regions import CORE, WHOLE
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.models.sessions import SliceNetwork
from neuroserve_server.segment.fcm import fuzzy_c_means
from neuroserve_server.segment.outline import LIKELY
from neuroserve_training.example import Example
from neuroserve_training.progress import track

_CLUSTERS_PER_CLASS = 3
_FUZZINESS = 1.3  # at 2, memberships in 128 dimensions all come out alike
_SURE = 0.8
_LEAST_PIXELS = 150  # in an outline's widest slice


def pseudo_labels(
    network: SliceNetwork, labeled: list[Example], unlabeled: list[Example], labels: list[str]
) -> list[str]:
    """A class for each unlabeled example, or an empty string where its clusters disagree."""
    examples = labeled + unlabeled
    rows = np.array([_embedding(network, e) for e in track("Clustering", examples, examples)])
    truth = np.array([labels.index(example.label) for example in labeled])
    return [labels[n] if n >= 0 else "" for n in spread_classes(rows, truth)]


def spread_classes(rows: NDArray[np.float32], truth: NDArray[np.intp]) -> list[int]:
    """`truth` labels the first rows. They give each cluster its mix of classes; -1 is unsure."""
    hot = np.eye(truth.max() + 1)[truth]
    clusters = _CLUSTERS_PER_CLASS * hot.shape[1]
    memberships = fuzzy_c_means(rows, clusters, fuzziness=_FUZZINESS).memberships
    support = memberships[:, : len(truth)] @ (hot / hot.mean(0) / hot.shape[1])
    # A cluster that holds next to no labeled row speaks for no class.
    shares = memberships[:, len(truth) :].T @ (support / (support.sum(1, keepdims=True) + 0.2))
    return [int(row.argmax()) if row.max() >= _SURE else -1 for row in shares]


def _embedding(network: SliceNetwork, example: Example) -> NDArray[np.float32]:
    if example.is_slice:
        return network.read(example.as_served()).embedding
    count = example.shape[example.planes[0]]
    readings = [network.read(example.cut(n)) for n in range(0, count, max(1, count // 20))]
    weights = [(one.masks[WHOLE] >= LIKELY).sum() + one.brain_mri + 1e-6 for one in readings]
    mean = np.average([reading.embedding for reading in readings], 0, weights)
    return np.asarray(mean / np.linalg.norm(mean), np.float32)


def with_outline(example: Example, network: SliceNetwork) -> Example:
    """The network's own outline, where a case has none.

    It keeps further training from forgetting how to outline, and says which slices of a volume
    show the tumor.
    """
    if example.label == NO_TUMOR or {WHOLE, CORE} & example.masks.keys():
        return example
    axis = example.planes[0]
    channel = WHOLE if {Sequence.T2, Sequence.FLAIR} & example.images.keys() else CORE
    cuts = (
        [example.as_served()] if example.is_slice else map(example.cut, range(example.shape[axis]))
    )
    scores = np.array([network.read(cut, masks_only=True).masks[channel] for cut in cuts])
    if (scores >= LIKELY).sum((1, 2)).max() < _LEAST_PIXELS:
        return example
    mask = resize(np.moveaxis(scores, 0, axis), example.shape) >= LIKELY
    return replace(example, masks=example.masks | {channel: mask})
