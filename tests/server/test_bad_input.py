import gzip
import struct
import zlib

import grpc
import nibabel as nib
import numpy as np
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from neuroserve import CallError, array_input, file_input
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub
from neuroserve.v1.transfer_pb2 import ArrayLayout, Input
from tests.support import nifti_bytes, picture_bytes

INVALID, TOO_LARGE = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED
NOISE = np.random.default_rng(0).integers(0, 255, (40, 40, 40), np.uint8)
NIFTI = nifti_bytes(NOISE, np.eye(4))


def _nifti_claiming(**fields):
    header = nib.Nifti1Header(NIFTI[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + NIFTI[348:]


def _png_claiming(side):
    content = picture_bytes(NOISE[0])
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def _with_wrong_sum(content):
    packed = gzip.compress(content)
    return packed[:-8] + bytes(4) + packed[-4:]


BAD = {
    "no input": ([], INVALID, "no input"),
    "empty": (b"", INVALID, "empty"),
    "text": (b"age,grade\n50,high\n", INVALID, "not an image"),
    "cut jpeg": (picture_bytes(NOISE[0], "JPEG")[:700], INVALID, "truncated"),
    "cut png": (picture_bytes(NOISE[0])[:700], INVALID, "truncated"),
    "cut tiff": (picture_bytes(NOISE[0], "TIFF")[:700], INVALID, "truncated"),
    "cut nifti": (NIFTI[:9000], INVALID, "truncated"),
    "cut gzip": (gzip.compress(NIFTI)[:9000], INVALID, "truncated"),
    "wrong gzip sum": (_with_wrong_sum(NIFTI), INVALID, "damaged"),
    "constant": (picture_bytes(np.full((64, 64), 7, np.uint8)), INVALID, "constant"),
    "nan": (np.where(NOISE > 3, NOISE, np.nan), INVALID, "NaN"),
    "infinity": (nifti_bytes(np.where(NOISE > 3, NOISE, np.inf), np.eye(4)), INVALID, "infinite"),
    "thumbnail": (picture_bytes(NOISE[0, :8, :8]), INVALID, "pixels wide"),
    "4d": (nifti_bytes(NOISE.reshape(40, 40, 5, 8), np.eye(4)), INVALID, "4D"),
    "complex": (nifti_bytes(NOISE.astype(np.complex64), np.eye(4)), INVALID, "complex"),
    "flat geometry": (_nifti_claiming(srow_z=0), INVALID, "voxel size"),
    "unknown type": (_nifti_claiming(datatype=77), INVALID, "damaged"),
    "huge nifti": (_nifti_claiming(dim=[3, *[30000] * 3, 1, 1, 1, 1]), TOO_LARGE, "limit"),
    "large nifti": (_nifti_claiming(dim=[3, *[2000] * 3, 1, 1, 1, 1]), TOO_LARGE, "limit"),
    "huge png": (_png_claiming(60000), TOO_LARGE, "limit"),
    "large png": (_png_claiming(7000), TOO_LARGE, "limit"),
    "short array": (
        Input(content=b"abc", array=ArrayLayout(shape=(32, 32), data_type="uint8")),
        INVALID,
        "need 1,024 bytes",
    ),
    "object array": (
        Input(content=bytes(8192), array=ArrayLayout(shape=(32, 32), data_type="object")),
        INVALID,
        "data type",
    ),
    "zero spacing": (array_input(NOISE, spacing_mm=(1, 0, 1)), INVALID, "voxel size"),
    "negative spacing": (array_input(NOISE, spacing_mm=(1, -1, 1)), INVALID, "voxel size"),
    "one of two": ([NIFTI, file_input(b"", "t2")], INVALID, r"File 2 \(T2\): .* empty"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_refused_with_its_cause_and_the_server_carries_on(client, picture, name):
    case, code, cause = BAD[name]
    for call, stream in ((client.classify, False), (client.segment, True)):
        with pytest.raises(CallError, match=cause) as raised:
            call(case, stream=stream)
        assert raised.value.code == code
    assert client.classify(picture_bytes(picture)).classification.label == "glioma"


@pytest.mark.parametrize(("option", "choice"), [("model", "brain-tumor"), ("method", "network")])
def test_an_unknown_name_is_answered_with_the_known_ones(client, picture, option, choice):
    with pytest.raises(CallError, match=f"no such {option}. Use one of: .*{choice}"):
        client.segment(picture, **{option: "other"})


START = {"start": pb.Start(size_bytes=len(NIFTI))}
BAD_STREAMS = {
    "ends early": ([START, {"input": Input(content=NIFTI[:99])}], INVALID, "ended early"),
    "runs over": ([START, {"input": Input(content=NIFTI)}, {"more": b"x"}], INVALID, "more than"),
    "no start": ([{"input": Input(content=NIFTI)}], INVALID, "must open with"),
    "nothing": ([], INVALID, "must open with"),
    "no input": ([START, {"more": NIFTI}], INVALID, "send each `input`"),
    "huge": ([{"start": pb.Start(size_bytes=2**50)}], TOO_LARGE, "limit"),
}


@pytest.mark.parametrize("name", BAD_STREAMS)
def test_a_broken_stream_is_refused_with_details(server, name):
    parts, code, cause = BAD_STREAMS[name]
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as raised:
        NeuroserveServiceStub(channel).ClassifyVolume(pb.ClassifyVolumeRequest(**p) for p in parts)
    assert raised.value.code() == code
    assert cause in raised.value.details()
    assert rpc_status.from_call(raised.value).details[0].Is(error_details_pb2.ErrorInfo.DESCRIPTOR)
