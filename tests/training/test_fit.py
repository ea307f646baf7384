import os

import numpy as np
import pytest
from PIL import Image

from tests.support import BIN, need_module, run
from tests.training.site import command

need_module("torch")

import torch  # noqa: E402
from sklearn.neighbors import KNeighborsClassifier  # noqa: E402

from neuroserve_server.models.bundle import load_bundle  # noqa: E402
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
    """Two classes, in which no picture is like another."""
    root = tmp_path_factory.mktemp("classes")
    y, x = np.indices((96, 96)) - 48
    rng = np.random.default_rng(0)
    for number in range(10):
        disc = (np.hypot(y, x) < 36 + number) * np.kron(
            rng.uniform(0.6, 1, (16, 16)), np.ones((6, 6))
        )
        patterns = (np.hypot(y, x) % 8 < 4, np.hypot(y - number, x) < 9)
        for label, pattern in zip(LABELS, patterns, strict=True):
            (root / label).mkdir(exist_ok=True)
            Image.fromarray((disc * (50 + 170 * pattern)).astype("u1")).save(
                root / label / f"{number}.png"
            )
    return root


def test_two_processes_train_one_bundle_under_torchrun(folders, tmp_path):
    out, checkpoints = tmp_path / "site", tmp_path / "kept"
    fitted = run(
        *("torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"),
        *("--local-addr=127.0.0.1", "--no-python", BIN / "neuroserve-train", "fit", folders),
        *("--out", out, "--checkpoints", checkpoints, "--encoder", "none", "--slices", 32),
        *("--steps", 4, "--refit-steps", 1, "--batch-size", 2),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
    )
    assert fitted.returncode == 0, fitted.stderr
    assert fitted.stderr.count("Training on 2 processes.") == fitted.stderr.count("Wrote ") == 1
    state = torch.load(checkpoints / "training.pt", weights_only=True)
    assert (state["step"], state["run"]["processes"]) == (4, 2)
    assert load_bundle(out).manifest.labels == LABELS


def test_fit_never_replaces_what_is_no_bundle(folders):
    with pytest.raises(DataError, match="something else than a bundle"):
        command("fit", folders, "--out", folders)
    assert len(list(folders.rglob("*.png"))) == 20


def test_a_resumed_run_ends_where_an_unbroken_one_does(folders, tmp_path, monkeypatch):
    monkeypatch.setattr("neuroserve_training.cnn.train._CHECKPOINT_STEPS", {"cpu": 4, "cuda": 4})
    examples = [prepare(case) for case in read_data_set(folders)]
    steps = []

    def trained(name, stop_at=None, schedule=Schedule(8, 2), origin="a"):  # noqa: B008
        def on_progress(step, loss):
            steps.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        return train(Network(2), examples, LABELS, schedule, tmp_path / name, on_progress, origin)

    unbroken = trained("a.pt")
    with pytest.raises(KeyboardInterrupt):
        trained("b.pt", stop_at=4)
    torch.testing.assert_close(trained("b.pt").state_dict(), unbroken.state_dict())
    assert steps == [4, 8, 4, 8]
    with pytest.raises(DataError, match="other data or settings"):
        trained("b.pt", schedule=Schedule(12, 2))
    with pytest.raises(DataError, match="other data or settings"):
        trained("b.pt", origin="b")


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
