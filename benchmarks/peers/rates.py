"""Classify calls a second. One caller, which sends ready bytes, drives every server."""

import os
import signal
import subprocess
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

import grpc
from tritonclient.grpc.service_pb2 import ModelInferRequest

from benchmarks.peers.pipeline import MODEL
from benchmarks.processes import tree_cpu_seconds
from neuroserve import file_input
from neuroserve.v1.service_pb2 import ClassifyRequest
from tests.support import ROOT, running_server

CORES = len(os.sched_getaffinity(0))
PEERS = ("kserve", "triton")
SET_UPS = ((CORES, 1), (CORES + 1, 1), (1, CORES))  # model instances, and threads for each
_PORTS = count(18000, 10)


@dataclass(frozen=True)
class Target:
    address: str
    pid: int
    method: str
    encode: Callable[[bytes], bytes]


@contextmanager
def ours(*arguments: str) -> Iterator[Target]:
    def encode(picture: bytes) -> bytes:
        return ClassifyRequest(inputs=[file_input(picture)]).SerializeToString()

    with running_server(*arguments) as server:
        method = "/neuroserve.v1.NeuroserveService/Classify"
        yield Target(server.address, server.process.pid, method, encode)


@contextmanager
def peer(name: str, environments: Path, bundle: Path, set_up: tuple[int, int]) -> Iterator[Target]:
    def encode(picture: bytes) -> bytes:
        request = ModelInferRequest(model_name=MODEL, raw_input_contents=[picture])
        request.inputs.add(name="picture", datatype="UINT8", shape=[len(picture)])
        return request.SerializeToString()

    python, port = environments / name / "bin/python", next(_PORTS)
    command = [python, "-m", f"benchmarks.peers.{name}_app", bundle, *map(str, (port, *set_up))]
    paths = {
        "PYTHONPATH": f"{ROOT}:{ROOT / 'server'}",
        "PATH": f"{python.parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
    }
    with (environments / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            command, env=os.environ | paths, stdout=log, stderr=log, start_new_session=True
        )
    try:
        method = "/inference.GRPCInferenceService/ModelInfer"
        yield Target(f"127.0.0.1:{port}", process.pid, method, encode)
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # with the processes that it started
        process.wait()


def rate(targets: list[Target], pictures: dict[bytes, str], seconds: float) -> tuple[float, float]:
    """Calls a second, and a server CPU-second. Each answer must hold its picture's label."""
    channels = [grpc.insecure_channel(target.address) for target in targets]
    jobs = [
        (channel.unary_unary(target.method), target.encode(picture), label.encode())
        for picture, label in pictures.items()
        for channel, target in zip(channels, targets, strict=True)
    ]
    _wait_until_ready(*jobs[0][:2])
    for send, request, label in jobs:
        if label not in send(request):
            raise SystemExit(f"{targets[0].method} gave another label than bare onnxruntime.")
    _closed_loop(jobs, 1)
    cpu = sum(tree_cpu_seconds(target.pid) for target in targets)
    started, calls = time.perf_counter(), _closed_loop(jobs, seconds)
    elapsed = time.perf_counter() - started
    cpu = sum(tree_cpu_seconds(target.pid) for target in targets) - cpu
    for channel in channels:
        channel.close()
    return calls / elapsed, calls / cpu


def _wait_until_ready(send: grpc.UnaryUnaryMultiCallable, request: bytes) -> None:
    for _ in range(120):
        if not send.future(request, timeout=60).exception():
            return
        time.sleep(0.5)
    send(request)


def _closed_loop(jobs: list[tuple], seconds: float) -> int:
    turns, ends, answers = cycle(jobs), time.perf_counter() + seconds, []

    def caller() -> None:
        while time.perf_counter() < ends:
            send, request, _ = next(turns)
            answers.append(send(request))

    callers = [threading.Thread(target=caller) for _ in range(3 * CORES)]
    for thread in callers:
        thread.start()
    for thread in callers:
        thread.join()
    return len(answers)
