"""What the slices around a missing one show at each of its pixels."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from neuroserve_server.impute.rows import Floats, Indices

_MARGIN = 5
_SMALLEST_FOR_FLOW = 32
_FLAT = 0.004  # of the scan's range; where the slices agree this well, the straight line stands


def _square(*steps: int) -> list[tuple[int, int]]:
    return list(product(steps, steps))


# (map, row step, column step). Maps 0 to 4 are before, after, the two beyond them, and the slice
# moved along the optical flow; 5 to 9 are those blurred.
_TAPS = [
    *((near, *step) for near in (0, 1) for step in _square(-2, -1, 0, 1, 2)),
    *((other, *step) for other in (2, 3, 4) for step in _square(-1, 0, 1)),
    *((near, *step) for near in (5, 6) for step in _square(-_MARGIN, 0, _MARGIN)),
    *((other, 0, 0) for other in (7, 8, 9)),
]
_CROSSED = (1, 0, 3, 2, 4, 6, 5, 8, 7, 9)
FEATURES = len(_TAPS) + 4  # and the brightness, the span, and the nearness to each side


def _view(flip_rows: int, flip_columns: int, transposed: bool, crossed: bool) -> list[int]:
    order = []
    for plane, row, column in _TAPS:
        steps = (row * flip_rows, column * flip_columns)[:: -1 if transposed else 1]
        order.append(_TAPS.index((_CROSSED[plane] if crossed else plane, steps[0], steps[1])))
    last = FEATURES - 1
    return [*order, last - 3, last - 2, *((last, last - 1) if crossed else (last - 1, last))]


# The order of the features under each mirroring and quarter turn. The first four are far apart.
VIEWS = np.array([_view(*way) for way in product((1, -1), (1, -1), (False, True), (False, True))])[
    [0, 13, 6, 11, 1, 2, 3, 4, 5, 7, 8, 9, 10, 12, 14, 15]
]


@dataclass(frozen=True)
class Surroundings:
    line: Floats  # the slice by linear interpolation
    pixels: Indices  # those worth refining, in the flattened slice
    _maps: Floats
    _place: tuple[float, float, float]

    @classmethod
    def of(cls, slices: Floats, back: int, ahead: int) -> "Surroundings":
        """`slices` are before, after and the two beyond, scaled to about 0..1."""
        share = back / (back + ahead)
        line = slices[0] + np.float32(share) * (slices[1] - slices[0])
        sharp = [*slices, _moved(slices[0], slices[1], share)]
        maps = np.stack([*sharp, *(cv2.GaussianBlur(plane, (0, 0), 2) for plane in sharp)])
        pixels = np.flatnonzero(np.abs(maps[[0, 1, 4, 5, 6]] - line).max(axis=0) > _FLAT)
        padded = np.pad(maps, ((0, 0), (_MARGIN,) * 2, (_MARGIN,) * 2), "edge")
        place = 0.1 * np.log((back + ahead) / 2), 0.3 * (0.5 - share), 0.3 * (share - 0.5)
        return cls(line, pixels, padded, place)

    def features(self, pixels: Indices) -> Floats:
        _, height, width = self._maps.shape
        rows, columns = np.divmod(pixels, self.line.shape[1])
        steps = np.array(_TAPS) @ (height * width, width, 1)
        centers = (rows + _MARGIN) * width + columns + _MARGIN
        line = self.line.take(pixels)[:, None]
        features = np.empty((len(pixels), FEATURES), np.float32)
        features[:, :-4] = self._maps.take(centers[:, None] + steps) - line
        features[:, -4:-3], features[:, -3:] = 0.3 * line, self._place
        return features


def _moved(before: Floats, after: Floats, share: float) -> Floats:
    """Both slices moved to where their structures would lie in between."""
    flow = np.zeros((*before.shape, 2), np.float32)
    if min(before.shape) >= _SMALLEST_FOR_FLOW:
        first, second = ((255 * plane).clip(0, 255).astype(np.uint8) for plane in (before, after))
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flow = (finder.calc(first, second, None) - finder.calc(second, first, None)) / 2  # type: ignore[call-overload]
    grid = np.indices(before.shape, np.float32)[::-1].transpose(1, 2, 0)

    def shifted(plane: Floats, by: float) -> Floats:
        places = np.ascontiguousarray(grid + by * flow)
        return cv2.remap(plane, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[return-value]

    return (1 - share) * shifted(before, -share) + share * shifted(after, 1 - share)
