import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroserve_server.classify.close_up import CLOSE_UP_PIXELS, SURE_AT_A_GLANCE, close_up
from neuroserve_server.classify.ensemble import Ballot, pool
from neuroserve_server.imaging.regions import CORE, WHOLE


@given(st.integers(25, 160), st.integers(25, 120), st.sampled_from([WHOLE, CORE]))
def test_a_close_up_centers_on_what_is_suspect_and_not_on_what_is_bright(row, column, channel):
    image, masks = np.full((188, 150), 70, np.uint8), np.zeros((4, 188, 150), np.uint8)
    image[:12], image[row, column] = 255, 1
    masks[channel, row - 4 : row + 5, column - 4 : column + 5] = 60
    seen = close_up(image, masks)
    assert seen.shape == (CLOSE_UP_PIXELS, CLOSE_UP_PIXELS)
    assert np.argwhere(seen == 1).tolist() == [[CLOSE_UP_PIXELS // 2] * 2]


@given(st.integers(1, 188), st.integers(1, 188))
def test_any_slice_has_a_close_up(rows, columns):
    seen = close_up(np.ones((rows, columns), np.uint8), np.zeros((4, rows, columns), np.uint8))
    assert seen.shape == (CLOSE_UP_PIXELS, CLOSE_UP_PIXELS)
    assert seen[CLOSE_UP_PIXELS // 2, CLOSE_UP_PIXELS // 2] == 1


def test_the_transformer_is_asked_when_in_doubt_or_thorough(client, picture):
    def members(answer):
        return [vote.member for vote in answer.classification.votes]

    noise = np.random.default_rng(0).normal(size=picture.shape)
    answers = [client.classify((picture + n * noise).astype("f4")) for n in range(0, 200, 10)]
    unasked = [answer for answer in answers if "vit" not in members(answer)]
    assert 0 < len(unasked) < len(answers)
    assert all(max(a.classification.probabilities.values()) >= SURE_AT_A_GLANCE for a in unasked)
    assert members(client.classify(picture, thorough=True)) == ["cnn", "svm", "knn", "vit"]


def test_no_slice_is_cleared_without_a_second_opinion(client, healthy_study):
    found = client.classify(np.rot90(healthy_study.images["t1c"][:, :, 96])).classification
    assert (found.label, found.votes[-1].member) == ("no_tumor", "vit")


def test_a_picture_too_coarse_to_show_a_small_tumor_is_not_cleared(client, healthy_study):
    found = client.classify(np.rot90(healthy_study.images["t1c"][::3, ::3, 96])).classification
    assert found.label == "uncertain"
    assert "under 80 pixels" in found.uncertain_reason


def test_slices_that_had_no_close_up_do_not_dilute_its_vote():
    votes = np.full((4, 2), 0.5, np.float32)
    ballots = [Ballot(votes, 0, opinion) for opinion in (None, np.eye(2)[0], np.eye(2)[1])]
    assert pool(ballots, [5, 3, 1]).close_up == pytest.approx([0.75, 0.25])
    assert pool(ballots[:1] * 2, [1, 1]).close_up is None
