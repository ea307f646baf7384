"""Grow a region of like intensity from a seed, as far as its sharpest border."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from neuroserve_server.imaging.components import Component
from neuroserve_server.imaging.head import Box
from neuroserve_server.segment.morphology import BRIDGE, SQUARE, filled, in_plane

_TOLERANCES = (2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 46, 56)  # tissue is at TISSUE_LEVEL
_REACH_FROM_POINT = 55  # working pixels, about as many mm
_REACH_FROM_LESION = 16
_POINT_RADIUS = 2
_LARGEST_LEAK = 0.02  # of the border, at the end of the reach


def grow_from_point(
    image: NDArray[np.uint8], point: tuple[int, ...], thickness: float
) -> Component:
    """All is in (slice, row, column) order. `thickness` is that of a slice, in pixels."""
    at = tuple(slice(index, index + 1) for index in point)
    seed = np.zeros(image.shape, bool)
    seed[_widened(at, _POINT_RADIUS, np.inf)] = True
    return _grow(image, seed, _widened(at, _REACH_FROM_POINT, thickness))


def grow_from_lesion(
    image: NDArray[np.uint8], lesion: Component, scores: NDArray[np.uint8], thickness: float
) -> Component:
    """The seed is the half of the lesion that the network is surer of."""
    own = scores[lesion.box]
    seed = np.zeros(image.shape, bool)
    seed[lesion.box] = lesion.inside & (own >= np.median(own[lesion.inside]))
    return _grow(image, seed, _widened(lesion.box, _REACH_FROM_LESION, thickness))


def _widened(box: Box, pixels: int, thickness: float) -> Box:
    margins = (int(np.ceil(pixels / thickness)), pixels, pixels)
    return tuple(slice(max(0, s.start - m), s.stop + m) for s, m in zip(box, margins, strict=True))


def _grow(image: NDArray[np.uint8], seed: NDArray[np.bool_], reach: Box) -> Component:
    image, seed = np.ascontiguousarray(image[reach]), seed[reach]
    low, high = np.quantile(image[seed], (0.25, 0.75)).astype(np.float32)
    unlikeness = np.maximum(low - image, image - high)
    edges = in_plane(cv2.MORPH_GRADIENT, image, SQUARE)
    best, sharpest = seed, (0.0, 0.0)
    for tolerance in _TOLERANCES:
        alike = in_plane(cv2.MORPH_OPEN, unlikeness <= tolerance, BRIDGE) > 0
        labels, count = ndimage.label(alike | seed)
        region = filled((np.bincount(labels[seed], minlength=count + 1) > 0)[labels])
        border = edges[in_plane(cv2.MORPH_GRADIENT, region, SQUARE) > 0]
        at_the_end = region[:, [0, -1]].sum() + region[:, :, [0, -1]].sum()
        if at_the_end > _LARGEST_LEAK * len(border):
            break
        if (sharpness := (float(np.median(border)), float(border.mean()))) > sharpest:
            best, sharpest = region, sharpness
    return Component(reach, best, int(np.count_nonzero(best)))
