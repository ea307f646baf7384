"""The stages of one call."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum


class Stage(StrEnum):
    QUEUE = "queue"
    DECODE = "decode"
    PREPROCESS = "preprocess"
    INFER = "infer"
    POSTPROCESS = "postprocess"


class CallEndedError(Exception):
    """The caller cancelled, or its deadline passed."""


class Trace:
    """Times each stage, reports its start, and stops work that nobody waits for."""

    def __init__(
        self,
        is_wanted: Callable[[], bool] = lambda: True,
        on_stage: Callable[[Stage], None] = lambda stage: None,
    ) -> None:
        self._is_wanted = is_wanted
        self._on_stage = on_stage
        self.on_check: Callable[[], None] | None = None  # may make the call wait
        self.is_alone = False  # whether the server had no other work when this began
        self.started = time.perf_counter()
        self.intervals: list[tuple[Stage, float, float]] = []
        self._current: tuple[Stage, float] | None = None

    def check(self) -> None:
        if not self._is_wanted():
            raise CallEndedError
        if on_check := self.on_check:
            on_check()

    def begin(self, stage: Stage) -> None:
        """End the stage before, and begin this one."""
        self.check()
        self._switch(stage)
        self._on_stage(stage)

    @contextmanager
    def interrupted_by(self, stage: Stage) -> Iterator[None]:
        interrupted = self._current
        self._switch(stage)
        yield
        self._switch(interrupted[0] if interrupted else None)

    def end(self) -> dict[Stage, float]:
        """End the last stage, and return the seconds spent in each."""
        self._switch(None)
        seconds: dict[Stage, float] = defaultdict(float)
        for stage, begun, ended in self.intervals:
            seconds[stage] += ended - begun
        return seconds

    def _switch(self, stage: Stage | None) -> None:
        now, current = time.perf_counter(), self._current
        if current:
            self.intervals.append((*current, now))
        self._current = (stage, now) if stage else None
