"""Progress on standard error: bars on a terminal, and lines in a log."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_Item = TypeVar("_Item")
_LOG_EVERY_SECONDS = 60

CONSOLE = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the amount done and a remark."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    logged = time.monotonic()

    def update(done: int, remark: str) -> None:
        nonlocal logged
        progress.update(task, completed=done, description=f"{title} {remark}")
        if not CONSOLE.is_terminal and time.monotonic() - logged > _LOG_EVERY_SECONDS:
            CONSOLE.print(f"{title} {done}/{total} {remark}")
            logged = time.monotonic()

    with Progress(*columns, console=CONSOLE, redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total)
        yield update


def track(title: str, items: Iterable[_Item], like: Sized) -> Iterator[_Item]:
    with bar(title, len(like)) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, "")
