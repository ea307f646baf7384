"""The asyncio client."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self, TypeVar, Unpack, cast

import grpc

from neuroserve import wire
from neuroserve.connection import Connection, Link
from neuroserve.imputing import ImputeOptions, ImputeRequest
from neuroserve.inputs import Source
from neuroserve.private_server import PrivateServer
from neuroserve.retries import Attempts
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.impute_pb2 import ImputeResponse

if TYPE_CHECKING:
    from neuroserve.v1.service_pb2_grpc import NeuroserveServiceAsyncStub

_Answer = TypeVar("_Answer")


class AsyncClient:
    """`Client` with coroutines. Make it inside the event loop that will use it."""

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
        self._link = Link(connection, Connection.async_channel)

    async def classify(
        self, case: Source, **options: Unpack[wire.ClassifyOptions]
    ) -> pb.ClassifyResponse:
        request = await asyncio.to_thread(wire.Request, case, options)

        async def attempt(timeout: float) -> pb.ClassifyResponse:
            if request.streams:
                parts = request.parts(pb.ClassifyVolumeRequest)
                return wire.as_unary(await self._stub.ClassifyVolume(parts, timeout=timeout))
            return await self._stub.Classify(request.to_classify(), timeout=timeout)

        return await self._retrying(attempt, options.get("timeout"))

    async def segment(
        self, case: Source, **options: Unpack[wire.SegmentOptions]
    ) -> pb.SegmentResponse:
        request = await asyncio.to_thread(wire.Request, case, options)

        async def attempt(timeout: float) -> pb.SegmentResponse:
            if not request.streams:
                whole = pb.SegmentRequest(inputs=request.inputs, options=request.options)
                return await self._stub.Segment(whole, timeout=timeout)
            assembler = wire.Assembler(pb.SegmentResponse(), options.get("on_stage"))
            parts = request.parts(pb.SegmentVolumeRequest)
            async for part in self._stub.SegmentVolume(parts, timeout=timeout):
                assembler.add(part)
            return assembler.answer()

        return await self._retrying(attempt, options.get("timeout"))

    async def report_not_analyzed(
        self, case: Source, reason: str, **options: Unpack[wire.SegmentOptions]
    ) -> pb.ReportNotAnalyzedResponse:
        request = (await asyncio.to_thread(wire.Request, case, options)).not_analyzed(reason)
        return await self._retrying(
            lambda left: self._stub.ReportNotAnalyzed(request, timeout=left), options.get("timeout")
        )

    async def impute(self, case: Source, **options: Unpack[ImputeOptions]) -> ImputeResponse:
        request = await asyncio.to_thread(ImputeRequest, case, options)

        async def attempt(timeout: float) -> ImputeResponse:
            if not request.streams:
                return await self._stub.Impute(request.whole(), timeout=timeout)
            assembler = wire.Assembler(ImputeResponse(), options.get("on_stage"))
            async for part in self._stub.ImputeVolume(request.parts(), timeout=timeout):
                assembler.add(part)
            return assembler.answer()

        return await self._retrying(attempt, options.get("timeout"))

    async def models(self) -> list[pb.Model]:
        async def attempt(timeout: float) -> list[pb.Model]:
            answer = await self._stub.ListModels(pb.ListModelsRequest(), timeout=timeout)
            return list(answer.models)

        return await self._retrying(attempt, None)

    async def close(self) -> None:
        for channel in self._link.channels:
            await channel.close(None)
        if self._private:
            await asyncio.to_thread(self._private.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _stub(self) -> "NeuroserveServiceAsyncStub":
        return cast("NeuroserveServiceAsyncStub", self._link.stub)

    async def _retrying(
        self, attempt: Callable[[float], Awaitable[_Answer]], timeout: float | None
    ) -> _Answer:
        attempts = Attempts(self.address, self._timeout if timeout is None else timeout)
        while True:
            try:
                return await attempt(attempts.remaining)
            except grpc.RpcError as error:
                await asyncio.sleep(attempts.pause_after(error))
