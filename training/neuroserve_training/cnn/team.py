"""The processes that train together under torchrun. Without it, there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from neuroserve_training.progress import CONSOLE

_Value = TypeVar("_Value")
_PATIENCE = timedelta(hours=6)  # the others wait while the first exports


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "MASTER_ADDR" not in os.environ:
        yield
        return
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    CONSOLE.quiet = not leads()
    CONSOLE.print(f"Training on {size()} processes.")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def leads() -> bool:
    return rank() == 0


def from_leader(work: Callable[[], _Value]) -> _Value:
    """The first process does the work, and all get its result."""
    results: list[Any] = [work() if leads() else None]
    if size() > 1:
        distributed.broadcast_object_list(results)
    return results[0]  # type: ignore[no-any-return]
