"""The spool on disk. Every name in it is a digest, so nothing from the network becomes a path.

format                      the version of this layout
lock                        held by the running gateway
requests/STUDY              from `gateway retry` and `gateway pull`
studies/STUDY/state.json
studies/STUDY/instances/SERIES-INSTANCE.dcm
studies/STUDY/results/N.dcm
"""

import fcntl
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ValidationError

from neuroserve.errors import NeuroserveError

FORMAT_VERSION = 1


class Phase(StrEnum):
    WAITING = "waiting"
    DELIVERING = "delivering"
    DONE = "done"
    SET_ASIDE = "set_aside"
    EXPIRED = "expired"


class Report(BaseModel):
    series_instance_uid: str
    sop_instance_uid: str


class State(BaseModel):
    study_uid: str
    to_analyze: bool = False
    to_pull: bool = False
    to_deliver: int = 0  # the number of files in results/
    interrupted: bool = False  # its sender has not ended in good order
    delivered: bool = False  # an unchanged report need not be sent again
    report: Report | None = None  # the latest
    predecessor: Report | None = None  # the one that it names
    used_series: dict[str, int] = {}  # how many instances of each went into it
    reason: str | None = None  # why it is set aside
    last_failure: str | None = None
    ended_at: float = 0  # seconds since 1970
    expired: bool = False  # only this record is left

    @property
    def phase(self) -> Phase:
        if self.to_deliver:
            return Phase.DELIVERING
        if self.to_analyze or self.to_pull:
            return Phase.WAITING
        if self.expired:
            return Phase.EXPIRED
        return Phase.SET_ASIDE if self.reason else Phase.DONE


class Request(BaseModel):
    study_uid: str
    pull: bool = False
    as_it_is: bool = False  # even if series of its last report are gone


def is_uid(text: str) -> bool:
    """Leading zeros pass, since scanners write them."""
    return len(text) <= 64 and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)+", text))


def key_of(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:24]


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.studies, self.requests, self.staging = (
            root / name for name in ("studies", "requests", "staging")
        )

    def check(self) -> None:
        try:
            version = int((self.root / "format").read_text())
        except (FileNotFoundError, ValueError):
            raise NeuroserveError(f"{self.root} is no spool. Check --spool.") from None
        if version > FORMAT_VERSION:
            raise NeuroserveError(f"{self.root} is from a later release. Upgrade neuroserve.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the spool if need be, and be the only gateway on it."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        names = {path.name for path in self.root.iterdir()} - {"lost+found", "lock", "staging"}
        if names:
            self.check()
        self.root.chmod(0o700)
        with (self.root / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise NeuroserveError(f"Another gateway runs on the spool {self.root}.") from None
            make_folder(self.staging)
            for leftover in self.staging.iterdir():
                leftover.unlink()
            self.write(self.root / "format", b"%d\n" % FORMAT_VERSION)
            make_folder(self.studies)
            make_folder(self.requests)
            yield

    def states(self) -> Iterator[State]:
        for path in self.studies.glob("*/state.json"):
            try:
                with suppress(FileNotFoundError):  # a running gateway has just removed it
                    yield State.model_validate_json(path.read_bytes())
            except ValidationError:
                raise NeuroserveError(f"{path} is damaged. Remove its folder.") from None

    def instances(self, study_uid: str) -> list[Path]:
        return sorted((self.studies / key_of(study_uid)).glob("instances/*"))

    def ask(self, request: Request) -> None:
        self.write(self.requests / key_of(request.study_uid), request.model_dump_json().encode())

    @contextmanager
    def staged(self, content: bytes) -> Iterator[Path]:
        """A private file that has reached the disk, to be renamed into its place."""
        handle, name = tempfile.mkstemp(dir=self.staging)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(handle)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def write(self, path: Path, content: bytes) -> None:
        """A crash leaves the old file or the new one."""
        with self.staged(content) as staged:
            staged.replace(path)
        sync(path.parent)


def make_folder(path: Path) -> None:
    with suppress(FileExistsError):
        path.mkdir(0o700)
        sync(path.parent)


def sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
