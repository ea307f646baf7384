import asyncio
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroserve import AsyncClient, CallError, Client, mask_array, wire
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1 import service_pb2_grpc
from neuroserve.v1.transfer_pb2 import Input
from neuroserve_server.limits import Limits
from neuroserve_server.rpc import streams
from tests.support import eventually

Code = grpc.StatusCode


@given(st.lists(st.binary(max_size=60), max_size=5), st.integers(1, 70))
def test_inputs_survive_any_chunk_size(contents, chunk_bytes):
    request = wire.Request([Input(content=content, sequence=2) for content in contents], {})
    parts = request.parts(pb.SegmentVolumeRequest, chunk_bytes)
    received = streams.receive_inputs(parts, streams.start_of(parts).size_bytes, Limits())
    assert [(item.content, item.sequence) for item in received] == [(c, "t1c") for c in contents]


def test_a_large_case_streams_within_grpcs_default_message_limit(server, study):
    request = wire.Request(study.images["flair"].T, {"sequence": "flair"})
    stages = []
    assembler = wire.Assembler(pb.SegmentResponse(), stages.append)
    with grpc.insecure_channel(server.address) as channel:
        stub = service_pb2_grpc.NeuroserveServiceStub(channel)
        for part in stub.SegmentVolume(request.parts(pb.SegmentVolumeRequest)):
            assembler.add(part)
    mask = mask_array(assembler.answer())
    assert mask.shape == study.mask.T.shape
    assert mask.nbytes > 4 * 2**20
    assert stages == ["queue", "decode", "preprocess", "infer", "postprocess"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_asyncio_client_gives_the_same_answers(server, client, picture, stream):
    async def calls():
        async with AsyncClient(server.address) as other:
            with pytest.raises(CallError, match="empty"):
                await other.segment(b"", stream=stream)
            work = other.classify(picture, stream=stream), other.segment(picture, stream=stream)
            return await asyncio.gather(*work, other.models())

    classified, segmented, models = asyncio.run(calls())
    expected = client.segment(picture)
    assert classified.classification == expected.classification
    assert segmented.outputs == expected.outputs
    assert models == client.models()


@contextmanager
def failing_server(codes):
    """Fails with each of `codes` in turn, taking it off the list, and then answers."""

    class Failing(service_pb2_grpc.NeuroserveServiceServicer):
        def ClassifyVolume(self, parts, context):
            count = len(list(parts))
            if codes:
                context.abort(codes.pop(0), "planned")
            return pb.ClassifyVolumeResponse(classification={"label": f"{count} parts"})

    server = grpc.server(ThreadPoolExecutor(1))
    service_pb2_grpc.add_NeuroserveServiceServicer_to_server(Failing(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def test_unavailable_is_retried_with_the_whole_stream():
    with failing_server([Code.UNAVAILABLE] * 2) as address, Client(address) as client:
        assert client.classify([b"a", b"b"], stream=True).classification.label == "3 parts"


@pytest.mark.parametrize("code", [Code.RESOURCE_EXHAUSTED, Code.INTERNAL, Code.INVALID_ARGUMENT])
def test_no_other_status_is_retried(code):
    with failing_server([code]) as address, Client(address) as client:  # noqa: SIM117
        with pytest.raises(CallError, match="planned") as raised:
            client.classify(b"a", stream=True)
    assert raised.value.code == code


def test_an_absent_server_is_named():
    with failing_server([]) as address:
        pass
    with Client(address) as client, pytest.raises(CallError, match=f"{address} cannot be reached"):
        client.models()


def test_a_deadline_ends_the_call(server, client, study_folder):
    with pytest.raises(CallError, match="no answer within") as raised:
        client.segment(study_folder, thorough=True, timeout=0.5)
    assert raised.value.code == Code.DEADLINE_EXCEEDED
    eventually(lambda: server.metric("neuroserve_calls_in_flight") == 0)
    assert server.metric("neuroserve_calls_total", status="INTERNAL") == 0


def test_a_private_server_is_private_and_ends_with_its_parent():
    program = "import neuroserve; c = neuroserve.Client(); print(c.address, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        socket = Path(parent.stdout.readline().strip().removeprefix("unix:"))
        assert socket.is_socket()
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        parent.kill()
    eventually(lambda: not socket.parent.exists())
