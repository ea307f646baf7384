"""Trial gaps, shaped like the real ones."""

import numpy as np

from neuroserve_server.impute.rows import Flags, Indices, runs

_HIDDEN_SHARE = 0.12
_ALIKE = 0.5  # the overlap from which two columns count as failing together
_LONG_RUN = 4  # gaps this long do not coincide by chance
_MOST_COMPARED = 500


def gaps_like(gaps: Flags, ordered: bool, random: np.random.Generator) -> Flags:
    """Copies of the real gaps at other rows, about as many in each column that has any.

    A copy keeps its length, and the company of the columns that failed with it.
    """
    count, width = gaps.shape
    if ordered:
        columns, starts, ends = runs(gaps)
    else:
        columns, starts = np.nonzero(gaps.T)
        ends = starts + 1
    together = (ends - starts >= _LONG_RUN) | np.all(gaps, axis=1)[starts]
    company = np.where(together, width, _companies(gaps)[columns])
    keys = (starts * (count + 1) + ends) * (width + 1) + company
    _, events, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    lengths = np.minimum(ends - starts, max(1, count // 8))
    wanted = _HIDDEN_SHARE * count / np.bincount(columns, lengths)[columns]
    expected = np.full(len(sizes), np.inf)
    np.minimum.at(expected, events, wanted)
    copies = (expected + random.random(len(sizes))).astype(np.intp)
    run = np.repeat(np.arange(len(events)), copies[events])
    nth = np.arange(len(run)) - np.repeat(copies[events].cumsum() - copies[events], copies[events])
    draws = random.random(copies.sum())[(copies.cumsum() - copies)[events[run]] + nth]
    first = (draws * (count - lengths[run] + 1)).astype(np.intp)
    edges = np.zeros((count + 1, width), np.int32)
    np.add.at(edges, (first, columns[run]), 1)
    np.add.at(edges, (first + lengths[run], columns[run]), -1)
    hidden: Flags = (edges.cumsum(axis=0)[:-1] > 0) & ~gaps
    hidden &= hidden.sum(axis=0) < (~gaps).sum(axis=0)
    return hidden


def _companies(gaps: Flags) -> Indices:
    """For each column, the first whose gaps are mostly the same."""
    if gaps.shape[1] > _MOST_COMPARED:
        return np.arange(gaps.shape[1])
    marks = gaps.astype(np.float32)
    both = marks.T @ marks
    either = np.diag(both) + np.diag(both)[:, None] - both
    return np.asarray((both > _ALIKE * either).argmax(axis=1))
