"""A case as the network trains on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.grid import HEAD_PIXELS, resize
from neuroserve_server.imaging.scan import plane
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

    def cut(self, index: int) -> NDArray[np.uint8]:
        """A slice in its best plane: a channel for each sequence, or one if it has only one."""
        planes = {name: plane(image, self.planes[0], index) for name, image in self.images.items()}
        first = next(iter(planes.values()))
        if len(planes) == 1:
            return first[None]
        return np.stack([planes.get(name, np.zeros_like(first)) for name in Sequence])

    def as_served(self) -> NDArray[np.uint8]:
        """A single slice at the server's scale."""
        image = self.cut(0)
        scale = HEAD_PIXELS / max(image.shape[1:])
        return resize(image, (len(image), *(max(1, round(n * scale)) for n in image.shape[1:])))
