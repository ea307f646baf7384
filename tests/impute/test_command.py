import json

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from tests.support import run, running_server

TABLE = "day;dose;arm\n1;1,5;a\n2;-200;a\n4;4,5;\n5;5;a\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path / "in.csv"


def impute(server, *arguments):
    return run("neuroserve", "impute", *arguments, "--server", server.address)


def has_filled_color(path):
    return (np.asarray(Image.open(path))[40:] == (230, 97, 0)).all(axis=2).any()


def test_a_table_is_filled_with_its_mask_plot_and_record(server, table, tmp_path):
    out, mask = tmp_path / "new/out.csv", tmp_path / "mask.csv"
    options = "--missing", "-200", "--method", "linear", "--plot", "--json", "--mask", mask
    record = json.loads(impute(server, table, "--out", out, *options).stdout)
    assert out.read_text() == TABLE.replace("-200", "2,5").replace("5;\n", "5;a\n")
    assert mask.read_text() == "0,0,0\n0,1,0\n0,0,1\n0,0,0\n"
    found = [(part["role"], part["rows"]) for part in record["parts"]]
    assert found == [("time", []), ("number", [2]), ("category", [3])]
    assert has_filled_color(record["plot"])


def test_it_needs_no_server(table, tmp_path):
    result = run("neuroserve", "impute", table, "--out", tmp_path / "out.xlsx", "--time-series")
    assert "Filled 1 " in result.stdout
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")


def test_the_input_is_never_overwritten(server, table, tmp_path):
    (tmp_path / "link.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    for options in (["link.csv"], ["hard.csv"], ["out.csv", "--mask", table]):
        result = impute(server, table, "--out", tmp_path / options[0], *options[1:])
        assert result.returncode == 1
        assert "never overwritten" in result.stderr
    assert table.read_text() == TABLE


def test_a_file_never_gets_the_name_of_another_format(server, table, tmp_path):
    for options in ([tmp_path / "out.xls"], [tmp_path / "out.csv", "--mask", tmp_path / "m.xlsx"]):
        assert ".csv" in impute(server, table, "--out", *options).stderr
    assert list(tmp_path.iterdir()) == [table]


def test_a_scan_comes_back_only_as_nifti_and_with_its_mask(server, tmp_path):
    voxels = np.arange(8.0) * np.ones((20, 20, 1))
    nib.save(nib.Nifti1Image(np.where(voxels == 3, 0, voxels), np.eye(4)), tmp_path / "in.nii.gz")
    arguments = tmp_path / "in.nii.gz", "--slices", "3-4", "--plot", "--json", "--out"
    assert "NIfTI" in json.loads(impute(server, *arguments, tmp_path / "out.dcm").stdout)["error"]
    record = json.loads(impute(server, *arguments, tmp_path / "out.nii").stdout)
    np.testing.assert_allclose(nib.load(record["filled"]).get_fdata(), voxels, atol=0.05)
    assert (nib.load(record["mask"]).get_fdata() == np.isin(voxels, (3, 4))).all()
    assert Image.open(record["plot"]).width == 1200


def test_the_servers_limit_on_cells_holds(table, tmp_path):
    with running_server("--limits.max-table-cells=10") as small:
        assert "at most 10 cells" in impute(small, table, "--out", tmp_path / "out.csv").stderr
    assert not (tmp_path / "out.csv").exists()
