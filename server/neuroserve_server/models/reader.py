"""Run the network for one call."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.models.sessions import Reading, SliceNetwork, View
from neuroserve_server.trace import Trace

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 4  # for one slice
_THOROUGH_VIEWS = (View(), View(True), View(False, 3), View(True, -3))


@dataclass(frozen=True)
class SliceReader:
    network: SliceNetwork
    thorough: bool
    pool: Executor
    trace: Trace
    idle_threads: int = 1  # that no other call needs

    def read(
        self,
        image: NDArray[np.uint8],
        *,
        mirrored: bool = False,
        masks_only: bool = False,
        alone: bool = False,
    ) -> Reading:
        """One view of a slice, or the mean of several when thorough.

        A slice that is read `alone`, and not beside others, gets the idle threads.
        """
        self.trace.check()
        threads = min(self.idle_threads, _MOST_THREADS) if alone else 1
        read = partial(self.network.read, image, masks_only=masks_only, threads=threads)
        return _mean_of([*map(read, _THOROUGH_VIEWS)]) if self.thorough else read(View(mirrored))

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """Spread work over the cores. A single item is not worth the handover."""
        listed = list(items)
        return self.pool.map(work, listed) if len(listed) > 1 else map(work, listed)


def _mean_of(views: list[Reading]) -> Reading:
    embedding = np.sum([view.embedding for view in views], 0)
    return Reading(
        masks=(np.sum([view.masks for view in views], 0, np.uint16) // len(views)).astype("u1"),
        embedding=embedding / np.linalg.norm(embedding),
        label=np.mean([view.label for view in views], 0),
        sequence=np.mean([view.sequence for view in views], 0),
        brain_mri=float(np.mean([view.brain_mri for view in views])),
    )
