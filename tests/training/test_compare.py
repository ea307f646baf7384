import csv

import numpy as np
import pytest
from PIL import Image

from neuroserve import CallError, Client
from tests.support import need_module
from tests.training.site import CLASSES, command, encoded, evaluate, scan

need_module("torch")

from neuroserve_server.classify.features import TEXTURE_NAMES, co_occurrence, haralick  # noqa: E402
from neuroserve_server.models.bundle import load_bundle, read_manifest  # noqa: E402
from neuroserve_training.comparison.tables import class_means  # noqa: E402
from neuroserve_training.errors import DataError  # noqa: E402
from neuroserve_training.selection import one_of_each_group  # noqa: E402

EXPORTS = ("texture-naive-bayes", "texture-rbf-svm", "embedding-cnn", "embedding-stack")
TWO = {"healthy": "healthy", "glioma": "high-grade tumor"}


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def data(site, tmp_path_factory):
    root = tmp_path_factory.mktemp("two")
    for name, label in TWO.items():
        (root / name).symlink_to(site / label)
    return root


@pytest.fixture(scope="module")
def out(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    exports = (part for name in EXPORTS for part in ("--export", name))
    command("compare", data, "--models", "shipped", "--out", folder, *exports)
    return folder


def test_every_classifier_is_measured_on_every_kind_of_features(out):
    table = {row["Model"]: row for row in rows_of(out / "comparison.csv")}
    assert len(table) == 3 * 11 + 2
    assert {"embedding-cnn", "embedding-stack", "texture-cm-knn", "pixels-qda"} <= table.keys()
    counts = rows_of(out / "confusion.csv")
    for name, row in table.items():
        right = sum(
            int(c["Count"]) for c in counts if c["Model"] == name and c["True"] == c["Given"]
        )
        assert float(row["Accuracy"]) == right / 4
        assert float(row["Latency, ms"]) > 0
        kept_back = name.startswith(("pixels-knn", "pixels-rbf")) or name.endswith("cm-knn")
        assert row["Exports"] == ("no" if kept_back else "yes"), name
    for plot in ("confusion", "roc", "calibration"):
        with Image.open(out / f"{plot}.png") as image:
            assert np.asarray(image).std() > 0


def test_exported_classifiers_are_served_by_name(out, healthy_study):
    with Client(models=out / "bundles") as client:
        assert {model.name for model in client.models()} == set(EXPORTS)
        for name in EXPORTS[:2]:
            for own, label in TWO.items():
                picture = encoded(scan(healthy_study, label, 77)[0], ".png", "")
                answer = client.classify(picture, model=name)
                assert (answer.info.model, answer.classification.label) == (name, own)
        with pytest.raises(CallError, match="only classifies"):
            client.segment(picture, model=EXPORTS[0])


def test_the_exported_cnn_gives_the_networks_own_vote_among_the_classes(out, picture):
    alone = load_bundle(out / "bundles" / "embedding-cnn")
    reading = alone.network.read(picture[None] // 2)
    among = reading.label[[0, -1]]  # glioma and no_tumor
    (chances,) = alone.classifier.last_output(reading.embedding[None])
    assert np.log(chances[0] / chances[1]) == pytest.approx(np.log(among[0] / among[1]), abs=0.01)


def test_a_served_classifier_scores_as_it_did_in_the_table(data, out):
    folder = out / "bundles" / "texture-rbf-svm"
    manifest = read_manifest(folder)
    scores = evaluate(data, "--models", folder)
    assert scores["accuracy of the rbf-svm"]["value"] == manifest.quality[0].value
    assert manifest.holds_embeddings
    assert not read_manifest(out / "bundles" / "texture-naive-bayes").holds_embeddings


@pytest.mark.parametrize("name", ["pixels-knn-10", "pixels-rbf-svm"])
def test_a_classifier_that_stores_pictures_never_exports(name, data, tmp_path):
    with pytest.raises(DataError, match="would store training pictures"):
        command("compare", data, "--out", tmp_path, "--export", name)


def test_a_network_without_the_sites_classes_is_refused(site, tmp_path):
    with pytest.raises(DataError, match=f"no class {CLASSES[0]}"):
        command("compare", site, "--models", "shipped", "--out", tmp_path)


def test_texture_features_have_their_textbook_values_on_stripes():
    """Of eight neighbors, two are alike and six differ by 2."""
    stripes = np.tile(np.array([0, 2], np.uint8), (600, 300))
    found = dict(zip(TEXTURE_NAMES, haralick(co_occurrence(stripes, stripes >= 0)), strict=True))
    assert found == pytest.approx(
        {
            "angular second moment": 2 * (1 / 8) ** 2 + 2 * (3 / 8) ** 2,
            "sum average": 2,
            "sum variance": 1,
            "sum entropy": 3 / 4 - 3 / 4 * np.log2(3 / 4),
            "difference variance": 3 / 4,
            "difference entropy": 1 / 2 - 3 / 4 * np.log2(3 / 4),
            "correlation": -1 / 2,
            "mean": 1,
            "standard deviation": 1,
        },
        abs=0.005,
    )


def test_selection_keeps_the_strongest_of_features_that_say_the_same():
    rng = np.random.default_rng(0)
    a, b, noise, more = rng.normal(size=(4, 600))
    values = np.column_stack([a + 0.5 * noise, -a, b, b + 0.5 * more])
    assert one_of_each_group(values, (a > 0) + 2 * (b > 0), 2) == [1, 2]


def test_sensitivity_specificity_precision_and_f1_are_means_over_classes():
    means = class_means(np.array([[8, 2], [4, 6]]))
    assert means == pytest.approx([0.7, 0.7, (8 / 12 + 6 / 8) / 2, (16 / 22 + 12 / 18) / 2])
