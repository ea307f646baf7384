"""When a slice gets a second opinion, and on which part of it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.regions import CORE, WHOLE

SURE_AT_A_GLANCE = 0.85
CLOSE_UP_PIXELS = 112
_SPOT_PIXELS = 21


def close_up(image: NDArray[np.uint8], masks: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The square around the most suspect spot, or the brightest if nothing is suspect."""
    suspicion = masks[CORE] + masks[WHOLE] / np.float32(4) + image / np.float32(2550)
    for _ in range(2):
        suspicion = cv2.blur(suspicion, (_SPOT_PIXELS, _SPOT_PIXELS))
    top, left = np.unravel_index(suspicion.argmax(), image.shape)
    padded = np.pad(image, CLOSE_UP_PIXELS // 2)
    return padded[top : top + CLOSE_UP_PIXELS, left : left + CLOSE_UP_PIXELS]
