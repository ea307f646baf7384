"""Send the calls: from a number of callers, or at a rate whatever the answers do."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

import grpc

from neuroserve.connection import Connection, Link
from neuroserve.errors import CallError
from neuroserve.load.tally import NOT_SENT, Result, Tally
from neuroserve.load.workload import RPCS, Job, Workload
from neuroserve.retries import Attempts
from neuroserve.v1 import service_pb2 as pb

_MOST_IN_FLIGHT = 10_000
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Plan:
    """A closed loop of `callers` or an open one at `rate`, until `seconds` or `count` is up."""

    callers: int | None = None
    rate: float | None = None
    seconds: float = math.inf
    count: int | None = None
    poisson: bool = False


OnProgress = Callable[[float, Tally], None]  # with the seconds so far


class Driver:
    def __init__(
        self, connection: Connection, workload: Workload, timeout: float, retry: bool
    ) -> None:
        self._link = Link(connection, Connection.async_channel)
        self._address = connection.address
        self._jobs = workload.jobs()
        self._timeout = timeout
        self._retry = retry
        self.is_stopped = False  # once set, no further call is sent

    async def connect(self) -> None:
        """Raises CallError if no server lets this client in."""
        await self._retrying(Job("ListModels", [pb.ListModelsRequest()]), self._timeout, Tally())

    async def close(self) -> None:
        for channel in self._link.channels:
            await channel.close(None)

    async def run(self, plan: Plan, on_progress: OnProgress = lambda *_: None) -> Result:
        """Every call that is sent is waited for and counted."""
        tally, jobs = Tally(), islice(takewhile(self._goes_on, self._jobs), plan.count)
        started, cpu = time.perf_counter(), time.process_time()
        ticker = asyncio.create_task(_tick(started, tally, on_progress))
        try:
            if plan.rate:
                await self._open_loop(plan, plan.rate, jobs, started, tally)
            else:
                ends = started + plan.seconds
                await asyncio.gather(
                    *(self._caller(jobs, ends, tally) for _ in range(plan.callers or 1))
                )
        finally:
            ticker.cancel()
        seconds = time.perf_counter() - started
        return tally.result(plan.callers, plan.rate, seconds, (time.process_time() - cpu) / seconds)

    def _goes_on(self, _: Job) -> bool:
        return not self.is_stopped

    async def _caller(self, jobs: Iterator[Job], ends: float, tally: Tally) -> None:
        while (now := time.perf_counter()) < ends and (job := next(jobs, None)):
            await self._call(job, now, tally, False)

    async def _open_loop(
        self, plan: Plan, rate: float, jobs: Iterator[Job], started: float, tally: Tally
    ) -> None:
        in_flight: set[asyncio.Task[None]] = set()
        rng, offset = random.Random(0), 0.0
        for sent, job in enumerate(jobs, 1):
            if len(in_flight) < _MOST_IN_FLIGHT:
                task = asyncio.create_task(self._call(job, started + offset, tally, True))
                in_flight.add(task)
                task.add_done_callback(in_flight.discard)
            else:
                tally.failed(job.rpc, NOT_SENT, f"{_MOST_IN_FLIGHT:,} calls were in flight.")
            offset = offset + rng.expovariate(rate) if plan.poisson else sent / rate
            if (
                wait := started + min(offset, plan.seconds) - time.perf_counter()
            ) > 0 or not sent % 32:
                await asyncio.sleep(wait)
            if offset >= plan.seconds:
                break
        await asyncio.gather(*in_flight)

    async def _call(self, job: Job, planned: float, tally: Tally, is_scheduled: bool) -> None:
        """Latency counts from `planned`, so a late send hides no slowness."""
        if is_scheduled:
            tally.woke_late(time.perf_counter() - planned)
        try:
            if self._retry:
                answer = await self._retrying(job, self._timeout, tally)
            else:
                answer = await self._attempt(job, self._timeout)
        except grpc.aio.AioRpcError as error:
            tally.failed(job.rpc, error.code().name, error.details() or "")
        except CallError as error:
            tally.failed(job.rpc, error.code.name, error.message)
        else:
            answer = getattr(answer, "summary", answer)
            stages = answer.info.stage_seconds if hasattr(answer, "info") else {}
            tally.succeeded(job.rpc, time.perf_counter() - planned, stages)

    async def _retrying(self, job: Job, timeout: float, tally: Tally) -> Any:
        attempts = Attempts(self._address, timeout)
        while True:
            try:
                return await self._attempt(job, attempts.remaining)
            except grpc.RpcError as error:
                await asyncio.sleep(attempts.pause_after(error))
                tally.retries += 1

    async def _attempt(self, job: Job, timeout: float) -> Any:
        method = RPCS[job.rpc]
        request = iter(job.messages) if method.client_streaming else job.messages[0]
        call = getattr(self._link.stub, job.rpc)(request, timeout=timeout)
        if not method.server_streaming:
            return await call
        last = None
        async for part in call:
            last = part
        return last


async def _tick(started: float, tally: Tally, on_progress: OnProgress) -> None:
    """How late this wakes is how long sends and answers wait for the load test itself."""
    while True:
        due = time.perf_counter() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        tally.woke_late(time.perf_counter() - due)
        on_progress(time.perf_counter() - started, tally)
