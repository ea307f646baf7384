import json

import numpy as np
import pytest
from PIL import Image

from neuroserve import Client
from tests.support import need_module, run

need_module("torch")

import torch  # noqa: E402
from sklearn.neighbors import KNeighborsClassifier  # noqa: E402

from neuroserve_server.models.sessions import SliceNetwork  # noqa: E402
from neuroserve_training import classical  # noqa: E402
from neuroserve_training.cnn.export import check_int8, export_int8  # noqa: E402
from neuroserve_training.cnn.network import Network  # noqa: E402
from neuroserve_training.cnn.train import Schedule, train  # noqa: E402
from neuroserve_training.errors import DataError, ExportError  # noqa: E402
from neuroserve_training.index import read_data_set  # noqa: E402
from neuroserve_training.prepare import prepare  # noqa: E402
from neuroserve_training.slices import Slice  # noqa: E402

LABELS = ["rings", "spots"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two classes that a few steps can tell apart."""
    root = tmp_path_factory.mktemp("classes")
    y, x = np.indices((96, 96)) - 48
    for number in range(10):
        disc = np.hypot(y, x) < 36 + number
        patterns = (np.hypot(y, x) % 8 < 4, np.hypot(y - number, x) < 9)
        for label, pattern in zip(LABELS, patterns, strict=True):
            (root / label).mkdir(exist_ok=True)
            Image.fromarray((disc * (50 + 170 * pattern)).astype("u1")).save(
                root / label / f"{number}.png"
            )
    return root


def test_fit_makes_a_bundle_that_serves_and_evaluate_says_how_it_was_split(folders, tmp_path):
    out = tmp_path / "site"
    options = ("--steps", 80, "--refit-steps", 8, "--batch-size", 8, "--slices", 60)
    fitted = run("neuroserve-train", "fit", folders, "--out", out, "--encoder", "none", *options)
    assert fitted.returncode == 0, fitted.stderr
    scored = run("neuroserve-train", "evaluate", folders, "--models", out, "--record", "--json")
    scores = {
        score["name"].split(": ")[1]: score for score in map(json.loads, scored.stdout.splitlines())
    }
    assert scores["accuracy"]["value"] == 1
    assert {score["split_by"] for score in scores.values()} == {"image"}
    with Client(models=out) as client:
        (model,) = client.models()
    assert (model.name, model.labels, len(model.quality)) == ("site", LABELS, len(scores))


def test_fit_never_replaces_what_is_no_bundle(folders):
    result = run("neuroserve-train", "fit", folders, "--out", folders)
    assert result.returncode == 1
    assert "something else than a bundle" in result.stderr
    assert len(list(folders.rglob("*.png"))) == 20


def test_a_resumed_run_ends_where_an_unbroken_one_does(folders, tmp_path, monkeypatch):
    monkeypatch.setattr("neuroserve_training.cnn.train._CHECKPOINT_STEPS", {"cpu": 4, "cuda": 4})
    examples = [prepare(case) for case in read_data_set(folders)]
    steps = []

    def trained(name, stop_at=None, schedule=Schedule(8, 2)):  # noqa: B008
        def on_progress(step, loss):
            steps.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        return train(Network(2), examples, LABELS, schedule, tmp_path / name, on_progress)

    unbroken = trained("a.pt")
    with pytest.raises(KeyboardInterrupt):
        trained("b.pt", stop_at=4)
    torch.testing.assert_close(trained("b.pt").state_dict(), unbroken.state_dict())
    assert steps == [4, 8, 4, 8]
    with pytest.raises(DataError, match="other data or settings"):
        trained("b.pt", schedule=Schedule(12, 2))


def test_a_classical_model_that_exports_wrongly_is_caught():
    rows = np.random.default_rng(0).normal(size=(90, 8)).astype(np.float32)
    model = KNeighborsClassifier(weights="distance").fit(rows[:60], rows[:60, :3].argmax(1))
    with pytest.raises(ExportError, match="differs from its ONNX export"):
        classical.export("knn", model, rows[60:])


def test_an_int8_network_that_loses_accuracy_is_caught():
    networks = [Network(2).eval() for _ in LABELS]
    for label, network in enumerate(networks):
        network.heads.label.bias.data[label] = 50
    image = np.random.default_rng(0).integers(0, 255, (4, 192, 192), np.uint8)
    slices = [Slice(image, 0, 0, image[0] > 250)]
    faithful, other = ([SliceNetwork(export_int8(n, slices)).read(image)] for n in networks)
    assert "from 100.00% to 100.00%" in check_int8(networks[0], slices, faithful)
    with pytest.raises(ExportError, match=r"from 100\.00% to 0\.00%"):
        check_int8(networks[0], slices, other)
