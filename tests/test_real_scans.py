"""The shipped bundle on patients that it never saw, through the RPCs."""

import pytest

from neuroserve_server.imaging.study import Sequence
from neuroserve_training.evaluation.scores import Examiner
from neuroserve_training.index import read_data_set
from neuroserve_training.split import split

FLOORS = {
    "tumor-slices": {"accuracy": 0.92, "mean Dice, core": 0.72},
    "glioma": {"median Dice, whole": 0.80},
    "healthy": {"empty mask and no tumor label": 0.9},
}


@pytest.mark.parametrize("name", FLOORS)
def test_the_shipped_model_holds_its_floors(client, data, name):
    cases = split(read_data_set(data(name), Sequence.T1C)).test
    scores = {score.name.split(": ")[1]: score.value for score in Examiner(client).score(cases)}
    assert {m: scores[m] for m, floor in FLOORS[name].items() if scores[m] < floor} == {}
