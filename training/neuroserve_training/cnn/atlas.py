"""All examples in one tensor on the device, to be cut along any plane."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neuroserve_server.imaging.grid import CANVAS_PIXELS, HEAD_PIXELS
from neuroserve_server.imaging.head import TISSUE_LEVEL, bounding_box
from neuroserve_server.imaging.regions import BRAIN, CORE, WHOLE
from neuroserve_server.imaging.study import Sequence
from neuroserve_training.cnn.chance import chance, field, uniform
from neuroserve_training.example import Example

_LANDMARKS = 256  # places remembered in each example's tumor, and in its head


@dataclass(frozen=True)
class Cuts:
    """For each item, an example and the place in it of every pixel."""

    ids: Tensor
    points: Tensor  # batch, row, column, 3: voxel indices
    normal: Tensor  # batch, 3: zero where slices are too thick to be moved


class Atlas:
    def __init__(self, examples: list[Example], device: torch.device, *, compiled: bool) -> None:
        def table(values: Any) -> Tensor:
            array = np.array(values)
            return torch.from_numpy(array.astype(np.float32) if array.dtype == float else array).to(
                device
            )

        self._interpolate = torch.compile(_interpolate, dynamic=True) if compiled else _interpolate
        sizes = [math.prod(example.shape) for example in examples]
        self._start = table(np.cumsum([0, *sizes[:-1]]))
        self._words = torch.empty(sum(sizes), dtype=torch.int64, device=device)
        for example, words in zip(examples, self._words.split(sizes), strict=True):
            words.copy_(torch.from_numpy(_packed(example)))
        rng = np.random.default_rng(0)
        self._shape = table([example.shape for example in examples])
        self._only_plane = table([e.planes[0] if len(e.planes) == 1 else -1 for e in examples])
        self._on_tumor = table([_landmarks(e, (WHOLE, CORE), rng) for e in examples])
        self._anywhere = table([_landmarks(e, (), rng) for e in examples])
        self.brain_box = table([_brain_box(example) for example in examples])  # center, half size
        self.is_slice = table([example.is_slice for example in examples])
        self.stripped = table([example.skull_stripped for example in examples])
        self.named = table([None not in example.images for example in examples])
        self.present = table([[c in _channels(e) for c in range(4)] for e in examples])
        self.labelled = table([[c in e.masks for c in range(4)] for e in examples])

    def cut(
        self,
        ids: Tensor,
        on_tumor: Tensor,
        side: int,
        *,
        varied: bool,
        centered: bool = False,
        as_picture: Tensor | bool = False,
    ) -> Cuts:
        """A slice framed as the server frames it, or `centered` on the chosen place.

        A `side` below the canvas's gives the part of that frame which is around the place.
        """
        pick = torch.randint_like(ids, _LANDMARKS)
        place = torch.where(on_tumor[:, None], self._on_tumor[ids, pick], self._anywhere[ids, pick])
        free = self._only_plane[ids] < 0
        drawn = (uniform(ids, -0.5, 3).clamp(min=0)).long()  # axial slices a little more often
        axis = torch.where(free, drawn, self._only_plane[ids])
        eye = torch.eye(3, device=ids.device)
        normal, down, across = eye[axis], eye[(axis == 0).long()], eye[2 - (axis == 2).long()]
        middle = (self._shape[ids] // 2).float() * (1 - normal) + place[:, :3] * normal
        # A slice that is sent as a picture is enlarged until its own cross-section fits.
        own_fit = place[:, 3:].gather(1, axis[:, None])[:, 0].clamp(min=0.45)
        enlarged = self.is_slice[ids] | chance(ids, 0.3 if varied else 0.5) | as_picture
        pixel = torch.where(enlarged, own_fit, 1.0)
        pixel = torch.where(self.stripped[ids] & chance(ids, 0.5 * varied), 1.17, pixel)
        slack = (CANVAS_PIXELS - side) / 2 * pixel[:, None]
        toward = place[:, :3] - middle + uniform(ids, -24, 24, 3)
        center = middle + (toward.clamp(-slack, slack) * (1 - normal)).round()
        if centered:
            center, pixel = place[:, :3], pixel * uniform(ids, 0.9, 2.0)
        if varied:
            exact = ~enlarged & chance(ids, 0.25)  # unblurred by interpolation, as when served
            offsets = _warped_canvas(pixel, exact, side)
            tilt = uniform(ids, -0.3, 0.3, 2) * (free & ~exact & chance(ids, 0.6))[:, None]
            down, across = down + tilt[:, :1] * normal, across + tilt[:, 1:] * normal
        else:
            offsets = _canvas(side, ids.device) * pixel[:, None, None, None]
        points = center[:, None, None] + offsets[..., :1] * down[:, None, None]
        points = points + offsets[..., 1:] * across[:, None, None]
        return Cuts(ids, points, normal * free[:, None])

    def read(self, ids: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Images with tissue near 1, and masks from 0 to 1, each (batch, 4, row, column)."""
        start, shape = self._start[ids], self._shape[ids]
        values = self._interpolate(self._words, start, shape, points.contiguous())
        return values[:, :4] / TISSUE_LEVEL, values[:, 4:]

    def depth(self, cuts: Cuts) -> Tensor:
        """0 at the brain's center and about 1 at its surface, as (batch, 1, row, column)."""
        center, half = self.brain_box[cuts.ids][:, :, None, None].unbind(1)
        return ((cuts.points - center) / half).square().sum(-1).sqrt()[:, None]


def _interpolate(words: Tensor, start: Tensor, shape: Tensor, points: Tensor) -> Tensor:
    corners = []
    for axis in range(3):
        at, size = points[..., axis], shape[:, axis, None, None]
        below = at.floor()
        corners.append(
            [
                (index.clamp(min=0).minimum(size - 1), weight * ((index >= 0) & (index < size)))
                for index, weight in (
                    (below.long(), 1 - at + below),
                    (below.long() + 1, at - below),
                )
            ]
        )
    rows, columns = shape[:, 1, None, None], shape[:, 2, None, None]
    totals = [torch.zeros((), device=words.device)] * 8
    for (k, near_k), (j, near_j), (i, near_i) in product(*corners):
        word = words[start[:, None, None] + (k * rows + j) * columns + i]
        if torch.compiler.is_compiling():  # gives one kernel, which a view of the bytes would not
            values = tuple((word >> 8 * byte) & 255 for byte in range(8))
        else:
            values = word[..., None].view(torch.uint8).unbind(-1)
        near = near_k * near_j * near_i
        totals = [total + value * near for total, value in zip(totals, values, strict=True)]
    return torch.stack(totals, 1)


def _canvas(side: int, device: torch.device) -> Tensor:
    at = torch.arange(side, device=device).float() - side // 2
    return torch.stack(torch.meshgrid(at, at, indexing="ij"), -1)


def _warped_canvas(pixel: Tensor, exact: Tensor, side: int) -> Tensor:
    """Each pixel's offset from the center: turned, mirrored, zoomed, shifted and bent."""
    loose = ~exact
    quarter_turns = torch.randint(4, pixel.shape, device=pixel.device) * chance(pixel, 0.15)
    angle = uniform(pixel, -0.45, 0.45) * uniform(pixel, 0, 1) * loose + quarter_turns * math.pi / 2
    zoom = uniform(pixel, -0.15, 0.2) - uniform(pixel, 0, 0.3) * chance(pixel, 0.1)
    stretch = uniform(pixel, -0.08, 0.08, 2) * (1 + 2 * chance(pixel, 0.1, 1))
    scale = torch.where(loose[:, None], pixel[:, None] * (zoom[:, None] + stretch).exp(), 1.0)
    scale[:, 1] *= 1 - 2 * chance(pixel, 0.5)
    y, x = _canvas(side, pixel.device).unbind(-1)
    cos, sin = angle.cos()[:, None, None], angle.sin()[:, None, None]
    turned = torch.stack([cos * y - sin * x, sin * y + cos * x], 1)
    bend = field(turned, 5, 2) * (uniform(pixel, 0, 4) * loose)[:, None, None, None]
    shift = uniform(pixel, -12, 12, 2, 1, 1).round()
    return (turned * scale[..., None, None] + bend + shift).movedim(1, -1)


def _channels(example: Example) -> dict[int, NDArray[np.uint8]]:
    return {(name or Sequence.T1C).channel: image for name, image in example.images.items()}


def _packed(example: Example) -> NDArray[np.int64]:
    """A voxel's four sequences and four masks as the bytes of one word, so one read gets all."""
    voxels = np.zeros((*example.shape, 8), np.uint8)
    for channel, image in _channels(example).items():
        voxels[..., channel] = image
    for channel, mask in example.masks.items():
        voxels[..., 4 + channel] = mask
    return voxels.view("<i8").ravel()


def _tissue(example: Example) -> NDArray[np.bool_]:
    return next(iter(example.images.values())) > TISSUE_LEVEL // 3


def _landmarks(
    example: Example, inside: tuple[int, ...], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Rows of a voxel index, then the pixel size that fits its slice along each axis."""
    tissue = _tissue(example)
    masks = [example.masks[c] for c in inside if c in example.masks and example.masks[c].any()]
    where = np.flatnonzero(masks[0] if masks else tissue)
    index = np.stack(np.unravel_index(rng.choice(where, _LANDMARKS), example.shape), 1)
    if example.is_slice:
        return np.hstack([index, np.full((_LANDMARKS, 3), max(example.shape) / HEAD_PIXELS)])
    if not inside:  # evenly over the slices, small ones included
        index = np.rint(rng.uniform(index.min(0) - 4, index.max(0) + 4, index.shape)).astype(int)
        index = index.clip(0, np.array(example.shape) - 1)
    fits = np.zeros((_LANDMARKS, 3))
    for axis in example.planes:
        slices = np.moveaxis(tissue, axis, 0)
        length = np.maximum(slices.any(1).sum(1), slices.any(2).sum(1))
        fits[:, axis] = (length[index[:, axis]] + 6) / HEAD_PIXELS
    return np.hstack([index, fits])


def _brain_box(example: Example) -> NDArray[np.float64]:
    box = bounding_box(example.masks[BRAIN]) if BRAIN in example.masks else None
    if box is None:
        shape = np.array(example.shape)
        return np.array([(shape - 1) / 2, 0.43 * shape])
    return np.array([[(s.start + s.stop) / 2, (s.stop - s.start) / 2] for s in box]).T
