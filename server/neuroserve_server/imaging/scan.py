"""Series made ready for the network."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.grid import WorkingGrid
from neuroserve_server.imaging.head import Head
from neuroserve_server.imaging.study import Sequence, Series


@dataclass(frozen=True)
class Prepared:
    """One series, normalized on its own working grid."""

    series: Series
    grid: WorkingGrid
    head: Head
    image: NDArray[np.uint8]

    @classmethod
    def of(cls, series: Series, found: tuple[WorkingGrid, Head] | None = None) -> Self:
        grid, head = found or WorkingGrid.around_head(series.volume)
        return cls(series, grid, head, grid.take(series.volume.voxels, head))


@dataclass(frozen=True)
class Scan:
    """The sequences of one head, all on the working grid of the reference series."""

    reference: Prepared
    images: dict[Sequence, NDArray[np.uint8]]  # the reference's comes first
    guessed: dict[Sequence, float] = field(default_factory=dict)  # how sure each guess is

    @property
    def grid(self) -> WorkingGrid:
        return self.reference.grid

    def slice(self, axis: int, index: int) -> NDArray[np.uint8]:
        """The network's input: a channel for each sequence, or one if it is alone here."""
        planes = {name: plane(image, axis, index) for name, image in self.images.items()}
        shown = [pixels for pixels in planes.values() if pixels.any()]
        if len(shown) == 1:
            return shown[0][None]
        blank = np.zeros_like(plane(self.reference.image, axis, index))
        return np.stack([planes.get(name, blank) for name in Sequence])


def plane(volume: NDArray[np.uint8], axis: int, index: int) -> NDArray[np.uint8]:
    return volume[(slice(None),) * axis + (index,)]
