import shutil
from pathlib import Path

import pytest

from neuroserve import CaseError
from neuroserve.cases import find_cases
from neuroserve.names import parse_nifti_name


@pytest.mark.parametrize(
    "names",
    [
        "p_t1.nii.gz p_t1ce.nii.gz p_t2.nii.gz p_flair.nii.gz",
        "B-001-000-t1n.nii.gz B-001-000-t1c.nii.gz B-001-000-t2w.nii.gz B-001-000-t2f.nii.gz",
        "sub-1_T1w.nii sub-1_ce-gad_T1w.nii sub-1_acq-tse_T2w.nii sub-1_FLAIR.nii",
        "T1.NII T1_post.nii T2.nii T2_FLAIR.nii",
        "U_11_T1.nii U_11_T1GD.nii U_11_T2.nii U_11_FLAIR.nii",
        "T1_t1_pre.nii T1_t1_gd.nii T1_t2.nii T1_flair.nii",
    ],
)
def test_usual_names_give_four_sequences_of_one_patient(names):
    parsed = [parse_nifti_name(name) for name in names.split()]
    assert [name.sequence for name in parsed] == ["t1", "t1c", "t2", "flair"]
    assert len({name.rest for name in parsed}) == 1


@pytest.mark.parametrize("name", ["patient1.nii", "scan_t12.nii.gz", "t2star.nii"])
def test_other_names_give_no_sequence(name):
    assert parse_nifti_name(name).sequence is None


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def found(path):
    return {
        str(Path(case.path).relative_to(path)): [file.name for file in case.files]
        for case in find_cases(str(path))
    }


def test_a_patients_folder_or_zip_is_one_case_without_its_mask_or_litter(tmp_path):
    litter = ("._p_t1.nii", ".DS_Store", "p_t1.json", "../__MACOSX/p/p_t2.nii")
    make(tmp_path / "top/p", "p_t1.nii", "p_flair.nii", "p_seg.nii", *litter)
    archive = shutil.make_archive(tmp_path / "p", "zip", tmp_path / "top")
    for path in (tmp_path / "top/p", tmp_path / "top", Path(archive)):
        assert found(path) == {".": ["p_flair.nii", "p_t1.nii"]}


def test_a_batch_never_mixes_patients(tmp_path):
    make(
        tmp_path, "a_t1.nii", "a_t2.nii", "b_flair.nii", "c/t1.nii", "c/t2.nii", "d/1.JPG", "e.nii"
    )
    (tmp_path / "d/loop").symlink_to(tmp_path)
    assert found(tmp_path) == {
        "a_t1.nii": ["a_t1.nii", "a_t2.nii"],
        "b_flair.nii": ["b_flair.nii"],
        "c": ["t1.nii", "t2.nii"],
        "d/1.JPG": ["1.JPG"],
        "e.nii": ["e.nii"],
    }


def test_a_folder_without_images_is_an_error(tmp_path):
    with pytest.raises(CaseError, match="holds no"):
        find_cases(str(tmp_path))
