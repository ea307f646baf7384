"""The shipped bundle on patients that it never saw, through the RPCs."""

from functools import cache

import pytest
from pydicom import dcmread

from neuroserve_server.imaging.study import Sequence
from neuroserve_training.evaluation.scores import Examiner
from neuroserve_training.index import read_data_set
from neuroserve_training.split import split

NOT_YET = pytest.mark.xfail(reason="the model card lists this miss", strict=True)
FLOORS = [
    pytest.param("tumor-slices", "accuracy", 0.95, marks=NOT_YET),
    ("tumor-slices", "accuracy", 0.92),
    ("tumor-slices", "mean Dice, core", 0.77),
    ("glioma", "median Dice, whole", 0.80),
    ("glioma", "mean Dice, whole", 0.83),
    ("glioma", "mean Dice, core", 0.74),
    ("glioma", "mean Dice, enhancing", 0.68),
    ("glioma", "mean Dice, whole, FLAIR alone", 0.80),
    ("lower-grade", "mean Dice, whole", 0.79),
    ("healthy", "empty mask and no tumor label", 0.9),
]


@pytest.fixture(scope="module")
def scores(client, data):
    @cache
    def of(name):
        cases = split(read_data_set(data(name), Sequence.T1C)).test
        return {score.name.split(": ")[1]: score.value for score in Examiner(client).score(cases)}

    return of


@pytest.mark.parametrize(("name", "measure", "floor"), FLOORS)
def test_the_shipped_model_holds_its_floors(scores, name, measure, floor):
    assert scores(name)[measure] >= floor


@pytest.mark.parametrize("name", ["glioma", "lower-grade"])
def test_no_study_with_a_glioma_is_called_no_tumor(scores, name):
    assert scores(name)["called no_tumor"] == 0


@pytest.mark.parametrize("kind", ["mr_knee", "mr_shoulder", "ct_head", "pet"])
def test_what_is_no_brain_mri_is_uncertain_even_without_its_header(client, data, kind):
    files = data("dicom").glob(f"not-brain-mri/{kind}*/**/*.dcm")
    labels = {client.classify(dcmread(file).pixel_array).classification.label for file in files}
    assert labels == {"uncertain"}
