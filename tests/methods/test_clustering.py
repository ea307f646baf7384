import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from neuroserve_server.segment.fcm import fuzzy_c_means, fuzzy_c_means_of_voxels
from neuroserve_server.segment.kmeans import k_means_of_voxels
from tests.support import need_module


def scikit_fuzzy(channels, clusters):
    need_module("skfuzzy")
    from skfuzzy.cluster import cmeans  # noqa: PLC0415

    centers, memberships, *_ = cmeans(channels.astype(float), clusters, 2, 1e-6, 1000, seed=0)
    order = centers.sum(1).argsort()
    return centers[order], memberships[order]


@pytest.mark.parametrize(
    ("sequences", "mean_gap"), [(["t1"], 0.001), (["t1", "t2", "flair"], 0.03)]
)
def test_fcm_of_a_histogram_agrees_with_scikit_fuzzy(healthy_study, sequences, mean_gap):
    brain = healthy_study.images["t1"] > 0
    channels = np.array([healthy_study.images[name][brain][::100] for name in sequences])
    centers, memberships = scikit_fuzzy(channels, 3)
    found = fuzzy_c_means_of_voxels(channels, 3)
    np.testing.assert_allclose(found.centers, centers, rtol=0.005)
    assert np.abs(found.memberships - memberships).mean() < mean_gap


def test_fcm_of_rows_agrees_with_scikit_fuzzy():
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(center, 1, (40, 5)) for center in rng.normal(0, 4, (3, 5))])
    centers, memberships = scikit_fuzzy(rows.T, 3)
    found = fuzzy_c_means(rows, 3)
    np.testing.assert_allclose(found.centers, centers, atol=1e-3)
    np.testing.assert_allclose(found.memberships, memberships, atol=1e-3)


@given(arrays(np.int16, st.tuples(st.integers(1, 4), st.integers(1, 30))), st.integers(1, 5))
def test_memberships_add_up_to_one_whatever_the_voxels(channels, clusters):
    memberships = fuzzy_c_means_of_voxels(channels, clusters).memberships
    assert memberships.shape == (clusters, channels.shape[1])
    np.testing.assert_allclose(memberships.sum(0), 1, atol=1e-5)


def test_k_means_of_a_histogram_agrees_with_scikit_learn(healthy_study):
    need_module("sklearn")
    from sklearn.cluster import KMeans  # noqa: PLC0415

    t1 = healthy_study.images["t1"]
    voxels = t1[t1 > 0][::100]
    peer = KMeans(3, n_init=3, tol=0, random_state=0).fit(voxels[:, None].astype(float))
    darkest_first = peer.cluster_centers_[:, 0].argsort().argsort()[peer.labels_]
    assert np.mean(k_means_of_voxels(voxels[None], 3) == darkest_first) > 0.995
