"""The cheapest division in two of a grid with any number of axes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

Costs = NDArray[np.int32]

_SETTLING_PASSES = 4


def neighbors(axis: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Indices of the voxels before and after each face across `axis`."""
    others = (slice(None),) * axis
    return (*others, slice(None, -1)), (*others, slice(1, None))


def minimum_cut(gains: Costs, bonds: list[Costs]) -> NDArray[np.bool_]:
    """The voxels to mark, for the largest sum of their `gains` less the `bonds` that are cut.

    `bonds[axis]` joins neighbors along that axis, so it is one shorter there than `gains`.
    """
    gains = gains.copy()
    undecided = np.ones(gains.shape, bool)
    for _ in range(_SETTLING_PASSES):
        _settle(gains, bonds, undecided)
    marked = gains > 0
    if undecided.any():
        marked[undecided] = _by_maximum_flow(gains, bonds, undecided)
    return marked


def _settle(gains: Costs, bonds: list[Costs], undecided: NDArray[np.bool_]) -> None:
    """A voxel whose gain outweighs all its bonds needs no graph, and only pulls on neighbors."""
    held = np.zeros_like(gains)
    for axis, bond in enumerate(bonds):
        before, after = neighbors(axis)
        held[before] += bond * undecided[after]
        held[after] += bond * undecided[before]
    settled = undecided & (np.abs(gains) > held)
    undecided &= ~settled
    pull = (gains > 0).view(np.int8) * np.int8(2) - np.int8(1)
    pull *= settled
    for axis, bond in enumerate(bonds):
        before, after = neighbors(axis)
        gains[before] += bond * (pull[after] * undecided[before])
        gains[after] += bond * (pull[before] * undecided[after])


def _by_maximum_flow(
    gains: Costs, bonds: list[Costs], undecided: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    own = gains[undecided]
    source, sink = len(own), len(own) + 1
    nodes = np.arange(len(own), dtype=np.int32)
    node_at = np.zeros(gains.shape, np.int32)
    node_at[undecided] = nodes
    edges = [(np.where(own > 0, source, nodes), np.where(own > 0, nodes, sink), np.abs(own))]
    for axis, bond in enumerate(bonds):
        before, after = neighbors(axis)
        both = undecided[before] & undecided[after]
        first, second, capacity = node_at[before][both], node_at[after][both], bond[both]
        edges += [(first, second, capacity), (second, first, capacity)]
    tails, heads, capacities = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((capacities, (tails, heads)), (sink + 1, sink + 1))
    unsaturated = graph - csgraph.maximum_flow(graph, source, sink).flow > 0
    reached = np.zeros(sink + 1, bool)
    reached[csgraph.breadth_first_order(unsaturated, source, return_predecessors=False)] = True
    return reached[:source]
