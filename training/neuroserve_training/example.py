"""A case as the network trains on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.study import Sequence


@dataclass(frozen=True)
class Example:
    """Images and masks on the server's working grid."""

    images: dict[Sequence | None, NDArray[np.uint8]]
    masks: dict[int, NDArray[np.bool_]]  # by output channel, for those that the case labels
    spacing: tuple[float, ...]  # relative; in mm where the case has a spacing
    planes: tuple[int, ...]
    label: str
    skull_stripped: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.images.values())).shape

    @property
    def is_slice(self) -> bool:
        return self.shape[self.planes[0]] == 1
