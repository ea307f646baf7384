import base64
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from neuroserve import CallError
from neuroserve_server.errors import InputError
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED
from tests.support import ROOT, need_program, picture_bytes, run


def test_it_listens_on_loopback_and_reports_health(server):
    assert server.address.startswith("127.0.0.1:")
    assert server.metrics_url.startswith("http://127.0.0.1:")
    with grpc.insecure_channel(server.address) as channel:
        for service in ("", "neuroserve.v1.NeuroserveService"):
            answer = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=service)
            )
            assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_grpcurl_classifies_by_reflection_alone(server, picture):
    request = {"inputs": [{"content": base64.b64encode(picture_bytes(picture)).decode()}]}
    method = "neuroserve.v1.NeuroserveService/Classify"
    command = [need_program("grpcurl"), "-plaintext", "-d", "@", server.address, method]
    answer = subprocess.check_output(command, input=json.dumps(request), text=True)
    assert json.loads(answer)["classification"]["label"] == "glioma"


def test_metrics_count_calls_stages_and_statuses(server, client, picture):
    wanted = [
        ("neuroserve_calls_total", {"status": "OK"}, 1),
        ("neuroserve_calls_total", {"status": "INVALID_ARGUMENT"}, 1),
        ("neuroserve_call_duration_seconds_count", {}, 2),
        ("neuroserve_stage_duration_seconds_count", {"stage": "queue"}, 2),
        ("neuroserve_stage_duration_seconds_count", {"stage": "infer"}, 1),
        ("neuroserve_calls_in_flight", {}, 0),
    ]
    before = [server.metric(name, rpc="Classify", **labels) for name, labels, _ in wanted]
    version = client.classify(picture).info.model_version
    with pytest.raises(CallError):
        client.classify(b"")
    after = [server.metric(name, rpc="Classify", **labels) for name, labels, _ in wanted]
    assert [new - old for new, old in zip(after, before, strict=True)] == [n for *_, n in wanted]
    assert server.metric("neuroserve_model_info", model=DEFAULT_MODEL, version=version) == 1


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("svm.onnx", lambda old: old[:-1] + bytes([old[-1] ^ 1]), "svm.onnx does not match"),
        ("network.onnx", None, "network.onnx cannot be read"),
        ("manifest.json", lambda old: old[:99], "not a manifest"),
        ("manifest.json", lambda old: old.replace(b'"labels"', b'"x"'), "no valid labels"),
        (
            "manifest.json",
            lambda old: old.replace(b'version": 1', b'version": 99'),
            "later release",
        ),
    ],
)
def test_a_damaged_bundle_stops_the_start(tmp_path, name, change, message):
    path = shutil.copytree(SHIPPED / DEFAULT_MODEL, tmp_path / "bundle") / name
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    result = run("neuroserve-server", "--models", tmp_path, "--port=0", "--metrics-port=0")
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_port_in_use_stops_the_start(server):
    environment = os.environ | {"NEUROSERVE_PORT": server.address.split(":")[1]}
    result = run("neuroserve-server", "--metrics-port=0", env=environment)
    assert result.returncode == 1
    assert f"Cannot listen on {server.address}" in result.stderr


def crash(content):
    os.abort()


def hoard(content):
    return np.zeros(2**30, np.uint8)[:1]


def spin(content):
    while True:
        pass


def dawdle(content):
    time.sleep(1)
    return np.frombuffer(content, np.uint8)


def decode(content):
    return {b"crash": crash, b"hoard": hoard, b"spin": spin}.get(content, dawdle)(content)


@pytest.mark.parametrize("fault", [b"crash", b"spin"] + [b"hoard"] * (sys.platform == "linux"))
def test_a_decoder_that_crashes_spins_or_hoards_fails_that_call_only(fault, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with closing(DecoderPool(1, cpu_seconds=0.5)) as pool, ThreadPoolExecutor() as callers:
        other = callers.submit(pool.run, decode, b"other")
        with pytest.raises(InputError, match="damaged"):
            pool.run(decode, fault)
        assert pool.run(decode, b"next").tobytes() == b"next"
        assert other.result().tobytes() == b"other"


def test_linear_algebra_starts_no_threads_of_its_own():
    code = "import neuroserve_server, psutil, scipy.linalg; print(psutil.Process().num_threads())"
    assert run("python", "-c", code, env={}).stdout == "1\n"
