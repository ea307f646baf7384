"""Error, time and memory of Impute beside its rivals, on the same hidden values.

python benchmarks/impute.py [tables] [speed] [scans] [--data FOLDER]
"""

import argparse
import csv
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import psutil
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

from neuroserve import Client, impute_array
from neuroserve.cli.tables import print_table
from neuroserve_server.filling.job import FillOptions
from neuroserve_server.filling.tables import fill_table_case
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.tables.columns import read_columns
from neuroserve_server.formats.tables.table import read_table
from neuroserve_server.limits import Limits
from neuroserve_server.trace import Trace

Array = NDArray[Any]
RIVALS = ("flk-nn", "linear", "KNNImputer", "IterativeImputer")
OTHERS = ("smoothing", "ridge", "knn", "cm-knn", "lagged-knn", "fourier", "cm-fft", "auto")
SEED = 2024


def numbers(path: Path, *missing: str, header: bool = True) -> Array:
    columns = read_columns(read_table(path.read_bytes(), header=header), missing)
    return np.column_stack([column.numbers for column in columns])


def air_quality(data: Path) -> Array:
    """Without its stamps and its mostly empty NMHC column."""
    return np.delete(numbers(data / "series/AirQualityUCI.csv", "-200"), [0, 1, 4], axis=1)


def hide(truth: Array, share: float, run: int = 1) -> Array:
    draws = np.random.default_rng(SEED).random((len(truth) // run + 1, *truth.shape[1:]))
    return np.where(np.repeat(draws < share, run, axis=0)[: len(truth)], np.nan, truth)


def table_cases(data: Path) -> Iterator[tuple[str, Array, Array, bool]]:
    holed, truth = (
        numbers(data / f"series/dsim/patient1_{name}.csv", header=False)[:, 2:]
        for name in ("missing25", "truth")
    )
    yield "DSIM patient 1, 25% missing", holed, truth, True
    air = air_quality(data)
    yield "Air quality, 20% at random", hide(air, 0.2), air, True
    yield "Air quality, 10% in gaps of 24", hide(air, 0.1, 24), air, True
    cervical = numbers(data / "tables/cervical/risk_factors_cervical_cancer.csv")
    yield "Cervical, 20% at random", hide(cervical, 0.2), cervical, False
    wisconsin = numbers(data / "tables/wisconsin/breast-cancer-wisconsin.data", header=False)[:, 1:]
    yield "Wisconsin, 20% at random", hide(wisconsin, 0.2), wisconsin, False


def standardized(rival: Any, holed: Array) -> Array:
    mean, spread = np.nanmean(holed, axis=0), np.nanstd(holed, axis=0) + 1e-9
    return np.asarray(rival().fit_transform((holed - mean) / spread) * spread + mean)


def smoothing(holed: Array) -> Array:
    """A Gaussian-weighted mean of the known values nearby."""
    values, known = np.nan_to_num(holed), 1.0 * ~np.isnan(holed)
    sums, weights = (gaussian_filter1d(part, 3, axis=0) for part in (values, known))
    return np.where(weights > 0, sums / np.maximum(weights, 1e-12), np.nanmean(holed, axis=0))


def ridge(holed: Array, line: Array) -> Array:
    """From the other columns, and all columns in the nearest rows that know this one."""
    filled, rows = holed.copy(), np.arange(len(holed))
    line = (line - line.mean(axis=0)) / line.std(axis=0)
    for column, values in enumerate(holed.T):
        known = np.flatnonzero(~np.isnan(values))
        before = known.take(known.searchsorted(rows) - 1, mode="clip")
        after = known.take(known.searchsorted(rows, "right"), mode="clip")
        inputs = np.hstack([np.delete(line, column, axis=1), line[before], line[after]])
        filled[:, column] = Ridge().fit(inputs[known], values[known]).predict(inputs)
    return filled


def tables(client: Client, data: Path) -> None:
    rows = []
    for name, holed, truth, is_series in table_cases(data):
        filled = {k.__name__: standardized(k, holed) for k in (KNNImputer, IterativeImputer)}
        for method in (*RIVALS[:2], *OTHERS[2:]) if is_series else ("knn", "cm-knn", "auto"):
            answer = client.impute(holed, method=method, time_series=is_series)
            filled[method] = impute_array(answer)
        if is_series:
            filled |= {"smoothing": smoothing(holed), "ridge": ridge(holed, filled["linear"])}
        spans = np.nanmax(truth, axis=0) - np.nanmin(truth, axis=0)
        scored = np.isnan(holed) & ~np.isnan(truth)
        errors = {
            method: (np.abs(values - truth) / np.where(spans, spans, 1))[scored].mean()
            for method, values in filled.items()
        }
        gain = 1 - errors["auto"] / min(errors.get(rival, np.inf) for rival in RIVALS)
        shown = (f"{errors[m]:.4f}" if m in errors else "" for m in (*RIVALS, *OTHERS))
        rows.append((name, *shown, f"{gain:.1%}"))
    print_table(("Mean absolute error ÷ range", *RIVALS, *OTHERS, "auto lower by"), rows)


def cpu_seconds() -> float:
    """Of this process and its private server, so that other work on the machine does not count."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))


def seconds(work: Callable[[], object]) -> float:
    started = cpu_seconds()
    work()
    return cpu_seconds() - started


def as_csv(values: Array) -> bytes:
    return "\n".join(",".join(f"{value:g}" for value in row) for row in values).encode()


def peak_megabytes(content: bytes) -> float:
    tracemalloc.start()
    fill_table_case(Input(content), FillOptions(time_series=True, header=False), Limits(), Trace())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def speed(client: Client, data: Path) -> None:
    """The rival gets an array. Ours is a whole call: CSV bytes in and out, through gRPC."""
    air = air_quality(data)
    holed = hide(air, 0.2)
    files = {"auto": as_csv(holed), "auto, 10 × rows": as_csv(hide(np.tile(air, (10, 1)), 0.2))}
    work: dict[str, Callable[[], object]] = {"KNNImputer": partial(standardized, KNNImputer, holed)}
    for name, content in files.items():
        work[name] = partial(client.impute, content, time_series=True, header=False)
    times = np.min([[seconds(job) for job in work.values()] for _ in range(3)], axis=0)
    rows = [
        (
            name,
            f"{took:.2f}",
            f"{times[0] / took:.1f}",
            f"{peak_megabytes(files[name]):.0f}" if name in files else "",
        )
        for name, took in zip(work, times, strict=True)
    ]
    print_table(("Air quality", "Best of 3, CPU s", "× as fast as KNNImputer", "Peak MB"), rows)


def whole_planes(truth: Array, seed: int) -> Array:
    """A tenth of the inner slices or frames."""
    inner = np.arange(1, len(truth) - 1)
    chosen = np.random.default_rng(seed).choice(inner, round(len(truth) / 10), replace=False)
    holed = truth.copy()
    holed[chosen] = np.nan
    return holed


def scan_cases(data: Path) -> Iterator[tuple[str, Array, Array]]:
    def load(path: Path) -> Array:
        return np.asarray(nib.load(path).dataobj, np.float32).T  # type: ignore[attr-defined]

    for name in ("glioma", "lower-grade"):
        rows = csv.DictReader((data / name / "index.csv").read_text().splitlines())
        for number, row in enumerate(row for row in rows if row["fold"] == "0"):
            present = [row[key] for key in ("flair", "t1c", "t2", "t1") if row.get(key)]
            truth = load(data / name / present[number % len(present)])
            yield f"{name}, slices", whole_planes(truth, SEED + number), truth
    fmri = load(data / "series/fmri.nii.gz")
    for number in range(5):
        yield "fMRI, frames", whole_planes(fmri, SEED + number), fmri
    yield "fMRI, voxels", hide(fmri, 0.1), fmri


def scans(client: Client, data: Path) -> None:
    results: dict[str, list[tuple[float, float, float]]] = {}
    for name, holed, truth in scan_cases(data):
        gaps, started = np.isnan(holed), cpu_seconds()
        ours = impute_array(client.impute(holed))
        took = cpu_seconds() - started
        line = cubic = impute_array(client.impute(holed, method="linear"))
        known = np.flatnonzero(~gaps.reshape(len(gaps), -1).any(axis=1))
        if len(known):
            cubic = make_interp_spline(known, truth[known])(np.arange(len(truth))).clip(0)
        errors = [np.linalg.norm((filled - truth)[gaps]) for filled in (ours, cubic, line)]
        spline = errors[1] / errors[2] if len(known) else np.nan
        results.setdefault(name, []).append((errors[0] / errors[2], spline, took))
    rows = []
    for name, found in results.items():
        ratios, splines, times = np.transpose(found)
        figures = ratios.mean(), ratios.min(), ratios.max(), splines.mean(), np.median(times)
        rows.append((name, str(len(found)), *(f"{figure:.3f}" for figure in figures)))
    print_table(
        ("RMSE ÷ linear's", "Cases", "auto", "Best", "Worst", "Cubic", "Median CPU s"), rows
    )


def main() -> None:
    parts = {"tables": tables, "speed": speed, "scans": scans}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, default=Path.home() / ".cache/neuroserve/data")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    with Client() as client:
        for part in arguments.parts:
            parts[part](client, arguments.data)


if __name__ == "__main__":
    main()
