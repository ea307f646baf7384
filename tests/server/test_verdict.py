import numpy as np
import pytest

from neuroserve_server.classify.ensemble import Ballot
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
        (HEALTHY, {"brain_mri": 0.01}, "MRI of the brain"),
        (GLIOMA, {"has_lesion": True, "distance": 2}, "unlike"),
    ],
)
def test_any_doubt_is_an_abstention_with_its_reason(probabilities, changes, reason):
    found = verdict(probabilities, **changes)
    assert found.label == "uncertain"
    assert reason in found.uncertain_reason
