import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from neuroserve import CallError, impute_array
from neuroserve_server.formats.tables.columns import read_columns
from neuroserve_server.formats.tables.table import read_table
from neuroserve_server.impute.cm_knn import learned_weights
from neuroserve_server.impute.fourier import fourier
from neuroserve_server.impute.hiding import gaps_like
from neuroserve_server.impute.rows import Rows, runs
from tests.impute.gaps import METHODS, cells, error, hidden, sensors
from tests.support import need_module


def fill(client, values, **options):
    return impute_array(client.impute(values, **options))


def numbers(path, *missing, **options):
    columns = read_columns(read_table(path.read_bytes(), **options), missing)
    return np.column_stack([column.numbers for column in columns])


def scikit_learn_errors(holed, truth):
    need_module("sklearn")
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401, PLC0415
    from sklearn.impute import IterativeImputer, KNNImputer  # noqa: PLC0415

    mean, spread = np.nanmean(holed, axis=0), np.nanstd(holed, axis=0) + 1e-9
    return [
        error(rival.fit_transform((holed - mean) / spread) * spread + mean, truth, holed)
        for rival in (KNNImputer(), IterativeImputer())
    ]


@pytest.mark.parametrize("case", ["patient1_missing25", "patient2_missing_rows"])
def test_flk_nn_reproduces_its_authors_output(client, data, case):
    folder = data("series") / "dsim"
    answer = client.impute(folder / f"{case}.csv", method="flk-nn", header=False)
    theirs = np.loadtxt(folder / f"{case}_flknn.csv", delimiter=",")
    np.testing.assert_allclose(np.array(cells(answer), float), theirs, rtol=0, atol=1e-4)


def test_auto_beats_a_straight_line_on_simulated_patients(client, data):
    folder = data("series") / "dsim"
    holed, truth = (
        numbers(folder / f"patient1_{name}.csv", header=False)[:, 2:]
        for name in ("missing25", "truth")
    )
    line = error(fill(client, holed, method="linear"), truth, holed)
    assert error(fill(client, holed, time_series=True), truth, holed) < 0.92 * line


@pytest.mark.parametrize(("share", "run", "most"), [(0.2, 1, 0.0128), (0.1, 24, 0.027)])
def test_auto_fills_the_air_quality_series(client, data, share, run, most):
    truth = np.delete(numbers(data("series") / "AirQualityUCI.csv", "-200"), [0, 1, 4], axis=1)
    holed = hidden(truth, share, run)
    assert error(fill(client, holed, time_series=True), truth, holed) < most


@pytest.mark.filterwarnings("ignore:.*Early stopping")
@pytest.mark.parametrize("name", ["cervical/risk*.csv", "wisconsin/*.data"])
def test_auto_is_no_worse_than_scikit_learn_on_records(client, data, name):
    (path,) = data("tables").glob(name)
    truth = numbers(path, header=path.suffix == ".csv")[:, 1:]
    holed = hidden(truth, 0.2)
    assert error(fill(client, holed), truth, holed) <= min(scikit_learn_errors(holed, truth))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "fourier"])
def test_each_method_beats_the_mean(client, method):
    truth = sensors()
    holed = hidden(truth)
    mean = np.broadcast_to(np.nanmean(holed, axis=0), truth.shape)
    centered = fill(client, holed - mean, method=method, time_series=True)
    assert error(centered + mean, truth, holed) < 0.7 * error(mean, truth, holed)


def test_knn_agrees_with_scikit_learn(client):
    need_module("sklearn")
    from sklearn.impute import KNNImputer  # noqa: PLC0415

    holed = hidden(sensors(200), 0.1)
    holed = (holed - np.nanmin(holed, axis=0)) / (np.nanmax(holed, 0) - np.nanmin(holed, 0))
    np.testing.assert_allclose(fill(client, holed, method="knn"), KNNImputer().fit_transform(holed))


def test_cm_knn_learns_how_many_neighbors_a_row_has():
    table = np.random.default_rng(0).normal(size=(8, 30))
    mixes = np.array([[1, 0, 0, 0, 0, 0, 0, 0], [0, 0.5, 0.3, 0.2, 0, 0, 0, 0]])
    weights = learned_weights(mixes @ table, table, np.tile(np.arange(8), (2, 1)))
    exact = [nnls(table.T, query)[0] for query in mixes @ table]
    np.testing.assert_allclose(weights, exact, atol=0.05)
    assert (weights > 0.02).sum(axis=1).tolist() == [1, 3]


@pytest.mark.parametrize("run", [1, 12])
def test_auto_repeats_itself_and_expects_about_the_error_that_it_makes(client, run):
    truth = sensors(2000)
    holed = hidden(truth, 0.1, run)
    answer = client.impute(holed, time_series=True)
    assert client.impute(holed, time_series=True).outputs == answer.outputs
    made = np.nansum(np.abs(impute_array(answer) - truth), axis=0) / np.isnan(holed).sum(axis=0)
    expected = [part.expected_error for part in answer.parts]
    np.testing.assert_allclose(expected, made, rtol=0.4)
    assert all(sum(part.weights.values()) == pytest.approx(1) for part in answer.parts)


@given(st.integers(1, 12), st.integers(0, 99))
def test_trial_gaps_are_shaped_like_the_real_ones(length, start):
    gaps = np.zeros((400, 3), bool)
    gaps[start : start + length, :2] = True
    trial = gaps_like(gaps, True, np.random.default_rng(start))
    _, starts, ends = runs(trial)
    assert not (trial & gaps).any()
    assert not trial[:, 2].any()
    assert (trial[:, 0] == trial[:, 1]).all()
    assert length <= np.median(ends - starts) < 2.5 * length


@pytest.mark.parametrize(
    ("shape", "method", "limit"), [((50_000, 2), "knn", "gaps × rows"), ((9, 101), "cm-fft", "100")]
)
def test_a_slow_method_refuses_work_past_its_limit(client, shape, method, limit):
    holed = hidden(np.random.default_rng(0).random(shape), 0.3)
    with pytest.raises(CallError, match=limit) as refusal:
        client.impute(holed, method=method)
    assert refusal.value.code.name == "RESOURCE_EXHAUSTED"


@given(st.integers(1, 80), st.integers(1, 12))
def test_fourier_gives_a_gap_of_any_length_the_inverse_transform(known, gap):
    values = np.random.default_rng(known).normal(5, 2, (known + gap, 1))
    expected = np.fft.ifft(np.fft.fft(values[:known, 0]), known + gap)[known:].real
    values[known:] = np.nan
    assert fourier(Rows.series(values, lambda: None))[known:, 0] == pytest.approx(
        expected, abs=1e-9
    )
