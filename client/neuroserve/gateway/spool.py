"""The studies that a running gateway holds: their room, their turn and their end."""

import math
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuroserve.gateway.failures import SpoolFullError
from neuroserve.gateway.layout import Layout, Phase, Request, State, key_of, make_folder, sync

_INTERRUPTED_FACTOR = 10  # of the quiet time
_LEAST_INTERRUPTED_SECONDS = 10
_RECORD_SECONDS = 90 * 24 * 3600
_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class Policy:
    capacity_bytes: int
    quiet_seconds: float
    keep_seconds: float
    keep_set_aside_seconds: float


@dataclass(eq=False)
class Study:
    folder: Path
    state: State
    size_bytes: int = 0
    senders: set[object] = field(default_factory=set)  # open associations
    last_arrival: float = field(default_factory=time.monotonic)
    changes: int = 0  # tells whether an analysis still covers the study when it ends
    is_busy: bool = False
    was_pulled: bool = False  # since it was last analyzed
    failures: int = 0
    refusals: int = 0
    not_before: float = 0

    @property
    def name(self) -> str:
        """For the log."""
        return f"study {self.folder.name[:8]}"


class Spool:
    """`lock` guards every Study."""

    def __init__(self, layout: Layout, policy: Policy) -> None:
        self.layout = layout
        self.policy = policy
        self.lock = threading.Condition()
        self.used_bytes = 0
        self._studies: dict[str, Study] = {}
        for state in layout.states():
            study = self._study(state.study_uid)
            study.state = state
            self._grow(study, sum(map(_room_of, layout.instances(state.study_uid))))

    def add(self, uids: tuple[str, str, str], content: bytes, sender: object) -> None:
        """Returns once the instance is on disk. `uids` are of its study, series and itself."""
        study_uid, series_uid, instance_uid = uids
        name = f"instances/{key_of(series_uid)}-{key_of(instance_uid)}.dcm"
        path = self.layout.studies / key_of(study_uid) / name
        with self.lock:
            study = self._study(study_uid)
            study.senders.add(sender)
            study.last_arrival = time.monotonic()
            if path.exists() and path.read_bytes() == content:
                if study.state.to_analyze:
                    self.update(study, interrupted=True)
                return
        try:
            with self.layout.staged(content) as staged, self.lock:
                growth = _room_of(staged) - _room_of(path)
                self._make_room(growth)
                self.update(study, to_analyze=True, interrupted=True, expired=False)
                make_folder(path.parent)
                staged.replace(path)
                study.changes += 1
                self._grow(study, growth)
            sync(path.parent)
        except (OSError, SpoolFullError):
            with self.lock:  # however this association ends, the study is not whole
                study.senders.discard(sender)
            raise

    def part_with(self, sender: object, *, in_good_order: bool) -> None:
        with self.lock:
            for study in self._studies.values():
                if sender in study.senders:
                    study.senders.remove(sender)
                    if in_good_order and not study.senders:
                        self.update(study, interrupted=False)
            self.lock.notify_all()

    def update(self, study: Study, **changes: Any) -> None:
        with self.lock:
            state = study.state.model_copy(update=changes)
            if state != study.state:
                make_folder(study.folder)
                self.layout.write(study.folder / "state.json", state.model_dump_json().encode())
                study.state = state

    def take(self) -> Study:
        """Wait for a study whose turn has come. The caller must `release` it."""
        with self.lock:
            while True:
                study = min(self._studies.values(), key=self._due, default=None)
                wait = self._due(study) - time.monotonic() if study else math.inf
                if study and wait <= 0:
                    study.is_busy = True
                    return study
                self.lock.wait(min(wait, _LEAST_INTERRUPTED_SECONDS))

    def release(self, study: Study) -> None:
        with self.lock:
            study.is_busy = False
            self.lock.notify_all()

    def take_requests(self) -> None:
        for path in self.layout.requests.iterdir():
            request = Request.model_validate_json(path.read_bytes())
            with self.lock:
                study = self._study(request.study_uid)
                if study.is_busy:
                    continue
                self.update(
                    study,
                    to_analyze=True,
                    to_pull=request.pull or study.state.to_pull,
                    interrupted=bool(study.senders),
                    delivered=False,
                    expired=False,
                    used_series={} if request.as_it_is else study.state.used_series,
                )
                study.failures = study.refusals = study.not_before = 0
                study.last_arrival = study.last_arrival if study.senders else -math.inf
                self.lock.notify_all()
            path.unlink()

    def expire(self) -> None:
        keep = {
            Phase.DONE: self.policy.keep_seconds,
            Phase.SET_ASIDE: self.policy.keep_set_aside_seconds,
            Phase.EXPIRED: _RECORD_SECONDS,
        }
        with self.lock:
            for study in self._idle():
                if time.time() > study.state.ended_at + keep.get(study.state.phase, math.inf):
                    self._drop(study)

    def phases(self) -> Counter[Phase]:
        with self.lock:
            return Counter(study.state.phase for study in self._studies.values())

    def _study(self, study_uid: str) -> Study:
        if study_uid not in self._studies:
            folder = self.layout.studies / key_of(study_uid)
            self._studies[study_uid] = Study(folder, State(study_uid=study_uid, expired=True))
        return self._studies[study_uid]

    def _due(self, study: Study) -> float:
        if study.is_busy or study.state.phase not in (Phase.WAITING, Phase.DELIVERING):
            return math.inf
        if study.state.to_deliver:
            return study.not_before
        quiet = self.policy.quiet_seconds
        if study.state.interrupted:
            quiet = max(_INTERRUPTED_FACTOR * quiet, _LEAST_INTERRUPTED_SECONDS)
        return max(study.not_before, study.last_arrival + quiet)

    def _idle(self) -> list[Study]:
        return [study for study in self._studies.values() if not (study.is_busy or study.senders)]

    def _grow(self, study: Study, size_bytes: int) -> None:
        study.size_bytes += size_bytes
        self.used_bytes += size_bytes

    def _make_room(self, size_bytes: int) -> None:
        """Only studies whose results have reached the PACS give way, the oldest first."""
        most = self.policy.capacity_bytes - size_bytes
        if self.used_bytes <= most:
            return
        done = [study for study in self._idle() if study.state.phase is Phase.DONE]
        if self.used_bytes - sum(study.size_bytes for study in done) > most:
            raise SpoolFullError("The spool is full of unfinished studies.")
        done.sort(key=lambda study: study.state.ended_at, reverse=True)
        while self.used_bytes > most:
            self._drop(done.pop())

    def _drop(self, study: Study) -> None:
        """Its record outlives its images, so that a late series is known to be late."""
        is_remembered = study.state.report and not study.state.expired
        for folder in ("instances", "results") if is_remembered else ("instances", "results", ""):
            with suppress(FileNotFoundError):
                shutil.rmtree(study.folder / folder)
        self._grow(study, -study.size_bytes)
        if is_remembered:
            self.update(study, expired=True, delivered=False)
        else:
            del self._studies[study.state.study_uid]


def _room_of(path: Path) -> int:
    return -(-path.stat().st_size // _BLOCK_BYTES) * _BLOCK_BYTES if path.exists() else 0
