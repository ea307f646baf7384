from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from neuroserve_server.imaging.regions import Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_training.classes import no_tumor_label, with_classes
from neuroserve_training.errors import DataError
from neuroserve_training.evaluation import statistics
from neuroserve_training.index import Case, read_data_set
from neuroserve_training.prepare import read_regions
from neuroserve_training.split import split, split_unit


def case(number, label="a", patient=None, fold=None, data_set="set"):
    return Case(data_set, {None: Path(f"{label}/{number}.png")}, label, patient=patient, fold=fold)


def test_no_patient_is_on_two_sides_and_each_side_has_each_class():
    cases = [case(n, "ab"[n % 2], f"p{n % 20}", data_set=f"set{n % 3}") for n in range(120)]
    sides = vars(split(cases)).values()
    assert sum(len({c.patient for c in side}) for side in sides) == 20
    assert all({c.label for c in side} == {"a", "b"} for side in sides)
    assert set(map(repr, split(cases[::-1]).test)) == set(map(repr, split(cases).test))


def test_given_folds_are_kept_and_must_agree():
    parts = split([case(n, patient=f"p{n}", fold=n) for n in range(5)])
    assert [[c.fold for c in side] for side in vars(parts).values()] == [[2, 3, 4], [1], [0]]
    with pytest.raises(DataError, match="two folds"):
        split([case(n, patient="p", fold=n) for n in range(2)])


def test_images_without_patients_are_scored_as_such_or_only_train():
    anonymous = [case(n, data_set="pictures") for n in range(10)]
    assert (len(split(anonymous).test), split_unit(split(anonymous).test)) == (2, "image")
    mixed = split(anonymous + [case(n, patient=f"p{n}") for n in range(5)])
    assert split_unit(mixed.test + mixed.validation) == "patient"


def test_class_folders_give_labels(tmp_path):
    touched(tmp_path, "Training/glioma/1.jpg", "Testing/notumor/1.JPG", "Training/glioma/._1.jpg")
    assert [c.label for c in read_data_set(tmp_path)] == ["no_tumor", "glioma"]


def test_an_index_reads_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "a.png").touch()
    index = tmp_path / "index.csv"
    index.write_bytes(
        "\ufeffImage; Label;Patient;Fold\r\na.png;méningiome ;007;2\r\n;;;\r\n".encode()
    )
    (found,) = read_data_set(tmp_path, Sequence.T1C)
    assert (found.label, found.patient, found.fold) == ("méningiome", "007", 2)
    assert list(found.images) == [Sequence.T1C]
    index.write_text("image,label\na.png,x\nb.png,x\n")
    with pytest.raises(DataError, match=r"line 3: .*b\.png does not exist"):
        read_data_set(index)


def test_unknown_mask_values_need_a_mapping(tmp_path):
    Image.fromarray(np.array([[0, 7, 9]], np.uint8)).save(tmp_path / "mask.png")
    masked = Case("set", {}, "a", mask=tmp_path / "mask.png")
    with pytest.raises(DataError, match="--mask-values"):
        read_regions(masked, None)
    assert read_regions(masked, {Region.CORE: (9,)})[Region.CORE].tolist() == [[[0, 0, 1]]]


def test_an_interval_counts_patients_and_not_their_slices():
    right = [1] * 300 + [0] * 100
    _, low, high = statistics.estimate(right, range(400))
    value, wide_low, wide_high = statistics.estimate(right, np.arange(400) // 50)
    assert value == 0.75
    assert wide_high - wide_low > 4 * (high - low)
    assert statistics.estimate([1] * 10, range(10))[1] == pytest.approx(0.722, abs=0.001)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    rows = np.array([(0.9, 1)] * 7 + [(0.9, 0)] * 3 + [(0.5, 1), (0.5, 0)] * 5)
    assert statistics.calibration_error(rows) == pytest.approx(0.1)


def touched(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a/1.jpg", "a/1_mask.png"),
        ("a/p/p_flair.nii.gz", "a/p/p_seg.nii.gz"),
        ("a/images/1.png", "a/masks/1.png"),
        ("images/a/1.nii", "Labels/a/1.nii.gz"),
    ],
)
def test_a_mask_is_found_by_its_images_name_and_is_no_case(tmp_path, image, mask):
    store = touched(tmp_path / "store", image, mask)
    (linked := tmp_path / "linked").mkdir()
    for folder in store.iterdir():
        (linked / folder.name).symlink_to(folder)
    for root in (store, linked):
        (found,) = read_data_set(root)
        assert (found.first_image, found.mask, found.label) == (root / image, root / mask, "a")


def test_a_testing_folder_is_fold_0_and_nothing_else_is(tmp_path):
    touched(tmp_path, "Testing/a/1.png", *(f"Training/a/{n}.png" for n in range(8)))
    parts = split(read_data_set(tmp_path))
    assert [case.first_image.parts[-3] for case in parts.test] == ["Testing"]
    assert len(parts.validation) == 2


def test_copies_are_dealt_to_one_side():
    cases = [case(n) for n in range(20)]
    for side in vars(split(cases, [(n, n + 10) for n in range(10)])).values():
        numbers = {int(one.first_image.stem) for one in side}
        assert numbers == {(n + 10) % 20 for n in numbers}


@pytest.mark.parametrize(
    ("names", "healthy", "served"),
    [
        (["Healthy", "healthy"], None, "Healthy"),
        (["notumor"], None, "no_tumor"),
        (["healthy", "normal"], None, "no_tumor"),
        (["gesund"], "Gesund", "gesund"),
    ],
)
def test_the_healthy_class_keeps_the_sites_word(names, healthy, served):
    cases = with_classes([case(0, name) for name in (*names, "no tumor, CSF leak")], healthy)
    assert [one.label for one in cases] == ["no_tumor"] * len(names) + ["no tumor, CSF leak"]
    assert no_tumor_label(cases, healthy) == served
