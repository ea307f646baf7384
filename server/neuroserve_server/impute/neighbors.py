"""The search that the nearest-neighbor methods share."""

from collections.abc import Callable, Iterator

import numpy as np

from neuroserve_server.impute.rows import Floats, Indices

_PAIRS_AT_ONCE = 2**19


Distance = Callable[[Floats, Floats], Floats]


def nearest(
    queries: Floats, donors: Floats, count: int, distance: Distance, check: Callable[[], None]
) -> tuple[Indices, Floats]:
    """Each query's `count` nearest donors and their distances, in no order."""
    parts = [smallest(apart, count) for _, apart in distances(queries, donors, distance, check)]
    return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])


def distances(
    queries: Floats, donors: Floats, distance: Distance, check: Callable[[], None]
) -> Iterator[tuple[slice, Floats]]:
    """From a few queries at a time to all donors.

    `distance` takes the sum of squared differences over the entries that both know, and their
    number. It gives infinity for a pair that cannot be compared.
    """
    has, theirs = _split(donors)
    right = np.ascontiguousarray(np.hstack([has, -2 * theirs, theirs**2]).T)
    counted = np.ascontiguousarray(has.T, np.float32)
    step = max(1, _PAIRS_AT_ONCE // max(1, len(donors)))
    for start in range(0, len(queries), step):
        check()
        part = slice(start, start + step)
        knows, own = _split(queries[part])
        squares = np.hstack([own**2, own, knows]) @ right
        np.maximum(squares, 0, out=squares)
        with np.errstate(divide="ignore", invalid="ignore"):
            apart = distance(squares, knows.astype(np.float32) @ counted)
        yield part, apart


def smallest(apart: Floats, count: int) -> tuple[Indices, Floats]:
    if count >= apart.shape[1]:
        return np.broadcast_to(np.arange(apart.shape[1]), apart.shape), apart
    places = apart.argpartition(count - 1, axis=1)[:, :count].copy()
    return places, np.take_along_axis(apart, places, axis=1)


def mean_square(squares: Floats, shared: Floats) -> Floats:
    return np.where(shared > 0, squares / shared, np.inf)


def _split(values: Floats) -> tuple[Floats, Floats]:
    known = ~np.isnan(values)
    return known.astype(values.dtype), np.where(known, values, 0)
