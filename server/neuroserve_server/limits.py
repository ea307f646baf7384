"""The largest input that the server takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

from pydantic import BaseModel, PositiveInt

from neuroserve_server.errors import TooLargeError

SMALL_CLAIM_BYTES = 32 * 2**20  # what any call may use without asking
MOST_GRID_VOXELS = 30_000_000  # of a resampled series; 512 slices come to 18 million
# At the peak of a call
_BYTES_PER_VOXEL = 8
_BYTES_PER_GRID_VOXEL = 2
_BYTES_PER_REFERENCE_VOXEL = 10
_CLAIM: ContextVar[Callable[[int], None]] = ContextVar("claim", default=lambda size_bytes: None)


def claim_memory(size_bytes: int) -> None:
    """Ask, on the call's own thread, before allocating. It may wait, or refuse the call."""
    _CLAIM.get()(size_bytes)


def stop_if_unwanted() -> None:
    """For long decoding, on the call's own thread: each claim checks that its caller waits."""
    claim_memory(0)


@contextmanager
def memory_claims(grant: Callable[[int], None]) -> Iterator[None]:
    token = _CLAIM.set(grant)
    try:
        yield
    finally:
        _CLAIM.reset(token)


class Limits(BaseModel, frozen=True):
    """Each is checked against what the input declares, before memory is allocated for it."""

    max_case_bytes: PositiveInt = 2**30
    max_files: PositiveInt = 10_000
    max_pictures: PositiveInt = 256
    max_picture_pixels: PositiveInt = 6000 * 6000
    max_axis_voxels: PositiveInt = 2048
    max_case_voxels: PositiveInt = 400_000_000
    max_table_cells: PositiveInt = 5_000_000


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
        claim_memory(voxels * _BYTES_PER_VOXEL)

    def spend_on_volume(self, shape: Sequence[int]) -> None:
        if max(shape) > self._limits.max_axis_voxels:
            raise TooLargeError(
                f"It declares {' × '.join(map(str, shape))} voxels. "
                f"The limit is {self._limits.max_axis_voxels:,} along an axis."
            )
        self.spend(prod(shape))


def spend_on_grids(shapes: Sequence[Sequence[int]]) -> None:
    """Before series are resampled: a tiny file can claim a voxel size that makes its grid huge."""
    sizes = [prod(shape) for shape in shapes]
    if max(sizes) > MOST_GRID_VOXELS or sum(sizes) > 8 * MOST_GRID_VOXELS:
        raise TooLargeError(
            f"Resampled, the case would have {sum(sizes):,} voxels. The limit is "
            f"{MOST_GRID_VOXELS:,} for a series, and 8 times that in all. Check its voxel size."
        )
    claim_memory(max(sizes) * _BYTES_PER_REFERENCE_VOXEL + sum(sizes) * _BYTES_PER_GRID_VOXEL)
