"""Outline a volume with the slice network: a sparse search, then a close look in every plane."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import Box, bounding_box
from neuroserve_server.imaging.regions import BRAIN, CORE, WHOLE
from neuroserve_server.imaging.scan import Scan
from neuroserve_server.models.reader import SliceReader

_SEARCH_STEP = 3  # working pixels between slices, about as many mm
_CLOSE_STEP = 2
_SUSPECT = 100  # of 255
_MARGIN = 6


@dataclass(frozen=True)
class Sweep:
    scores: NDArray[np.uint8]  # mask channel, then the working grid; 255 is certain
    brain_mri: NDArray[np.float64]  # the probability for each slice that the search read


def sweep_volume(scan: Scan, reader: SliceReader) -> Sweep:
    grid = scan.grid
    fine = len(grid.planes) > 1
    whole_grid = tuple(slice(0, size) for size in grid.shape)
    search = replace(reader, thorough=False)
    found = _sweep(scan, search, grid.planes[0], whole_grid, _SEARCH_STEP if fine else 1, False)
    scores = found.scores
    suspect = bounding_box(np.maximum(scores[WHOLE], scores[CORE]) > _SUSPECT)
    if suspect is None and not reader.thorough:
        return found
    box = whole_grid if suspect is None or reader.thorough else _grown(suspect, scan)
    step = _CLOSE_STEP if fine and not reader.thorough else 1
    tumor = scores[(slice(0, BRAIN), *box)]
    total = tumor.astype(np.uint16)
    for axis in grid.planes:
        total += _sweep(scan, reader, axis, box, step, True).scores[:BRAIN]
    tumor[...] = total // (len(grid.planes) + 1)
    return found


def _grown(box: Box, scan: Scan) -> Box:
    planes = scan.grid.planes
    margins = [1 if planes == (axis,) else _MARGIN for axis in range(3)]
    return tuple(
        slice(max(0, span.start - margin), min(size, span.stop + margin))
        for span, size, margin in zip(box, scan.grid.shape, margins, strict=True)
    )


def _sweep(
    scan: Scan, reader: SliceReader, axis: int, box: Box, step: int, mirrored: bool
) -> Sweep:
    """Read every `step`th slice through `box`, and interpolate those between."""
    first, last = box[axis].start, box[axis].stop - 1
    rows, columns = (span for other, span in enumerate(box) if other != axis)
    indices = sorted({*range(first, last, step), last})

    def read(index: int) -> tuple[NDArray[np.uint8], float]:
        reading = reader.read(scan.slice(axis, index), mirrored=mirrored, masks_only=True)
        return np.ascontiguousarray(reading.masks[:, rows, columns]), reading.brain_mri

    slices, brain_mri = zip(*reader.map(read, indices), strict=True)
    scores = np.empty((len(slices[0]), *(span.stop - span.start for span in box)), np.uint8)
    along = np.moveaxis(scores, axis + 1, 0)
    along[0] = slices[0]
    for low, high, below, above in zip(indices, indices[1:], slices, slices[1:], strict=False):
        for index in range(low + 1, high + 1):
            share = (index - low) / (high - low)
            blend = cv2.addWeighted(below.ravel(), 1 - share, above.ravel(), share, 0)
            along[index - first] = blend.reshape(below.shape)
    return Sweep(scores, np.array(brain_mri))
