import numpy as np
import pytest

from neuroserve_server.classify.ensemble import Ballot, pool, with_types_of
from neuroserve_server.classify.verdict import Evidence, decide
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, read_manifest

MANIFEST = read_manifest(SHIPPED / DEFAULT_MODEL)
GLIOMA, HEALTHY = (0.94, 0.02, 0.02, 0.02), (0.02, 0.02, 0.02, 0.94)


def verdict(probabilities, distance=0.0, **changes):
    ballot = Ballot(np.array([probabilities] * 4), distance)
    evidence = {"brain_mri": 1, "has_lesion": False, "has_doubtful_spots": False, "gap": None}
    return decide(Evidence(ballot, **evidence | changes), MANIFEST)


def test_a_clear_vote_that_the_mask_bears_out_stands():
    assert verdict(GLIOMA, has_lesion=True).label == "glioma"
    assert verdict(HEALTHY).label == "no_tumor"


@pytest.mark.parametrize(
    ("probabilities", "changes", "reason"),
    [
        (GLIOMA, {}, "none could be outlined"),
        (HEALTHY, {"has_lesion": True}, "vote is against"),
        (HEALTHY, {"has_doubtful_spots": True}, "not sure enough"),
        ((0.4, 0.02, 0.02, 0.56), {}, "not sure enough"),
        (HEALTHY, {"gap": "a gap"}, "cannot rule one out: a gap"),
        ((0.5, 0.46, 0.02, 0.02), {"has_lesion": True}, "glioma and meningioma is close"),
        (GLIOMA, {"gap": "a gap"}, "cannot rule one out: a gap"),
        (HEALTHY, {"brain_mri": 0.01}, "MRI of the brain"),
        (GLIOMA, {"has_lesion": True, "distance": 2}, "unlike"),
    ],
)
def test_any_doubt_is_an_abstention_with_its_reason(probabilities, changes, reason):
    found = verdict(probabilities, **changes)
    assert found.label == "uncertain"
    assert reason in found.uncertain_reason


def test_slices_that_agree_are_surer_than_one_but_ignored_ones_add_nothing():
    glioma, healthy = (Ballot(np.array([p] * 4), 0) for p in ((0.7, 0.1, 0.1, 0.1), HEALTHY))
    agreed = pool([glioma] * 9, [1] * 9).probabilities
    assert 0.85 < agreed[0] < 0.95
    assert agreed.sum() == pytest.approx(1)
    outvoted = pool([glioma, *[healthy] * 8], [1, *[0.001] * 8]).probabilities
    assert outvoted[0] == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize(("trust", "label"), [(1, 2), (0.01, 0)])
def test_the_t1c_types_a_lesion_only_if_it_saw_that_lesion(trust, label):
    typing, ballot = (Ballot(np.array([p]), 0) for p in ((0.02, 0.02, 0.94, 0.02), GLIOMA))
    typed = with_types_of(typing, trust, ballot, np.array([True, True, True, False]))
    assert typed.probabilities.argmax() == label
