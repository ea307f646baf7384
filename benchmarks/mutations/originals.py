"""Small valid calls of every RPC, format and segmenter."""

import gzip
import io
import tempfile
from pathlib import Path

import gdcm
import numpy as np
import openpyxl
from PIL import Image
from pydicom import uid

from neuroserve import array_input
from neuroserve.load import phantom
from neuroserve.simulation import simulate_study
from neuroserve.v1 import impute_pb2, transfer_pb2
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.transfer_pb2 import Input
from neuroserve_server.methods import Method
from tests.dicom import scanner
from tests.support import nifti_bytes, picture_bytes

_FILES = [transfer_pb2.OutputKind.Value(f"OUTPUT_KIND_{k}") for k in ("MASK", "OVERLAY", "REPORT")]
_DICOM = [k for name, k in transfer_pb2.OutputKind.items() if name.endswith(("_SEG", "_SR"))]


def originals() -> list[tuple[str, str, object]]:
    """Each is a format's name, a unary RPC and its request."""
    study = simulate_study()
    slab = study.images["t1c"].T[88:104:5, ::5, ::5].copy()
    calls = []
    for name, inputs in _pictures(slab[2]).items():
        calls.append((name, "Classify", pb.ClassifyRequest(inputs=inputs)))
        calls.append(
            (name, "Segment", pb.SegmentRequest(inputs=inputs, options={"outputs": _FILES}))
        )
    for name, inputs in _volumes(slab).items():
        options = {"outputs": _FILES + _DICOM * name.startswith("dicom")}
        calls.append((name, "Segment", pb.SegmentRequest(inputs=inputs, options=options)))
        calls.append(
            (name, "Impute", impute_pb2.ImputeRequest(inputs=inputs, options={"slices": [1]}))
        )
        if name == "dicom":
            refused = pb.ReportNotAnalyzedRequest(inputs=inputs, reason="It is too short.")
            calls.append((name, "ReportNotAnalyzed", refused))
    inputs = [array_input(slab, "t1c", spacing_mm=(20, 5, 5))]
    for method in Method:
        seeds = [{"index": (2, 24, 24)}] * (method is Method.REGION_GROWING)
        options = {"method": method, "seeds": seeds}
        calls.append((method, "Segment", pb.SegmentRequest(inputs=inputs, options=options)))
    for name, (table, options) in _tables().items():
        calls.append((name, "Impute", impute_pb2.ImputeRequest(inputs=[table], options=options)))
    patient = {"Age_at_diagnosis": "51 years 108 days", "Gender": "Male", "IDH1": "MUTATED"}
    table = "\n".join(",".join(row) for row in (patient, *[patient.values()] * 3))
    calls.append(("records", "Classify", pb.ClassifyRequest(records=[{"values": patient}])))
    calls.append(("records csv", "Classify", pb.ClassifyRequest(inputs=_files(table.encode()))))
    return calls


def _files(*contents: bytes) -> list[Input]:
    return [Input(content=content) for content in contents]


def _pictures(plane):
    gray = (plane // 6).clip(0, 255).astype(np.uint8)
    return {
        "png": _files(picture_bytes(Image.fromarray(gray).convert("RGBA"))),
        "png 16": _files(picture_bytes(plane.astype(np.uint16))),
        "jpeg": _files(picture_bytes(gray, "JPEG", progressive=True)),
        "tiff": _files(picture_bytes(gray, "TIFF", compression="tiff_lzw")),
        "array": [array_input(plane, "t1c", spacing_mm=(5, 5))],
    }


def _volumes(slab):
    to_lps_mm = np.array([[0, 0, 5, -90], [0, 5, 0, -90], [20, 0, 0, 0], [0, 0, 0, 1.0]])
    nifti = nifti_bytes(slab.T, np.diag([5, 5, 20, 1.0]))
    plain, deflated, rle = (scanner.series(slab, to_lps_mm) for _ in range(3))
    for packed, other in zip(rle, deflated, strict=True):
        packed.compress(uid.RLELossless, generate_instance_uid=False)
        other.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    files = scanner.encoded(plain)
    return {
        "nifti": _files(nifti),
        "nifti gz": _files(gzip.compress(nifti, mtime=0)),
        "array 3d": [array_input(slab, "t1c", index_to_lps_mm=to_lps_mm)],
        "dicom": _files(*files),
        "dicom enhanced": _files(*scanner.encoded([scanner.enhanced(plain)])),
        "dicom deflated": _files(*scanner.encoded(deflated)),
        "dicom rle": _files(*scanner.encoded(rle)),
        **{
            f"dicom {syntax}": _files(*(_recoded(file, syntax) for file in files))
            for syntax in ("JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless")
        },
    }


def _recoded(content: bytes, syntax: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.dcm")
        path.write_bytes(content)
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        return path.read_bytes()


def _tables():
    numbers = phantom.table_with_gaps(0, 24, 3)
    rows = [["id", "day", "sex", "dose"]] + [
        [f"p{n // 12}", f"2024-01-{n % 12 + 1:02}", "FM"[n // 12], n / 4 if n % 5 else None]
        for n in range(24)
    ]
    text = "\r\n".join(";".join(str(cell or "").replace(".", ",") for cell in row) for row in rows)
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    frames = np.random.default_rng(0).normal(100, 5, (8, 8, 3, 12)).astype(np.float32)
    frames[..., 5] = np.nan
    return {
        "csv": (numbers, {}),
        "csv series": (
            Input(content=text.encode()),
            {"time": ["day"], "group": ["id"], "plot": True},
        ),
        "xlsx": (Input(content=buffer.getvalue()), {"exclude": ["id"]}),
        "array table": (array_input(frames[0, :, 0, 3:7]), {}),
        "nifti 4d": (Input(content=nifti_bytes(frames, np.eye(4))), {}),
    }
