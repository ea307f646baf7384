"""Slices as the server would show them to the network, for all that is fitted after it."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.regions import CORE, WHOLE
from neuroserve_training.cnn.batches import Sampler
from neuroserve_training.example import Example

_CHUNK = 16
_LEAST_OF_CLASS = 24
_FROM_A_VOLUME = 20


@dataclass(frozen=True)
class Slice:
    image: NDArray[np.uint8]  # sequence, row, column
    label: int
    outlined: int  # the mask channel that `mask` is
    mask: NDArray[np.bool_]

    @property
    def is_lone(self) -> bool:
        """Whether it has only one sequence."""
        return bool((self.image == self.image[0]).all())


def draw_slices(
    examples: list[Example],
    labels: list[str],
    count: int,
    varied_share: float,
    seed: int,
    *,
    lone: bool = False,
) -> list[Slice]:
    """Slices of brain whose label is certain; `varied_share` of them are augmented.

    With `lone`, each has one sequence; else half of the augmented ones may have several.
    """
    torch.manual_seed(seed)
    sampler = Sampler(examples, labels, torch.device("cpu"))
    slices: list[Slice] = []
    lone_share = 1.0 if lone else 0.5
    for _ in range(count):  # far more draws than it takes, unless no slice qualifies
        varied = len(slices) < varied_share * count
        batch = sampler.varied(_CHUNK, lone_share=lone_share) if varied else sampler.plain(_CHUNK)
        images = (batch.image * TISSUE_LEVEL).round().clamp(0, 255).byte().numpy()
        for n in ((batch.labels.sum(1) == 1) & (batch.brain_mri == 1)).nonzero()[:, 0].tolist():
            channel = WHOLE if batch.known[n, WHOLE].all() else CORE
            mask = (batch.masks[n, channel] > 0.5).numpy()
            slices.append(Slice(images[n], int(batch.labels[n].byte().argmax()), channel, mask))
        if len(slices) >= count:
            break
    return slices[:count]


def own_slices(examples: list[Example], labels: list[str], most: int, seed: int) -> list[Slice]:
    """Each single slice as it is, draws from volumes, and more views of a class that has few."""
    singles = [example for example in examples if example.is_slice]
    picks = np.sort(np.random.default_rng(seed).permutation(len(singles))[:most])
    slices = []
    for example in (singles[number] for number in picks):
        image = example.as_served()
        slices.append(
            Slice(image, labels.index(example.label), CORE, np.zeros_like(image[0], bool))
        )
    if volumes := [example for example in examples if not example.is_slice]:
        slices += draw_slices(volumes, labels, min(most, _FROM_A_VOLUME * len(volumes)), 0.3, seed)
    rng = np.random.default_rng(seed)
    for number, label in enumerate(labels):
        own = [item for item in slices if item.label == number]
        if not own:
            examples_of_class = [example for example in examples if example.label == label]
            own = draw_slices(examples_of_class, labels, _LEAST_OF_CLASS, 0, seed)
            slices += own
        slices += [
            _another_view(one, rng) for one in (own * _LEAST_OF_CLASS)[len(own) : _LEAST_OF_CLASS]
        ]
    return slices


def _another_view(item: Slice, rng: np.random.Generator) -> Slice:
    """Mirrored or not, and a little turned, smaller and brighter or darker. It has no mask."""
    rows, columns = item.image.shape[1:]
    turn = cv2.getRotationMatrix2D(
        (columns / 2, rows / 2), rng.uniform(-8, 8), rng.uniform(0.92, 1)
    )
    image = np.array([cv2.warpAffine(one, turn, (columns, rows)) for one in item.image])
    image = (image[..., :: rng.choice((1, -1))] * rng.uniform(0.92, 1.08)).clip(0, 255)
    return Slice(image.astype(np.uint8), item.label, CORE, np.zeros_like(item.mask))
