"""Confusion matrices, and ROC and calibration curves."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from neuroserve_training.comparison.candidates import FEATURES
from neuroserve_training.comparison.run import Result, Side
from neuroserve_training.comparison.tables import confusion
from neuroserve_training.evaluation.statistics import calibration_error

_ACROSS = 7
_BINS = 6
_LEAST_IN_BIN = 5

Curve = tuple[Any, Any, float]  # x, y, and the figure for its legend


def write_plots(out: Path, results: list[Result], test: Side, labels: list[str]) -> None:
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        _confusions(results, test, labels).savefig(out / "confusion.png")
        axes = ("1 - specificity", "Sensitivity, mean over classes")
        _curves(results, test, _roc, axes, "area").savefig(out / "roc.png")
        axes = ("Probability of the class given", "Share that is right")
        _curves(results, test, _reliability, axes, "error").savefig(out / "calibration.png")


def _confusions(results: list[Result], test: Side, labels: list[str]) -> Figure:
    down, side = -(-len(results) // _ACROSS), 0.9 + 0.35 * len(labels)
    figure = Figure((_ACROSS * side + 1.5, down * side + 1.5))
    figure.subplots_adjust(left=0.11, right=0.99, bottom=0.12, top=0.93, hspace=0.25, wspace=0.1)
    figure.suptitle("Rows are the true class, and columns the class given")
    for number, result in enumerate(results):
        panel, counts = figure.add_subplot(down, _ACROSS, number + 1), confusion(result, test)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if shares[row, column] > 0.6 else "black"
            panel.text(column, row, str(count), ha="center", va="center", color=color)
        below = labels if number >= len(results) - _ACROSS else []
        beside = labels if number % _ACROSS == 0 else []
        panel.set_xticks(range(len(below)), below, rotation=60, ha="right")
        panel.set_yticks(range(len(beside)), beside)
        panel.set_title(result.candidate.name, fontsize=9)
    return figure


def _curves(
    results: list[Result],
    test: Side,
    curve: Callable[[Result, Side], Curve],
    axes: tuple[str, str],
    measure: str,
) -> Figure:
    figure = Figure((15, 5.2))
    figure.subplots_adjust(left=0.05, right=0.99, wspace=0.15)
    for panel, features in zip(figure.subplots(1, len(FEATURES)), FEATURES, strict=True):
        panel.plot((0, 1), (0, 1), ":", color="gray")
        for number, result in enumerate(r for r in results if r.candidate.features == features):
            x, y, value = curve(result, test)
            style = f"C{number % 10}" + "o" * (len(x) <= _BINS) + ("-" if number < 10 else "--")
            panel.plot(
                x, y, style, markersize=4, label=f"{result.candidate.classifier} {value:.3f}"
            )
        panel.set(title=features, xlabel=axes[0], ylabel=axes[1])
        panel.legend(title=measure, loc="lower right" if measure == "area" else "upper left")
    return figure


def _roc(result: Result, test: Side) -> Curve:
    false = np.linspace(0, 1, 501)
    curves = [roc_curve(test.truth == n, result.chances[:, n])[:2] for n in np.unique(test.truth)]
    true = np.mean([np.interp(false, *curve) for curve in curves], 0)
    return [0, *false], [0, *true], float(np.mean([auc(*curve) for curve in curves]))


def _reliability(result: Result, test: Side) -> Curve:
    pairs = np.column_stack([result.chances.max(1), result.chances.argmax(1) == test.truth])
    bins = np.digitize(pairs[:, 0], np.linspace(1 / result.chances.shape[1], 1, _BINS + 1)[1:-1])
    full = [number for number in range(_BINS) if (bins == number).sum() >= _LEAST_IN_BIN]
    means = np.array([pairs[bins == number].mean(0) for number in full]).reshape(-1, 2)
    return means[:, 0], means[:, 1], calibration_error(pairs)
