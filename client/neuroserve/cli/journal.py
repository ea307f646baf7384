"""Each case's answer, kept as it arrives: a batch resumes from it, and makes its CSV of it."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from neuroserve.cases import Case
from neuroserve.cli.records import Record
from neuroserve.cli.spreadsheet import is_results_table, write_results
from neuroserve.errors import NeuroserveError

_FORMAT_VERSION = 1


class Journal:
    """Lies beside `table`, as lines of JSON. It resumes if it is given the server's `versions`.

    With `keeps_earlier`, the table also lists the cases of earlier runs.
    """

    def __init__(
        self,
        table: Path,
        settings: object,
        versions: dict[str, str] | None,
        *,
        keeps_earlier: bool = False,
    ) -> None:
        self._table, self._settings, self._keeps_earlier = table, settings, keeps_earlier
        self._path = table.with_name(f".{table.name}.journal")
        self._versions = versions or {}
        try:
            if table.exists() and not is_results_table(table):
                raise NeuroserveError(
                    f"{table} is no table of results. Move it, or write elsewhere."
                )
            table.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a" if versions or keeps_earlier else "w"):
                self._earlier = self._read() if versions else {}
        except OSError as error:
            raise NeuroserveError(f"{table} cannot be written: {error.strerror}.") from None

    def answer(self, case: Case, work: Callable[[Case], Record]) -> Record:
        """An earlier answer holds while the files, settings, model and outputs are unchanged."""
        stamp = self._stamp(case)
        entry = self._earlier.get(_place(case.path), {})
        record: Record = entry.get("record", {})
        holds = (
            stamp is not None
            and entry.get("stamp") == stamp
            and "error" not in record
            and self._versions.get(record["model"]) == record["model_version"]
            and all(Path(path).is_file() for path in _outputs(record))
        )
        if holds and record["input"] == case.path:
            return record
        return self.add(record | {"input": case.path} if holds else work(case), stamp)

    def add(self, record: Record, stamp: str | None = None) -> Record:
        entry = {"format_version": _FORMAT_VERSION, "place": _place(record["input"])}
        line = json.dumps(entry | {"stamp": stamp, "record": record})
        with self._path.open("ab", buffering=0) as file:  # one write, so that lines never mix
            file.write(f"\n{line}".encode())
        return record

    def write_table(self, paths: list[str]) -> None:
        entries = self._read()
        own = dict.fromkeys(map(_place, paths))
        earlier = [place for place in entries if place not in own and self._keeps_earlier]
        places = [place for place in (*earlier, *own) if place in entries]
        try:
            write_results(self._table, [entries[place]["record"] for place in places])
        except OSError as error:
            raise NeuroserveError(
                f"{self._table} cannot be written: {error.strerror}. Then run again with --resume."
            ) from None

    def _read(self) -> dict[str, Record]:
        entries = {}
        for line in self._path.read_bytes().splitlines():
            with suppress(ValueError):  # cut off by a crash
                entry = json.loads(line)
                if entry["format_version"] <= _FORMAT_VERSION:
                    entries[entry["place"]] = entry
        return entries

    def _stamp(self, case: Case) -> str | None:
        files = {f if isinstance(f, Path) else Path(str(f.root.filename)) for f in case.files}
        try:
            states = [(file.name, file.stat()) for file in sorted(files)]
        except OSError:  # the work will name the cause
            return None
        facts = [self._settings, [(name, s.st_size, s.st_mtime_ns) for name, s in states]]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _place(path: str) -> str:
    return os.path.realpath(path)


def _outputs(record: Record) -> list[str]:
    paths = [record.get(kind) for kind in ("mask", "overlay", "report")]
    return list(filter(None, [*paths, *record.get("dicom", {}).values()]))
