import numpy as np
import pytest

from neuroserve import Client
from tests.support import need_module
from tests.training.site import command, evaluate

need_module("torch")

from neuroserve_server.models.bundle import SHIPPED, read_manifest  # noqa: E402
from neuroserve_training.errors import DataError  # noqa: E402

RAW = "glioma/TCGA_GBM_LGG_Mutations_all.csv"


def patients(count, seed=0):
    """Age and a marker set the odds. The rest is noise, and a tenth of the ages is missing."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(50, 10, count).round(3), rng.random(count) < 0.5
    ill = rng.random(count) < 1 / (1 + np.exp(-((age - 50) / 8 + 3 * marker - 2)))
    return {
        "Patient ID": [f"MRN{seed}{n:04}" for n in range(count)],
        "Age": np.where(rng.random(count) < 0.1, "?", age.astype(str)),
        "Marker": np.where(marker, "positive", "negative"),
        "Ward": ["Dr Okafor's room", *rng.choice(["east", "west"], count - 1)],
        "Noise": rng.normal(size=count).round(4),
        "Outcome": np.where(ill, "ill", "well"),
    }


def saved(columns, path):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def fit(table, out, *options, label="Outcome"):
    command("fit", table, "--label", label, "--out", out, *options)
    manifest = read_manifest(out)
    return manifest, {score.name.split(": ")[1]: score.value for score in manifest.quality}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("records")
    fit(saved(patients(400), root / "old.csv"), root / "risk", "--folds", 2)
    return root


def test_a_table_gives_a_served_model_with_true_risks_and_drivers(folder):
    with Client(models=folder / "risk") as client:
        old, young = client.classify(
            [{"age": 66, "Marker": "yes", "Noise": 0}, {"age": 50, "Marker": "no", "Noise": 0}]
        ).records
    assert (old.label, young.label, old.risk_label) == ("ill", "well", "ill")
    assert (old.risk, young.risk) == pytest.approx((0.953, 0.119), abs=0.07)
    assert {driver.column for driver in old.drivers[:2]} == {"Age", "Marker"}


def test_a_bundle_holds_no_patients_row(folder):
    assert not read_manifest(folder / "risk").holds_embeddings
    content = b"".join(path.read_bytes() for path in (folder / "risk").iterdir())
    assert len(content) < 8000
    assert b"MRN" not in content
    assert b"okafor" not in content.lower()


def test_evaluate_scores_new_rows_and_refuses_the_training_rows(folder):
    scores = evaluate(saved(patients(600, 1), folder / "new.csv"), "--models", folder / "risk")
    assert scores["accuracy"]["value"] > 0.74
    assert scores["calibration error"]["value"] < 0.06
    with pytest.raises(DataError, match="trained on the rows"):
        evaluate(folder / "old.csv", "--models", folder / "risk")


@pytest.mark.parametrize(
    "leak",
    [
        lambda ill: np.where(ill, "oncology", "home"),
        lambda ill: np.arange(len(ill)) / 7 + 1000 * ill,
        lambda ill: np.where(ill, np.arange(len(ill)).astype(str), ""),
    ],
    ids=["category", "number", "gap"],
)
def test_a_column_that_gives_the_label_away_is_named(leak, tmp_path):
    columns = patients(100)
    columns["Sent to"] = leak(columns["Outcome"] == "ill")
    with pytest.raises(DataError, match=r"can be read from: Sent to\."):
        fit(saved(columns, tmp_path / "t.csv"), tmp_path / "out")


def test_selection_inside_the_folds_finds_nothing_in_noise(tmp_path):
    """Selection on all rows would score about 0.9."""
    rng = np.random.default_rng(0)
    columns = {f"gene {n}": rng.normal(size=60).round(3) for n in range(600)}
    table = saved(columns | {"Outcome": ["ill", "well"] * 30}, tmp_path / "t.csv")
    assert fit(table, tmp_path / "out", "--folds", 3, "--recurrent")[1]["accuracy"] < 0.7


def test_a_class_too_small_to_split_is_named(tmp_path):
    columns = patients(100)
    columns["Outcome"][:3] = "rare"
    with pytest.raises(DataError, match="rare is too small to split: it has 3"):
        fit(saved(columns, tmp_path / "t.csv"), tmp_path / "out")


def test_the_raw_glioma_export_names_its_leaks_and_then_reaches_the_floor(data, tmp_path):
    table = data("tables") / RAW
    with pytest.raises(DataError, match=r"read from: Project, Primary_Diagnosis\."):
        fit(table, tmp_path / "out", label="Grade")
    leaks = ("--ignore", "Project", "--ignore", "Primary_Diagnosis")
    manifest, scores = fit(table, tmp_path / "out", *leaks, label="Grade")
    assert scores["accuracy"] >= 0.86
    shipped = read_manifest(SHIPPED / "glioma-grade")
    assert shipped.quality[0].value == pytest.approx(scores["accuracy"], abs=0.01)
    assert {"IDH1", "Age_at_diagnosis"} == {one.name for one in manifest.features[:2]}
