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
from typing import Any

import grpc
from tritonclient.grpc.service_pb2 import ModelInferRequest

from benchmarks.peers.pipeline import MODEL
from benchmarks.processes import tree_cpu_seconds
from neuroserve import file_input
from neuroserve.v1.service_pb2 import ClassifyRequest, ClassifyResponse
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
    is_led_by: Callable[[bytes, str], bool]  # an answer, and the label that should be likeliest


@contextmanager
def ours(*arguments: str) -> Iterator[Target]:
    def encode(picture: bytes) -> bytes:
        return ClassifyRequest(inputs=[file_input(picture)]).SerializeToString()

    def is_led_by(answer: bytes, label: str) -> bool:
        probabilities = ClassifyResponse.FromString(answer).classification.probabilities
        return probabilities[label] == max(probabilities.values())

    with running_server(*arguments) as server:
        method = "/neuroserve.v1.NeuroserveService/Classify"
        yield Target(server.address, server.process.pid, method, encode, is_led_by)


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
        address = f"127.0.0.1:{port}"
        yield Target(address, process.pid, method, encode, lambda a, label: label.encode() in a)
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # with the processes that it started
        process.wait()


def rate(targets: list[Target], pictures: dict[bytes, str], seconds: float) -> tuple[float, float]:
    """Calls a second, and a server CPU-second. Each answer must hold its picture's label."""
    channels = [grpc.insecure_channel(target.address) for target in targets]
    jobs = [
        (channel.unary_unary(target.method), target.encode(picture), label)
        for picture, label in pictures.items()
        for channel, target in zip(channels, targets, strict=True)
    ]
    _wait_until_ready(*jobs[0][:2])
    for send, request, label in jobs:
        if not targets[0].is_led_by(send(request), label):
            raise SystemExit(f"{targets[0].method} gave another label than bare onnxruntime.")
    _closed_loop(jobs, 1)
    cpu = sum(tree_cpu_seconds(target.pid) for target in targets)
    started, calls = time.perf_counter(), _closed_loop(jobs, seconds)
    elapsed = time.perf_counter() - started
    cpu = sum(tree_cpu_seconds(target.pid) for target in targets) - cpu
    for channel in channels:
        channel.close()
    return calls / elapsed, calls / cpu


def bare_rate(infer: Callable[[Any], object], tensors: list[Any], seconds: float) -> float:
    """Calls a CPU-second with every core at work, as it is under a server."""
    cpu = time.process_time()
    calls = _closed_loop([(infer, tensor, None) for tensor in tensors], seconds, CORES)
    return calls / (time.process_time() - cpu)


def _wait_until_ready(send: grpc.UnaryUnaryMultiCallable, request: bytes) -> None:
    for _ in range(120):
        if not send.future(request, timeout=60).exception():
            return
        time.sleep(0.5)
    send(request)


def _closed_loop(jobs: list[tuple], seconds: float, at_once: int = 3 * CORES) -> int:
    turns, ends, answers = cycle(jobs), time.perf_counter() + seconds, []

    def caller() -> None:
        while time.perf_counter() < ends:
            send, request, _ = next(turns)
            answers.append(send(request))

    callers = [threading.Thread(target=caller) for _ in range(at_once)]
    for thread in callers:
        thread.start()
    for thread in callers:
        thread.join()
    return len(answers)
