"""Overload, stalls and draining, on real servers with little room."""

import gzip
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from pydicom import uid

from neuroserve import CallError, Client, array_input, file_input, wire
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub
from neuroserve_server.container import usable_cpus, usable_memory_bytes
from neuroserve_server.formats.reading import Input, read_study
from neuroserve_server.limits import Limits, memory_claims
from neuroserve_server.trace import CallEndedError
from tests.dicom import scanner
from tests.support import eventually, nifti_bytes, running_server

Code = grpc.StatusCode
SERVICE = "/neuroserve.v1.NeuroserveService"
MIB = 2**20
CUT_OFF = {Code.CANCELLED, Code.UNAVAILABLE}  # the latter if its connection was past its age


@pytest.fixture(scope="module")
def small():
    """One core, 8 unary places, 2 for streams, and 180 MiB for inputs."""
    options = ["--threads=1", "--max-calls=8", "--memory=1100MiB", "--stall-seconds=2"]
    with running_server(*options, "--max-connection-seconds=1") as server:
        yield server


@pytest.fixture
def channel(small):
    with grpc.insecure_channel(small.address) as opened:
        yield opened
    eventually(lambda: small.metric("neuroserve_calls_in_flight") == 0)
    assert small.metric("neuroserve_memory_reserved_bytes") == 0


@contextmanager
def silent_after(*messages):
    """Gives a maker of request streams that stall."""
    over = threading.Event()

    def stream():
        yield from messages
        over.wait()

    try:
        yield stream
    finally:
        over.set()


def start(size_bytes):
    return pb.ClassifyVolumeRequest(start=pb.Start(size_bytes=size_bytes))


def slice_request(picture):
    return pb.ClassifyRequest(inputs=[array_input(picture)])


def test_stalled_streams_shut_no_slice_out_and_lose_their_place(small, channel, picture):
    stub = NeuroserveServiceStub(channel)
    with silent_after(start(2 * MIB)) as stream, Client(small.address) as client:
        stalled = [stub.ClassifyVolume.future(stream()) for _ in range(2)]
        eventually(lambda: small.metric("neuroserve_calls_in_flight") == 2)
        assert stub.ClassifyVolume.future(stream()).code() == Code.UNAVAILABLE
        assert stub.Classify(slice_request(picture)).classification.label
        assert not any(call.done() for call in stalled)
        assert client.classify(picture, stream=True).classification.label  # after retries
        assert {call.code() for call in stalled} <= CUT_OFF


def test_unary_calls_that_never_send_fill_the_server_only_briefly(channel, picture):
    stub = NeuroserveServiceStub(channel)
    with silent_after() as stream:
        mute = [channel.stream_unary(f"{SERVICE}/Classify").future(stream()) for _ in range(8)]
        eventually(lambda: stub.Classify.future(slice_request(picture)).code() == Code.UNAVAILABLE)
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        assert {call.code() for call in mute} <= CUT_OFF
    eventually(lambda: stub.Classify.future(slice_request(picture)).code() == Code.OK)


def test_a_trickle_counts_as_a_stall(channel):
    def trickle():
        yield start(MIB)
        yield pb.ClassifyVolumeRequest(input={"content": b"."})
        while True:
            time.sleep(0.2)
            yield pb.ClassifyVolumeRequest(more=b".")

    call = NeuroserveServiceStub(channel).ClassifyVolume.future(trickle(), timeout=30)
    assert call.code() in CUT_OFF


def test_a_caller_that_stops_reading_loses_its_place(small, study):
    request = wire.Request(study.images["flair"].T, {"sequence": "flair"})
    before = small.metric("neuroserve_calls_total", rpc="SegmentVolume", status="CANCELLED")
    with grpc.insecure_channel(small.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        unread = NeuroserveServiceStub(channel).SegmentVolume(
            request.parts(pb.SegmentVolumeRequest)
        )
        labels = {"rpc": "SegmentVolume", "status": "CANCELLED"}
        eventually(lambda: small.metric("neuroserve_calls_total", **labels) == before + 1)
        unread.cancel()


def test_memory_bounds_the_inputs_in_flight(small, channel):
    stub = NeuroserveServiceStub(channel)
    assert stub.ClassifyVolume.future(iter([start(200 * MIB)])).code() == Code.RESOURCE_EXHAUSTED
    with silent_after(start(100 * MIB)) as stream:
        first = stub.ClassifyVolume.future(stream())
        eventually(lambda: small.metric("neuroserve_memory_reserved_bytes") == 100 * MIB)
        assert stub.ClassifyVolume.future(stream()).code() == Code.UNAVAILABLE
        first.cancel()


@pytest.mark.parametrize(
    ("shape", "spacing", "cause"),
    [((400, 400, 400), (1, 1, 1), "memory"), ((20, 20, 2000), (10, 10, 900), "Resampled")],
)
def test_a_small_file_that_would_grow_huge_is_refused(small, shape, spacing, cause):
    voxels = np.zeros(shape, np.uint8, order="F")
    voxels[2:18, 2:18] = 100 + np.arange(16)[:, None]
    content = gzip.compress(nifti_bytes(voxels, np.diag([*spacing, 1])), 1)
    assert len(content) < MIB
    with Client(small.address) as client, pytest.raises(CallError, match=cause) as raised:
        client.classify(content)
    assert raised.value.code == Code.RESOURCE_EXHAUSTED


def test_slices_pass_volumes_however_small_their_files_and_cancelling_stops_them(
    small, channel, study, picture
):
    coarse = (study.images["flair"] // 400).astype(np.uint8)
    volume = file_input(gzip.compress(nifti_bytes(coarse, study.index_to_ras_mm), 1), "flair")
    assert len(volume.content) < MIB
    stub = NeuroserveServiceStub(channel)
    request = pb.ClassifyRequest(inputs=[volume], options={"thorough": True})
    slow = [stub.Classify.future(request) for _ in range(4)]
    eventually(lambda: small.metric("neuroserve_calls_waiting", lane="large") == 3)
    assert stub.Classify(slice_request(picture)).classification.label
    assert not any(call.done() for call in slow)
    finished = small.metric("neuroserve_calls_total", status="OK")
    for call in slow:
        call.cancel()
    eventually(lambda: small.metric("neuroserve_calls_in_flight") == 0)
    assert small.metric("neuroserve_calls_total", status="OK") == finished


def test_decoding_a_compressed_series_stops_when_its_caller_has_gone():
    instances = scanner.series(np.random.default_rng(0).integers(0, 99, (60, 16, 16), np.int16))
    for instance in instances:
        instance.compress(uid.RLELossless)
    decoded = []

    def decode(decoder, *arguments):
        time.sleep(0.05)
        decoded.append(decoder(*arguments))
        return decoded[-1]

    def grant(_):
        if decoded:
            raise CallEndedError

    inputs = [Input(content) for content in scanner.encoded(instances)]
    with memory_claims(grant), pytest.raises(CallEndedError):
        read_study(inputs, Limits(), SimpleNamespace(size=1, run=decode))
    assert len(decoded) < len(inputs)


@pytest.mark.parametrize("rpc", ["Classify", "SegmentVolume"])
@pytest.mark.parametrize("messages", [[], [b"\xff\xff\xff"]])
def test_a_missing_or_garbled_message_is_the_callers_fault(channel, rpc, messages):
    answers = channel.stream_stream(f"{SERVICE}/{rpc}")(iter(messages))
    assert answers.code() == Code.INVALID_ARGUMENT


def test_an_old_connection_is_replaced_without_a_failed_call(channel, picture):
    stub, states = NeuroserveServiceStub(channel), []
    channel.subscribe(states.append)
    eventually(
        lambda: (
            stub.Classify(slice_request(picture))
            and states.count(grpc.ChannelConnectivity.READY) >= 2
        )
    )


def test_sigterm_fails_readiness_finishes_calls_and_exits_with_0(picture):
    go_on = threading.Event()
    first, *rest = wire.Request(picture, {}).parts(pb.ClassifyVolumeRequest)

    def slow_upload():
        yield first
        go_on.wait()
        yield from rest

    with (
        running_server("--drain-delay-seconds=2") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        stub = NeuroserveServiceStub(channel)
        assert server.probe("readyz") == 200
        in_flight = stub.ClassifyVolume.future(slow_upload())
        eventually(lambda: server.metric("neuroserve_calls_in_flight") == 1)
        server.process.terminate()
        eventually(lambda: server.probe("readyz") == 503)
        assert server.probe("livez") == 200
        assert stub.Classify(slice_request(picture)).classification.label
        eventually(lambda: stub.ListModels.future(pb.ListModelsRequest()).code() != Code.OK)
        go_on.set()
        assert in_flight.result().classification.label
        assert server.process.wait() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a signal aim at a thread")
def test_sigterm_stops_the_server_whichever_thread_takes_it():
    with running_server() as server:
        pid = server.process.pid
        other = next(one.id for one in psutil.Process(pid).threads() if one.id != pid)
        os.kill(other, signal.SIGTERM)
        assert server.process.wait(30) == 0


def test_all_calls_succeed_when_one_of_two_servers_is_killed(server, picture):
    with (
        running_server() as doomed,
        Client(f"{server.address},{doomed.address}") as client,
        ThreadPoolExecutor(4) as callers,
    ):
        calls = [callers.submit(client.classify, picture, stream=n % 2 == 0) for n in range(200)]
        eventually(lambda: doomed.metric("neuroserve_calls_total", status="OK") >= 10)
        doomed.process.kill()
        assert not calls[-1].done()
        assert len({call.result().classification.label for call in calls}) == 1


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/", "cpu.max": "50000 100000", "memory.max": "1000"},
        {
            "proc/self/cgroup": "0::/pod/own",
            **{"pod/cpu.max": "100000 100000", "pod/memory.max": "1000"},
            **{"pod/own/cpu.max": "max 100000", "pod/own/memory.max": "max"},
        },
        {
            "proc/self/cgroup": "4:memory:/host/path\n3:cpu,cpuacct:/host/path",
            **{"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
            "memory/memory.limit_in_bytes": "1000",
        },
    ],
)
def test_threads_and_memory_follow_the_containers_limits(tmp_path, monkeypatch, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cpus(tmp_path) == 64
    for name, text in files.items():
        path = tmp_path / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (usable_cpus(tmp_path), usable_memory_bytes(tmp_path)) == (1, 1000)
