"""Reads a SEG and an SR back, with tools other than those that wrote them."""

import subprocess

import nibabel as nib
import numpy as np

from tests.dicom.scanner import decoded
from tests.support import BIN, need_module, need_program, run


def errors_in(content, folder):
    (path := folder / "checked.dcm").write_bytes(content)
    check = subprocess.run([need_program("dciodvfy"), path], capture_output=True, check=False)
    lines = check.stderr.decode("latin-1").splitlines()
    assert {"Segmentation", "Comprehensive3DSR"} & set(lines), lines
    return [line for line in lines if "Error" in line]


def mask_by_dcmqi(content, shape, index_to_lps_mm, folder):
    """Mask values on the given grid, whose centers the SEG's voxels must hit."""
    need_module("dcmqi")
    (path := folder / "read.dcm").write_bytes(content)
    arguments = ("--inputDICOM", path, "--outputDirectory", folder, "-t", "nii", "-p", "segment")
    assert run(BIN / "segimage2itkimage", *arguments).returncode == 0
    values = {"C81175": 1, "79654002": 2, "C113842": 3, "108369006": 5}
    mask = np.zeros(shape, np.uint8)
    for segment in decoded(content).SegmentSequence:
        image = nib.load(folder / f"segment-{segment.SegmentNumber}.nii.gz")
        matrix = np.linalg.solve(index_to_lps_mm, np.diag([-1, -1, 1, 1]) @ image.affine)
        exact = nib.affines.apply_affine(matrix, np.argwhere(image.get_fdata()))
        assert np.abs(exact - np.rint(exact)).max() < 0.01
        code = segment.SegmentedPropertyTypeCodeSequence[0].CodeValue
        mask[tuple(np.rint(exact).astype(int).T)] = values[code]
    return mask


def groups_of(report):
    """Each measurement group by its tracking identifier, as concept name: item."""
    groups = [
        {item.ConceptNameCodeSequence[0].CodeMeaning: item for item in group.ContentSequence}
        for group in report.ContentSequence[-1].ContentSequence
    ]
    return {group["Tracking Identifier"].TextValue: group for group in groups}


def value_of(item):
    if item.ValueType == "NUM":
        return float(item.MeasuredValueSequence[0].NumericValue)
    return item.TextValue if item.ValueType == "TEXT" else item.ConceptCodeSequence[0].CodeMeaning


def summary_of(report):
    items = groups_of(report)["Summary"].items()
    return {name: value_of(item) for name, item in items if item.ValueType != "UIDREF"}


def evidence_of(report, sequence="CurrentRequestedProcedureEvidenceSequence"):
    return {
        item.ReferencedSOPInstanceUID
        for study in report.get(sequence, ())
        for series in study.ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    }
