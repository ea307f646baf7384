"""The blocking client."""

import os
import time
from collections.abc import Callable
from typing import Self, TypeVar, Unpack, cast

import grpc

from neuroserve import wire
from neuroserve.connection import Connection, Link
from neuroserve.imputing import ImputeOptions, ImputeRequest
from neuroserve.inputs import Source
from neuroserve.private_server import PrivateServer
from neuroserve.retries import Attempts
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.impute_pb2 import ImputeResponse
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub

_Answer = TypeVar("_Answer")


class Client:
    """Calls the server at HOST:PORT or a `Connection`, or a private one. Threads can share it.

    `models` is the bundle folder of a private server. `timeout` is each call's deadline.
    """

    def __init__(
        self,
        server: str | Connection | None = None,
        *,
        timeout: float = wire.DEFAULT_TIMEOUT_SECONDS,
        models: str | os.PathLike[str] | None = None,
    ) -> None:
        self._private = None if server else PrivateServer(models)
        self.address = self._private.address if self._private else str(server)
        self._timeout = timeout
        connection = server if isinstance(server, Connection) else Connection(self.address)
        self._link = Link(connection, Connection.channel)

    def classify(
        self, case: Source, **options: Unpack[wire.ClassifyOptions]
    ) -> pb.ClassifyResponse:
        """`case` is a path, bytes, an array or an Input, or a list of them from one patient.

        Patient records are a table's path, a dict by column name, or a list of dicts.
        """
        request = wire.Request(case, options)

        def attempt(timeout: float) -> pb.ClassifyResponse:
            if request.streams:
                parts = request.parts(pb.ClassifyVolumeRequest)
                return wire.as_unary(self._stub.ClassifyVolume(parts, timeout=timeout))
            return self._stub.Classify(request.to_classify(), timeout=timeout)

        return self._retrying(attempt, options.get("timeout"))

    def segment(self, case: Source, **options: Unpack[wire.SegmentOptions]) -> pb.SegmentResponse:
        """As `classify`, with measurements and the `outputs` that are asked for."""
        request = wire.Request(case, options)

        def attempt(timeout: float) -> pb.SegmentResponse:
            if not request.streams:
                whole = pb.SegmentRequest(inputs=request.inputs, options=request.options)
                return self._stub.Segment(whole, timeout=timeout)
            assembler = wire.Assembler(pb.SegmentResponse(), options.get("on_stage"))
            parts = request.parts(pb.SegmentVolumeRequest)
            for part in self._stub.SegmentVolume(parts, timeout=timeout):
                assembler.add(part)
            return assembler.answer()

        return self._retrying(attempt, options.get("timeout"))

    def report_not_analyzed(
        self, case: Source, reason: str, **options: Unpack[wire.SegmentOptions]
    ) -> pb.ReportNotAnalyzedResponse:
        """The DICOM SR for a brain MR study that `segment` refused."""
        request = wire.Request(case, options).not_analyzed(reason)
        return self._retrying(
            lambda left: self._stub.ReportNotAnalyzed(request, timeout=left), options.get("timeout")
        )

    def impute(self, case: Source, **options: Unpack[ImputeOptions]) -> ImputeResponse:
        """Fill the gaps in a table, a scan or an array. `impute_output` finds the results."""
        request = ImputeRequest(case, options)

        def attempt(timeout: float) -> ImputeResponse:
            if not request.streams:
                return self._stub.Impute(request.whole(), timeout=timeout)
            assembler = wire.Assembler(ImputeResponse(), options.get("on_stage"))
            for part in self._stub.ImputeVolume(request.parts(), timeout=timeout):
                assembler.add(part)
            return assembler.answer()

        return self._retrying(attempt, options.get("timeout"))

    def models(self) -> list[pb.Model]:
        def attempt(timeout: float) -> list[pb.Model]:
            return list(self._stub.ListModels(pb.ListModelsRequest(), timeout=timeout).models)

        return self._retrying(attempt, None)

    def close(self) -> None:
        for channel in self._link.channels:
            channel.close()
        if self._private:
            self._private.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _stub(self) -> NeuroserveServiceStub:
        return cast(NeuroserveServiceStub, self._link.stub)

    def _retrying(self, attempt: Callable[[float], _Answer], timeout: float | None) -> _Answer:
        attempts = Attempts(self.address, self._timeout if timeout is None else timeout)
        while True:
            try:
                return attempt(attempts.remaining)
            except grpc.RpcError as error:
                time.sleep(attempts.pause_after(error))
