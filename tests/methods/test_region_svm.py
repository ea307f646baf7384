from dataclasses import replace

import numpy as np
import pytest

from tests.support import dice, need_module

need_module("skl2onnx")

from neuroserve_server.imaging.regions import WHOLE  # noqa: E402
from neuroserve_server.imaging.study import Sequence  # noqa: E402
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED  # noqa: E402
from neuroserve_server.models.manifest import NETWORK_FILE, REGIONS_FILE  # noqa: E402
from neuroserve_server.models.sessions import Session, SliceNetwork  # noqa: E402
from neuroserve_server.segment.kmeans import k_means_of_voxels  # noqa: E402
from neuroserve_server.segment.morphology import smoothed  # noqa: E402
from neuroserve_server.segment.region_svm import CLUSTERS, tumor_regions  # noqa: E402
from neuroserve_training.example import Example  # noqa: E402
from neuroserve_training.regions import fit_regions  # noqa: E402


@pytest.fixture(scope="module")
def model():
    return (SHIPPED / DEFAULT_MODEL / NETWORK_FILE).read_bytes()


def example_of(study, index):
    image, mask = (
        part.T[None, index, 22:210, 4:192] for part in (study.images["flair"], study.mask)
    )
    images = {Sequence.FLAIR: (image / 8).astype(np.uint8, order="C")}
    label = "glioma" if mask.any() else "no_tumor"
    return Example(images, {WHOLE: mask > 0}, (1, 1, 1), (0,), label, True)


def test_a_fitted_svm_picks_the_tumor_in_another_slice_and_no_lesion_in_a_healthy_one(
    study, healthy_study, model
):
    indices = (50, 66, 84, 90, 100, 106)
    examples = [example_of(one, index) for one in (study, healthy_study) for index in indices]
    svm = Session(fit_regions(examples, model)[REGIONS_FILE])

    def picked(example):
        (image,) = smoothed(example.cut(0))
        clusters = np.zeros_like(image)
        clusters[image > 0] = k_means_of_voxels(image[image > 0][None], CLUSTERS) + 1
        scores = SliceNetwork(model).read(example.cut(0)).masks[WHOLE]
        return tumor_regions(clusters, image, scores, svm)

    sick = example_of(study, 96)
    assert dice(picked(sick), sick.masks[WHOLE][0]) > 0.8
    assert picked(example_of(healthy_study, 96)).sum() < 12  # a speck, which serving drops


def test_cases_without_masks_give_no_svm(study, model):
    examples = [replace(example_of(study, index), masks={}) for index in (60, 96)]
    assert fit_regions(examples, model) == {}
