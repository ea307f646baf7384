"""The stages of one call."""

import time
from collections import defaultdict
from collections.abc import Callable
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
        self._seconds: dict[Stage, float] = defaultdict(float)
        self._current: tuple[Stage, float] | None = None

    def check(self) -> None:
        if not self._is_wanted():
            raise CallEndedError

    def begin(self, stage: Stage) -> None:
        """End the stage before, and begin this one."""
        self.check()
        self.end()
        self._current = stage, time.perf_counter()
        self._on_stage(stage)

    def end(self) -> dict[Stage, float]:
        """End the last stage, and return the seconds spent in each."""
        if self._current:
            stage, started = self._current
            self._seconds[stage] += time.perf_counter() - started
            self._current = None
        return self._seconds
