"""Operations within each slice of a (slice, row, column) array."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

BRIDGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # what is thinner joins no regions
SQUARE = np.ones((3, 3), np.uint8)


def smoothed(slices: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.array([cv2.GaussianBlur(pixels, (0, 0), 1.0) for pixels in slices], np.uint8)


def in_plane(operation: int, slices: NDArray[Any], kernel: NDArray[Any]) -> NDArray[np.uint8]:
    """One of OpenCV's MORPH_ operations, on bytes or booleans."""
    return np.array([cv2.morphologyEx(one.view(np.uint8), operation, kernel) for one in slices])


def filled(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without holes."""
    solid = mask.astype(np.uint8, order="C")
    for pixels in solid:
        outlines, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(pixels, outlines, -1, 1, cv2.FILLED)
    return solid.view(np.bool_)
