"""Nothing of a patient leaves the server but in the answer, and it calls no one."""

import json
import os
import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import nibabel as nib
import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from pydicom import uid

from neuroserve import Client, array_input
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub
from neuroserve.v1.transfer_pb2 import Input
from tests.dicom import scanner
from tests.support import BIN, need_program, picture_bytes, running_server

NAME, ID = "Zebulon^Quillfeather", "MRN8675309"
PLANTED = re.compile("zebulon|quillfeather|8675309", re.IGNORECASE)
NOISE = np.random.default_rng(0).integers(0, 255, (20, 32, 32)).astype(np.int16)
TRACE_ID, REQUEST_ID = uuid.uuid4().hex, str(uuid.uuid4())

# A server with a fault that quotes its input in each way that code can.
FAULTY = """
import logging, threading, warnings
from neuroserve_server import __main__, engine

def read_study(inputs, *rest, real=engine.read_study, **named):
    if inputs and inputs[0].content.startswith(b"fault"):
        quote = inputs[0].content.decode()
        warnings.warn(quote)
        logging.getLogger("pydicom").error("bad value %s", quote)
        threading.Thread(target=int, args=[quote]).start()
        int(quote)
    return real(inputs, *rest, **named)

engine.read_study = read_study
__main__.main()
"""


def dicom(**tags):
    named = {"PatientName": NAME, "PatientID": ID, "ImageComments": NAME}
    return scanner.series(NOISE, title=f"T1 post {NAME}", **named | tags)


def planted_requests():
    good = scanner.encoded(dicom())
    packed = dicom()
    for instance in packed:
        instance.compress(uid.RLELossless)
    header = nib.Nifti1Image(NOISE, np.eye(4))
    header.header["descrip"] = f"{NAME} {ID}"
    cases = [
        good,
        scanner.encoded(packed),
        [good[0][:700]],
        [good[0][:-99], *good[1:]],
        [file.replace(b"1.25", b"Zebulon"[:4]) for file in good],
        [file.replace(b"1.2.840.10008.1.2.1\0", NAME.encode()) for file in good],
        scanner.encoded(dicom(Modality="CT")),
        scanner.encoded(dicom(Modality=ID)),
        scanner.encoded(dicom(BodyPartExamined=ID, PhotometricInterpretation=ID)),
        good + scanner.encoded(dicom(PatientID=f"{ID}1", study="2.25.2")),
        [header.to_bytes()[:999]],
        [picture_bytes(NOISE[0].astype("u1"), "JPEG", comment=NAME)[:500]],
        [f"name,id\n{NAME},{ID}\n".encode()],
        [f"fault {NAME} {ID}".encode()],
    ]
    requests = [pb.SegmentRequest(inputs=[Input(content=c) for c in case]) for case in cases]
    for options in ({"model": NAME}, {"method": NAME}, {"series": [{"series": ID}]}):
        requests.append(pb.SegmentRequest(inputs=requests[0].inputs, options=options))
    layout = {"shape": [1, 1], "data_type": NAME}
    return [*requests, pb.SegmentRequest(inputs=[Input(content=b".", array=layout)])]


def provoke(server):
    """Each call's status, and all that came back with those that failed."""
    codes, texts = set(), []
    headers = [("x-request-id", ID), ("traceparent", NAME), ("tracestate", f"patient={ID}")]
    with grpc.insecure_channel(server.address) as channel:
        calls = [
            NeuroserveServiceStub(channel).Segment.future(request, metadata=headers)
            for request in planted_requests()
        ]
        calls.append(channel.unary_unary(f"/neuroserve.v1.NeuroserveService/{ID}").future(b"."))
        for call in calls:
            codes.add(call.code().name)
            texts += [call.details(), str(call.trailing_metadata())]
    return codes, "\n".join(texts)


@contextmanager
def collector():
    spans = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(s for r in request.resource_spans for c in r.scope_spans for s in c.spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"}, spans
    finally:
        server.stop(0).wait()


@pytest.fixture(scope="module")
def observed(picture):
    headers = [("x-request-id", REQUEST_ID), ("traceparent", f"00-{TRACE_ID}-{'1' * 16}-01")]
    with (
        collector() as (variables, spans),
        running_server(
            program=[sys.executable, "-c", FAULTY], env=os.environ | variables
        ) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        request = pb.ClassifyRequest(inputs=[array_input(picture)])
        _, call = NeuroserveServiceStub(channel).Classify.with_call(request, metadata=headers)
        assert dict(call.trailing_metadata())["x-request-id"] == REQUEST_ID
        codes, errors = provoke(server)
        _, metrics = server.get("metrics")
    assert codes == {"OK", "INVALID_ARGUMENT", "INTERNAL", "UNIMPLEMENTED"}
    return {"errors": errors, "metrics": metrics, "log": server.log, "spans": spans}


@pytest.mark.parametrize("place", ["errors", "metrics", "log", "spans"])
def test_a_planted_name_and_id_show_up_nowhere(observed, place):
    assert "INTERNAL" in str(observed[place])
    assert PLANTED.findall(str(observed[place])) == []


def test_the_log_is_json_and_ties_a_fault_to_its_call(observed):
    lines = [json.loads(line) for line in observed["log"]]
    (own,) = (line for line in lines if line.get("request_id") == REQUEST_ID)
    assert (own["rpc"], own["status"], own["trace_id"]) == ("Classify", "OK", TRACE_ID)
    (failed,) = (line["request_id"] for line in lines if line.get("status") == "INTERNAL")
    fault, _ = (line for line in lines if line.get("request_id") == failed)
    assert fault["error"] == "ValueError"
    assert "read_study" in fault["traceback"]
    assert failed in observed["errors"]


def test_a_trace_continues_the_callers_and_has_a_span_for_each_stage(observed):
    *stages, call = (span for span in observed["spans"] if span.trace_id.hex() == TRACE_ID)
    assert call.name == "neuroserve.v1.NeuroserveService/Classify"
    assert call.parent_span_id.hex() == "1" * 16
    assert [span.name for span in stages] == [
        "queue",
        "decode",
        "preprocess",
        "infer",
        "postprocess",
    ]
    for span in stages:
        assert span.parent_span_id == call.span_id
        assert call.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano


def test_the_server_opens_no_connection_and_writes_no_file(tmp_path):
    record = tmp_path / "calls"
    watched = "trace=bind,connect,sendto,sendmmsg,openat,creat"
    strace = [need_program("strace"), "-D", "-f", "--seccomp-bpf", "-e", watched, "-o", record]
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "OTEL_"))}
    variables["PYTHONDONTWRITEBYTECODE"] = "1"
    with running_server(program=[*strace, BIN / "neuroserve-server"], env=variables) as server:
        assert "OK" in provoke(server)[0]
        with Client(server.address) as client:
            assert client.impute(b"a,b\n1,2\n,3\n", format="xlsx").outputs
        assert server.probe("readyz") == 200
    calls = record.read_text().splitlines()
    assert any("bind(" in call and "127.0.0.1" in call for call in calls)
    assert [call for call in calls if re.search(r"(connect|send\w+)\(.*AF_INET", call)] == []
    writes = [call for call in calls if re.search("O_WRONLY|O_RDWR|creat\\(", call)]
    assert [
        call for call in writes if '"/dev/null"' not in call and "/proc/self/" not in call
    ] == []
