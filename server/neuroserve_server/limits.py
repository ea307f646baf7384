"""The largest input that the server takes."""

from collections.abc import Sequence
from math import prod

from pydantic import BaseModel, PositiveInt

from neuroserve_server.errors import TooLargeError


class Limits(BaseModel, frozen=True):
    """Each is checked against what the input declares, before memory is allocated for it."""

    max_case_bytes: PositiveInt = 2**30
    max_files: PositiveInt = 10_000
    max_pictures: PositiveInt = 256
    max_picture_pixels: PositiveInt = 6000 * 6000
    max_axis_voxels: PositiveInt = 2048
    max_case_voxels: PositiveInt = 400_000_000


class VoxelBudget:
    """Counts the voxels of one case against the limits."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._spent = 0

    def spend(self, voxels: int) -> None:
        self._spent += voxels
        if self._spent > self._limits.max_case_voxels:
            raise TooLargeError(
                f"The case holds over {self._limits.max_case_voxels:,} voxels, which is the limit. "
                "Send fewer or smaller series."
            )

    def spend_on_volume(self, shape: Sequence[int]) -> None:
        if max(shape) > self._limits.max_axis_voxels:
            raise TooLargeError(
                f"It declares {' × '.join(map(str, shape))} voxels. "
                f"The limit is {self._limits.max_axis_voxels:,} along an axis."
            )
        self.spend(prod(shape))
