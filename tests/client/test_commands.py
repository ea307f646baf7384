import json
from pathlib import Path

import nibabel as nib
import pytest
from PIL import Image

from tests.support import picture_bytes, run


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def pictures(tmp_path, picture):
    for name, content in {
        "a": picture_bytes(picture),
        "b": b"no",
        "c": picture_bytes(picture),
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "[red]scan.png").write_bytes(content)
    return tmp_path


def test_a_bad_case_does_not_stop_a_batch(server, pictures):
    result = run(
        "neuroserve",
        "classify",
        ".",
        "gone.png",
        "--json",
        "--server",
        server.address,
        cwd=pictures,
    )
    records = lines(result)
    assert result.returncode == 1
    assert [r["input"] for r in records] == [*(f"{n}/[red]scan.png" for n in "abc"), "gone.png"]
    assert [r.get("label") for r in records] == ["glioma", None, "glioma", None]
    assert "not an image" in records[1]["error"]
    assert "No such file" in records[3]["error"]


def test_the_table_shows_names_as_they_are(server, pictures):
    result = run("neuroserve", "classify", "a", "--server", server.address, cwd=pictures)
    assert result.returncode == 0
    assert result.stdout.splitlines()[2].split()[:2] == ["a/[red]scan.png", "glioma"]
    assert "research use" in result.stdout


def test_cases_with_one_name_keep_their_own_results_and_a_rerun_skips_them(server, pictures):
    command = ("neuroserve", "segment", ".", "--out", "out", "--json", "--server", server.address)
    first, second = (lines(run(*command, cwd=pictures)) for _ in range(2))
    assert [r.get("mask") for r in first] == [r.get("mask") for r in second]
    assert first[0]["mask"] != first[2]["mask"]
    assert first[0]["volumes_ml"] == {"whole": None, "core": None, "enhancing": None}
    assert Image.open(pictures / first[0]["mask"]).mode == "P"
    assert Image.open(pictures / first[0]["overlay"]).mode == "RGB"


def test_segment_writes_a_studys_mask_overlay_and_report(server, study, study_folder, tmp_path):
    result = run(
        "neuroserve",
        "segment",
        study_folder,
        "--out",
        tmp_path,
        "--json",
        "--server",
        server.address,
    )
    (record,) = lines(result)
    assert (record["input"], record["side"], record["grade"]) == (str(study_folder), "left", "high")
    assert record["volumes_ml"]["whole"] == pytest.approx(study.whole_ml, rel=0.15)
    assert nib.load(record["mask"]).shape == study.mask.shape
    assert "<h1>glioma" in Path(record["report"]).read_text()


def test_models_lists_the_labels(server):
    model, _ = lines(run("neuroserve", "models", "--json", "--server", server.address))
    assert model["labels"] == ["glioma", "meningioma", "pituitary", "no_tumor"]
    assert model["version"] in run("neuroserve", "models", "--server", server.address).stdout


def test_the_demo_says_that_it_is_simulated_and_writes_its_picture(tmp_path):
    result = run("neuroserve", "demo", "--out", tmp_path)
    assert result.returncode == 0
    assert "simulated" in result.stdout.splitlines()[0]
    assert "glioma, high grade" in result.stdout
    assert len(list(tmp_path.glob("*/overlay.png"))) == 1
