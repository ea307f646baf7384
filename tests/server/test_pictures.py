from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from neuroserve import mask_array
from neuroserve.v1 import transfer_pb2
from tests.support import dice, picture_bytes, read_png_output


def _turned_by_exif(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it clockwise
    return picture_bytes(np.rot90(pixels), "JPEG", quality=95, exif=exif)


def _white_under_transparency(pixels):
    color = np.where(pixels == 0, 255, pixels).astype(np.uint8)
    return picture_bytes(np.dstack([color] * 3 + [(pixels > 0) * np.uint8(255)]))


SAVED_AS = {
    "jpeg": lambda p: picture_bytes(p, "JPEG", quality=90),
    "rgb jpeg": lambda p: picture_bytes(np.dstack([p] * 3), "JPEG", quality=90),
    "cmyk jpeg": lambda p: picture_bytes(Image.fromarray(p).convert("CMYK"), "JPEG", quality=90),
    "exif": _turned_by_exif,
    "rgb png": lambda p: picture_bytes(np.dstack([p] * 3)),
    "palette png": lambda p: picture_bytes(Image.fromarray(p).convert("P")),
    "alpha png": _white_under_transparency,
    "16-bit png": lambda p: picture_bytes(p.astype(np.uint16) * 257),
    "12-bit tiff": lambda p: picture_bytes(
        p.astype(np.uint16) * 16, "TIFF", compression="tiff_lzw"
    ),
    "big-endian tiff": lambda p: picture_bytes(p.astype(">u2") * np.array(16, ">u2"), "TIFF"),
    "float tiff": lambda p: picture_bytes(p.astype(np.float32) / 255 - 0.2, "TIFF"),
}


@pytest.fixture(scope="module")
def clean(client, picture):
    return client.segment(picture_bytes(picture), outputs=["mask", "mask_array"])


def test_the_mask_is_a_palette_png_on_the_tumor(clean, picture, picture_core):
    mask = read_png_output(clean.outputs[0])
    assert (mask.mode, mask.size) == ("P", picture.shape[::-1])
    assert np.array_equal(mask, mask_array(clean))
    assert dice(mask, picture_core) > 0.85
    assert clean.classification.label == "glioma"


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_of_a_picture_gives_the_same_answer(client, picture, clean, form):
    answer = client.segment(SAVED_AS[form](picture), outputs=["mask_array"])
    assert answer.classification.label == clean.classification.label
    assert dice(mask_array(answer), mask_array(clean)) > 0.97


@pytest.mark.parametrize("border", [0, 255])
def test_a_border_moves_the_mask_and_no_more(client, picture, clean, border):
    padded = np.pad(picture, ((40, 200), (7, 90)), constant_values=border)
    mask = mask_array(client.segment(padded))
    assert dice(mask[40:-200, 7:-90], mask_array(clean)) > 0.97


def test_classify_gives_probabilities_and_each_members_vote(client, picture, clean):
    answer = client.classify(picture_bytes(picture))
    found = answer.classification
    assert found == clean.classification
    assert set(found.probabilities) == {"glioma", "meningioma", "pituitary", "no_tumor"}
    assert sum(found.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert [vote.member for vote in found.votes][:3] == ["cnn", "svm", "knn"]
    assert "Only 3 tumor types" in found.scope
    assert "this slice alone" in found.scope
    assert answer.info.model_version == client.models()[0].version
    assert set(answer.info.stage_seconds) == {
        "queue",
        "decode",
        "preprocess",
        "infer",
        "postprocess",
    }


def test_a_picture_is_measured_in_pixels_and_has_no_side(clean, picture_core):
    measured = clean.measurements
    (lesion,) = measured.lesions
    assert not measured.volumes_ml
    assert set(measured.voxels) == {"core", "enhancing"}
    assert not any([measured.side, lesion.HasField("diameters_mm"), lesion.centroid_lps_mm])
    assert lesion.diameters_pixels.longest == pytest.approx(picture_core.any(1).sum(), abs=5)


def test_the_sequence_is_guessed_unless_the_caller_names_it(client, picture, clean):
    (guessed,) = clean.classification.series
    assert (guessed.sequence, guessed.guess_probability > 0.5) == (transfer_pb2.SEQUENCE_T1C, True)
    answer = client.segment(picture, sequence="flair")
    assert not answer.classification.series[0].HasField("guess_probability")
    assert set(np.unique(mask_array(answer))) == {0, 5}
    assert set(answer.measurements.voxels) == {"whole"}


def test_healthy_slices_do_not_outvote_a_tumor(client, picture, healthy_study):
    healthy = np.rot90(healthy_study.images["t1c"][:, :, 96])
    assert client.classify(healthy).classification.label == "no_tumor"
    answer = client.segment([healthy] * 6 + [picture], stream=True)
    assert answer.classification.label == "glioma"
    assert [mask_array(answer, n).any() for n in range(7)] == [False] * 6 + [True]


def _phantom():
    y, x = np.indices((256, 256)) - 128
    rods = (y % 40 < 12) & (x % 40 < 12)
    return ((np.hypot(y, x) < 110) * (200 - 150 * rods)).astype(np.uint8)


@pytest.mark.parametrize(
    "pixels",
    [np.random.default_rng(0).random((256, 256)), _phantom(), np.add.outer(range(99), range(300))],
    ids=["noise", "phantom", "ramp"],
)
def test_what_is_no_brain_is_uncertain(client, pixels):
    found = client.classify(pixels).classification
    assert found.label == "uncertain"
    assert "MRI of the brain" in found.uncertain_reason or "unlike" in found.uncertain_reason


def test_a_slice_gets_the_same_answer_on_a_busy_server_as_on_an_idle_one(client, picture):
    idle = client.segment(picture)
    with ThreadPoolExecutor(4) as callers:
        for busy in callers.map(client.segment, [picture] * 12):
            assert (busy.classification, busy.outputs) == (idle.classification, idle.outputs)
