import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from neuroserve import Client, mask_array
from tests.dicom import scanner
from tests.support import need_module, nifti_bytes
from tests.training.site import CLASSES, command, encoded, evaluate, scan, write_site

need_module("torch")

from neuroserve_server.imaging.regions import WHOLE  # noqa: E402
from neuroserve_server.imaging.study import Sequence  # noqa: E402
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, read_manifest  # noqa: E402
from neuroserve_server.models.sessions import SliceNetwork  # noqa: E402
from neuroserve_training.cnn.export import export_float  # noqa: E402
from neuroserve_training.errors import DataError  # noqa: E402
from neuroserve_training.index import read_data_set  # noqa: E402
from neuroserve_training.prepare import prepare, read_regions  # noqa: E402
from neuroserve_training.pseudo_labels import spread_classes  # noqa: E402
from neuroserve_training.start import Start  # noqa: E402

REFIT = ("--start", "shipped", "--steps", 0)
TWO = ("healthy", "high-grade tumor")


@pytest.fixture(scope="module")
def bundle(site, tmp_path_factory):
    """Made without a network: no name resolves, and no connection opens."""
    out = tmp_path_factory.mktemp("bundles") / "saeed"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it went online"))
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))
        command("fit", site, "--out", out, *REFIT)
    return out


def test_five_classes_of_a_site_reach_a_served_answer_by_their_own_names(bundle, healthy_study):
    with Client(models=bundle) as client:
        (model,) = client.models()
        assert (model.name, sorted(model.labels)) == ("saeed", sorted(CLASSES))
        for label in CLASSES:
            files = [encoded(scan(healthy_study, label, n)[0], ".png", "") for n in range(90, 95)]
            answers = [client.classify(file).classification.label for file in files]
            assert answers.count(label) >= 3, (label, answers)


def test_the_second_opinion_is_for_the_sites_own_classes_or_absent(
    bundle, healthy_study, tmp_path, monkeypatch
):
    assert not {"vit.onnx", "vit-head.onnx", "second-stack.onnx"} & {*read_manifest(bundle).sha256}
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it went online"))
    data = write_site(tmp_path / "data", healthy_study, range(0, 30, 3), TWO)
    command("fit", data, "--out", tmp_path / "taught", *REFIT, "--close-ups", 100)
    command("fit", data, "--out", tmp_path / "again", "--start", tmp_path / "taught", "--steps", 0)
    taught, again = (read_manifest(tmp_path / name).sha256 for name in ("taught", "again"))
    assert taught["vit-head.onnx"] == again["vit-head.onnx"]
    with Client(models=tmp_path / "again") as client:
        for label in TWO:
            answer = client.classify(scan(healthy_study, label, 91)[0], thorough=True)
            assert {vote.member: vote.label for vote in answer.classification.votes}["vit"] == label


def test_evaluate_scores_fold_0_of_the_training_data_by_patient(site, bundle, tmp_path, capsys):
    copy = shutil.copytree(bundle, tmp_path / "saeed")
    scores = evaluate(site, "--models", copy, "--record")
    assert "fold 0: 10 of 50 cases" in capsys.readouterr().err
    assert scores["accuracy of the svm"]["value"] >= 0.8
    assert {score["split_by"] for score in scores.values()} == {"patient"}
    assert len(read_manifest(copy).quality) == len(scores)


def test_evaluate_scores_all_of_a_sites_labels_and_masks(healthy_study, tmp_path, capsys):
    write_site(tmp_path, healthy_study, (21, 22), ("healthy", "low-grade tumor"))
    (tmp_path / "low-grade tumor").rename(tmp_path / "Glioma_tumor")
    scores = evaluate(tmp_path)
    printed = capsys.readouterr().err
    assert "4 of 4 cases" in printed
    assert "has no class" not in printed
    assert scores["mean Dice, core"]["value"] > 0.5
    assert scores["called no_tumor"]["value"] == 0


@pytest.mark.parametrize("seed", range(21, 36))
def test_a_mass_of_a_look_that_the_model_never_saw_is_not_cleared(client, healthy_study, seed):
    image, _ = scan(healthy_study, "high-grade tumor", seed)
    assert client.classify(image).classification.label != "no_tumor"


def test_evaluate_refuses_an_image_that_the_bundle_learned_from(site, bundle):
    with pytest.raises(DataError, match=r"both sides of the split, 40 times(.|\n)*saeed learned"):
        evaluate(site, "--models", bundle, "--all")


def test_a_bundle_holds_no_picture_and_says_that_it_holds_embeddings(bundle):
    manifest = read_manifest(bundle)
    assert manifest.holds_embeddings
    assert {path.name for path in bundle.iterdir()} == {"manifest.json", *manifest.sha256}
    shipped = read_manifest(SHIPPED / DEFAULT_MODEL).sha256
    own = [name for name, digest in manifest.sha256.items() if shipped.get(name) != digest]
    assert all(b"p3-" not in (bundle / name).read_bytes() for name in [*own, "manifest.json"])
    assert (bundle / "knn.onnx").stat().st_size < 4 * 128 * (128 + 5 * 24) + 10_000


def test_training_goes_on_from_the_shipped_network_with_unlabeled_images(
    healthy_study, tmp_path, capsys
):
    labeled = write_site(tmp_path / "labeled", healthy_study, range(0, 15, 3), TWO)
    (pile := tmp_path / "pile").mkdir()
    for n in range(12):
        image, _ = scan(healthy_study, TWO[n % 2], 50 + n)
        (pile / f"{n}.png").write_bytes(encoded(image, ".png", ""))
    options = ("--start", "shipped", "--steps", 2, "--batch-size", 2, "--slices", 32)
    command("fit", labeled, "--out", tmp_path / "out", "--unlabeled", pile, *options)
    printed = capsys.readouterr().err
    assert " of 12 unlabeled cases got a class" in printed
    assert "\n0 of 12" not in printed
    manifest = read_manifest(tmp_path / "out")
    assert manifest.members == ["cnn", "svm", "knn"]
    assert [data.name for data in manifest.training_data[:2]] == ["labeled", "pile"]
    assert not (tmp_path / "out.checkpoints").exists()
    shipped = read_manifest(SHIPPED / DEFAULT_MODEL)
    assert manifest.sha256["regions.onnx"] != shipped.sha256["regions.onnx"]


def test_the_restored_network_answers_as_the_shipped_one(site, tmp_path):
    examples = [replace(prepare(case), label="glioma") for case in read_data_set(site / TWO[1])[:2]]
    start = Start.of(SHIPPED / DEFAULT_MODEL)
    network = start.network(examples, start.bundle.manifest.labels, 0)
    export_float(network, tmp_path / "float.onnx")
    image = examples[0].as_served()
    ours = SliceNetwork((tmp_path / "float.onnx").read_bytes()).read(image)
    theirs = start.bundle.network.read(image)
    assert ours.embedding @ theirs.embedding > 0.98
    assert ours.label == pytest.approx(theirs.label, abs=0.15)
    assert np.abs(ours.masks.astype(int) - theirs.masks).mean() < 2


def test_pseudo_labels_follow_the_clusters_and_spare_one_without_labels():
    rng = np.random.default_rng(0)
    truth, hidden = np.repeat([0, 1], 15), np.repeat([0, 1, 2], 40)
    rows = 3 * np.eye(8)[np.concatenate([truth, hidden])] + rng.normal(0, 0.2, (150, 8))
    assert spread_classes(rows, truth) == [0] * 40 + [1] * 40 + [-1] * 40


def test_a_class_too_small_to_split_is_named(healthy_study, tmp_path):
    write_site(tmp_path / "data", healthy_study, range(0, 15, 3), ["CSF leak"])
    write_site(tmp_path / "data", healthy_study, range(0, 12, 3), ["healthy"])
    with pytest.raises(DataError, match="Too small to split: no case of healthy"):
        command("fit", tmp_path / "data", "--out", tmp_path / "out", *REFIT)
    assert not (tmp_path / "out").exists()


def test_a_dicom_study_and_its_nifti_mask_train_as_the_nifti_files_do(study, tmp_path):
    scanner.save(scanner.head(study, "flair", 3, title="FLAIR"), tmp_path / "study")
    coarse = study.index_to_ras_mm @ np.diag([3, 3, 3, 1])
    for name, voxels in (("flair", study.images["flair"]), ("seg", np.sign(study.mask))):
        (tmp_path / f"{name}.nii").write_bytes(nifti_bytes(voxels[::3, ::3, ::3], coarse))
    rows = "image,flair,mask,label\nstudy,,seg.nii,a\n,flair.nii,seg.nii,a\n"
    (tmp_path / "index.csv").write_text(rows)
    cases = read_data_set(tmp_path)
    dicom, nifti = map(prepare, cases)
    assert cases[0].patient == "SIM-7"
    assert dicom.masks[WHOLE].any()
    np.testing.assert_array_equal(dicom.masks[WHOLE], nifti.masks[WHOLE])
    np.testing.assert_allclose(*(e.images[Sequence.FLAIR] for e in (dicom, nifti)), atol=1)


def test_a_dicom_seg_serves_as_a_mask(client, study, tmp_path):
    folder = scanner.save(scanner.head(study, "flair", 3, title="FLAIR"), tmp_path / "study")
    answer = client.segment(folder, outputs=["dicom_seg", "mask_array"])
    (seg,) = (output for output in answer.outputs if output.name.endswith(".dcm"))
    (tmp_path / "seg.dcm").write_bytes(seg.content)
    (tmp_path / "index.csv").write_text("image,mask,label\nstudy,seg.dcm,a\n")
    (whole,) = read_regions(*read_data_set(tmp_path), None).values()
    assert whole.any()
    np.testing.assert_array_equal(whole, mask_array(answer) > 0)


class TestCopies:
    @pytest.fixture
    def kaggle(self, healthy_study, tmp_path):
        """Training and Testing folders, without patients."""
        for side, seeds in (("Training", range(5)), ("Testing", range(5, 7))):
            for label in TWO:
                (folder := tmp_path / "data" / side / label).mkdir(parents=True)
                for n in seeds:
                    image, _ = scan(healthy_study, label, n)
                    (folder / f"{n}.png").write_bytes(encoded(image, ".png", ""))
        return tmp_path / "data"

    @pytest.mark.parametrize(
        "change",
        [
            lambda image: image,
            lambda image: image.resize((128, 151)),
            lambda image: image.point(lambda value: 255 * (value / 255) ** 0.8),
            lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            lambda image: image.crop((-30, -10, 240, 260)),
        ],
        ids=["same", "smaller", "brighter", "mirrored", "padded"],
    )
    def test_a_copy_on_both_sides_stops_each_command(self, kaggle, tmp_path, change):
        with Image.open(kaggle / "Training/healthy/1.png") as image:
            change(image).save(kaggle / "Testing/healthy/copy.jpg", quality=70)
        for arguments in (
            ("fit", *REFIT, "--out", tmp_path / "out"),
            ("compare", "--models", "shipped", "--out", tmp_path / "out"),
            ("evaluate",),
        ):
            with pytest.raises(DataError, match=r"both sides(.|\n)*copy\.jpg and .*1\.png"):
                command(*arguments, kaggle)

    def test_copies_can_be_left_out(self, kaggle, capsys):
        shutil.copy(kaggle / "Training/healthy/1.png", kaggle / "Testing/healthy/copy.png")
        scores = evaluate(kaggle, "--skip-copies")
        assert "fold 0: 4 of 15 cases" in capsys.readouterr().err
        assert scores["accuracy"]["split_by"] == "image"
