"""The gateway's calls to the server."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from neuroserve.client import Client
from neuroserve.errors import REFUSALS, CallError, CaseError, NeuroserveError
from neuroserve.gateway.failures import DownError, RefusedError
from neuroserve.gateway.layout import Report, key_of
from neuroserve.v1.transfer_pb2 import ReportReference
from neuroserve.wire import HEADER_BYTES

_AWAY = ("UNAVAILABLE", "UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED")
_MOST_SLICES = 2048  # a series of more files is a time series, which would only be left out
_LARGEST_STUDY_BYTES = 2**31

Files = dict[str, list[Path]]  # by series


@dataclass(frozen=True)
class Answer:
    results: list[bytes]  # the report comes last; none for a study without brain MR
    used_series: list[str]
    reason: str | None  # why it was not analyzed


class Analyst:
    def __init__(
        self, connect: Callable[[], Client], model: str, thorough: bool, *, is_private: bool
    ) -> None:
        self._connect = connect
        self._model = model
        self._thorough = thorough
        self._is_private = is_private
        self._lock = threading.Lock()
        self._client = connect()

    def analyze(self, series: Files, predecessor: Report | None) -> Answer:
        usable = [files for files in series.values() if len(files) <= _MOST_SLICES]
        paths = [path for files in usable or series.values() for path in files]
        if sum(path.stat().st_size for path in paths) > _LARGEST_STUDY_BYTES:
            return self.give_up(series, "The study is larger than 2 GiB.", predecessor)
        try:
            with self._calling() as client:
                answer = client.segment(
                    [path.read_bytes() for path in paths],
                    outputs=("dicom_seg", "dicom_sr"),
                    predecessor=_reference(predecessor),
                    model=self._model,
                    thorough=self._thorough,
                )
        except CaseError as refusal:
            return self.give_up(series, str(refusal), predecessor)
        used = [key_of(one.series_instance_uid) for one in answer.classification.series]
        return Answer([output.content for output in answer.outputs], used, None)

    def give_up(self, series: Files, reason: str, predecessor: Report | None) -> Answer:
        headers = []
        for first, *_ in series.values():
            with first.open("rb") as file:
                headers.append(file.read(HEADER_BYTES))
        try:
            with self._calling() as client:
                answer = client.report_not_analyzed(
                    headers, reason, predecessor=_reference(predecessor), model=self._model
                )
        except (CaseError, RefusedError):
            return Answer([], [], reason)
        return Answer([answer.report.content], [], reason)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _calling(self) -> Iterator[Client]:
        client = self._client
        try:
            yield client
        except CallError as error:
            if error.code.name in REFUSALS:
                if self._model and self._model not in {model.name for model in client.models()}:
                    raise DownError(f"The server has no model {self._model!r}.") from None
                raise CaseError(str(error)) from None
            if error.code.name not in _AWAY:
                raise RefusedError(str(error)) from None
            with self._lock:
                if self._is_private and self._client is client:
                    self._client = self._connect()
                    client.close()
            raise DownError(str(error)) from None
        except NeuroserveError as error:  # such as a token that cannot be read
            raise DownError(str(error)) from None


def _reference(report: Report | None) -> ReportReference | None:
    return ReportReference(**report.model_dump()) if report else None
