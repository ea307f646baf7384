"""Find columns that give the label away."""

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.cells import Cells
from neuroserve_training.errors import DataError
from neuroserve_training.records.table import Records

_MOST_LEFT = 0.05  # of the mistakes that naming the commonest class makes


def check_for_leaks(records: Records, trusted: set[str]) -> None:
    labels = np.unique(records.labels, return_inverse=True)[1]
    hot = np.eye(labels.max() + 1, dtype=np.intp)[labels]
    allowed = _MOST_LEFT * (len(labels) - hot.sum(0).max())
    leaks = [
        name
        for name, cells in records.columns.items()
        if name not in trusted and min(_by_value(cells, hot), _by_order(cells, labels)) <= allowed
    ]
    if leaks:
        flags = " ".join(f'--ignore "{name}"' for name in leaks[:10])
        raise DataError(
            f"Training stopped, because the label can be read from: {', '.join(leaks[:10])}. "
            f"If that is known only after the diagnosis, leave it out: {flags}. "
            "If it is known before, name it with --trust."
        )


def _by_value(cells: Cells, hot: NDArray[np.intp]) -> int:
    """The mistakes in naming each row's class from the other rows with its value, or its gap."""
    codes: dict[str, int] = {}
    values = np.array([codes.setdefault(word, len(codes)) for word in cells.words])
    counts = np.zeros((len(codes), hot.shape[1]))
    np.add.at(counts, values, hot)
    votes = counts[values] - hot + hot.mean(0) / 2
    by_word = int((votes.argmax(1) != hot.argmax(1)).sum())
    filled = hot[cells.known].sum(0), hot[~cells.known].sum(0)
    return min(by_word, int(len(hot) - filled[0].max() - filled[1].max()))


def _by_order(cells: Cells, labels: NDArray[np.intp]) -> int:
    """The mistakes of the best thresholds on a number, with the classes in order of their means."""
    known = np.flatnonzero(np.isfinite(cells.numbers))
    if 2 * len(known) < len(labels):
        return len(labels)
    known = known[np.argsort(cells.numbers[known], kind="stable")]
    ordered = labels[known]
    cuts = np.flatnonzero(np.diff(cells.numbers[known], prepend=-np.inf, append=np.inf))
    places = np.bincount(ordered, np.arange(len(known))) / np.maximum(np.bincount(ordered), 1)
    right = np.zeros(len(cuts), np.intp)  # up to each cut, with the classes so far
    for label in np.argsort(places):
        below = np.concatenate([[0], np.cumsum(ordered == label)])[cuts]
        right = below + np.maximum.accumulate(right - below)
    in_gaps = np.bincount(np.delete(labels, known), minlength=1).max()
    return int(len(labels) - right[-1] - in_gaps)
