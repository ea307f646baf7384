from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from neuroserve_server.segment.graph_cut import graph_cut
from neuroserve_server.segment.min_cut import minimum_cut
from tests.support import dice

MM = np.ones(3)


@st.composite
def grids(draw):
    shape = draw(st.sampled_from([(9,), (3, 3), (2, 2, 2), (2, 1, 2, 2)]))
    gains = draw(arrays(np.int32, shape, elements=st.integers(-9, 9), fill=st.nothing()))
    faces = [np.diff(gains, axis=axis).shape for axis in range(len(shape))]
    return gains, [draw(arrays(np.int32, face, elements=st.integers(0, 6))) for face in faces]


@given(grids())
def test_no_labeling_is_worth_more_than_the_cut(grid):
    gains, bonds = grid

    def worth(marked):
        cut = sum(bond[np.diff(marked, axis=axis)].sum() for axis, bond in enumerate(bonds))
        return gains[marked].sum() - cut

    labelings = np.array(list(product([False, True], repeat=gains.size)))
    assert worth(minimum_cut(gains, bonds)) == max(map(worth, labelings.reshape(-1, *gains.shape)))


def ball(radius):
    return np.linalg.norm(np.indices((32, 32, 32)) - 16, axis=0) < radius


def image_of(lesion, contrast, seed=0):
    noise = np.random.default_rng(seed).normal(0, 4, lesion.shape)
    return (70 + contrast * lesion + noise).astype(np.uint8)


def test_the_cut_moves_an_unsure_border_to_the_edge_in_the_image():
    lesion = ball(9)
    scores = np.select([ball(7), ball(12)], [240, 100], 5).astype(np.uint8)
    (marked,) = graph_cut(image_of(lesion, 50)[None], scores[None], MM)
    assert dice(scores >= 128, lesion) < 0.7
    assert dice(marked, lesion) > 0.97


def test_a_time_point_that_is_unsure_follows_those_around_it():
    lesion = ball(8)
    images = np.array([image_of(lesion, 40, seed) for seed in range(3)])
    scores = np.array([np.where(lesion, score, 5) for score in (240, 90, 240)], np.uint8)
    assert not graph_cut(images[1:2], scores[1:2], MM).any()
    assert dice(graph_cut(images, scores, MM)[1], lesion) > 0.95


def test_a_lesion_does_not_spread_to_a_time_point_without_it():
    lesions = np.array([ball(8), ball(0), ball(8)])
    marked = graph_cut(image_of(lesions, 40), np.where(lesions, 240, 5).astype(np.uint8), MM)
    assert not marked[1].any()
    assert dice(marked, lesions) > 0.97
