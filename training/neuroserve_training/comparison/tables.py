"""The comparison's figures, as CSV and as Markdown."""

from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.features import TEXTURE_NAMES
from neuroserve_server.formats.tables.delimited import new_delimited
from neuroserve_training.comparison.run import Result, Side
from neuroserve_training.evaluation import statistics
from neuroserve_training.split import split_unit

HEADER = (
    *("Model", "Accuracy", "95% interval", "Sensitivity", "Specificity", "Precision", "F1"),
    *("Latency, ms", "Accuracy, split by image", "Exports"),
)
_MADE_BY = "`neuroserve-train compare` wrote this page. docs/classifiers.md gives the method."


def confusion(result: Result, test: Side) -> NDArray[np.intp]:
    """By true class, then by the class given."""
    classes = result.chances.shape[1]
    pairs = test.truth * classes + result.chances.argmax(1)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def accuracy(result: Result, test: Side) -> tuple[float, float, float]:
    return statistics.estimate((result.chances.argmax(1) == test.truth).tolist(), list(test.units))


def class_means(counts: NDArray[np.intp]) -> list[float]:
    """Sensitivity, specificity, precision and F1, each over the classes that were tested."""
    hits, true, given = np.diag(counts), counts.sum(1), counts.sum(0)
    shares = (
        (hits, true),
        (counts.sum() - true - given + hits, counts.sum() - true),
        (hits, given),
        (2 * hits, true + given),
    )
    return [float((part / np.maximum(whole, 1))[true > 0].mean()) for part, whole in shares]


def table_rows(results: list[Result], test: Side) -> list[list[str]]:
    rows = []
    for result in results:
        value, low, high = accuracy(result, test)
        rows.append(
            [
                result.candidate.name,
                f"{value:.3f}",
                f"{low:.2f} to {high:.2f}",
                *(f"{mean:.3f}" for mean in class_means(confusion(result, test))),
                f"{1000 * result.seconds:.2f}",
                "" if result.by_image is None else f"{result.by_image:.3f}",
                "no" if result.why_no_export else "yes",
            ]
        )
    return rows


def summary(results: list[Result], seen: Side, test: Side, network: str) -> list[str]:
    def counted(side: Side) -> str:
        by_patient = split_unit(side.cases) == "patient"
        return f"{len(side.cases):,} slices" + f" of {len(set(side.units))} patients" * by_patient

    (columns,) = {(*result.columns,) for result in results if result.columns}
    lines = [
        f"Split by {split_unit(test.cases)}: trained on {counted(seen)}, "
        f"tested on {counted(test)}.",
        f"The network is {network}.",
        f"The texture features kept: {', '.join(TEXTURE_NAMES[number] for number in columns)}.",
    ]
    gains = {
        result.candidate.name: 100 * (result.by_image - accuracy(result, test)[0])
        for result in results
        if result.by_image is not None
    }
    if gains:
        most = max(gains, key=gains.__getitem__)
        lines.append(
            f"A split by image changes accuracy by {np.median([*gains.values()]):+.0f} points at "
            f"the median, and by {gains[most]:+.0f} for {most}."
        )
    return lines


def write_tables(
    out: Path, results: list[Result], test: Side, labels: list[str], notes: list[str]
) -> list[list[str]]:
    rows = table_rows(results, test)
    (out / "comparison.csv").write_bytes(new_delimited([HEADER, *rows]))
    lines = [f"| {' | '.join(row)} |" for row in (HEADER, ["---"] * len(HEADER), *rows)]
    text = "\n".join(["# Classifiers compared", "", _MADE_BY, *notes, "", *lines, ""])
    (out / "comparison.md").write_text(text, encoding="utf-8")
    counts = [
        (result.candidate.name, true, given, str(count))
        for result in results
        for (true, given), count in zip(
            product(labels, labels), confusion(result, test).ravel(), strict=True
        )
    ]
    (out / "confusion.csv").write_bytes(
        new_delimited([("Model", "True", "Given", "Count"), *counts])
    )
    return rows
