"""The connected parts of a mask."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import Box, bounding_box


@dataclass(frozen=True)
class Component:
    box: Box
    inside: NDArray[np.bool_]  # within the box
    voxels: int


def components(mask: NDArray[np.bool_]) -> list[Component]:
    """Largest first. Voxels that touch at a corner belong together."""
    return sorted(_components(mask), key=lambda component: -component.voxels)


def _components(mask: NDArray[np.bool_]) -> Iterator[Component]:
    outer = bounding_box(mask)
    if outer is None:
        return
    labels, boxes = _label(mask[outer])
    for label, box in enumerate(boxes, 1):
        inside = labels[box] == label
        placed = tuple(
            slice(base.start + span.start, base.start + span.stop)
            for base, span in zip(outer, box, strict=True)
        )
        yield Component(placed, inside, int(np.count_nonzero(inside)))


def _label(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int32], list[Box]]:
    if len(mask) == 1:  # spares a picture the import of SciPy, which outlasts its analysis
        _, flat, stats, _ = cv2.connectedComponentsWithStats(mask[0].view(np.uint8))
        boxes = [np.s_[0:1, y : y + h, x : x + w] for x, y, w, h, _ in stats[1:].tolist()]
        return np.asarray(flat, np.int32)[None], list(boxes)
    from scipy import ndimage  # noqa: PLC0415

    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return labels, ndimage.find_objects(labels)
