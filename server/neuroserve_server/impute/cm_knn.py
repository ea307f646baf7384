"""`cm-knn` (Zhang et al. 2017): each row is rebuilt from a few others, which are its neighbors."""

import numpy as np

from neuroserve_server.impute.knn import average, similar_rows
from neuroserve_server.impute.rows import Floats, Indices, Rows

SHORTLIST = 16  # only a query's nearest rows may get a weight, which keeps the work linear
_RHO_SPARSE, _RHO_ROWS, _RHO_GRAPH = 1e-3, 1e-3, 1e-3
_FEATURE_NEIGHBORS = 3
_ITERATIONS = 30
_ENTRIES_AT_ONCE = 2**21


def cm_knn(rows: Rows) -> Floats:
    filled = rows.values.copy()
    for column, gaps, donors, scaled in similar_rows(rows, SHORTLIST):
        weights = learned_weights(scaled[gaps], scaled, donors)
        filled[gaps, column] = average(rows.values[donors, column], weights)
    return filled


def learned_weights(queries: Floats, table: Floats, shortlist: Indices) -> Floats:
    """The W ≥ 0 that minimizes ‖XᵀW - Yᵀ‖² + ρ₁‖W‖₁ + ρ₂‖W‖₂,₁ + ρ₃ tr(WᵀX L XᵀW).

    X is `table` and Y is `queries`, both centered, with NaN for gaps. `shortlist` holds each
    query's candidate rows of X, or -1. A constant feature makes the weights sum to about one.
    """
    table = np.nan_to_num(table).astype(np.float32)
    edges = _feature_graph(table)
    gram = np.zeros((*shortlist.shape, shortlist.shape[1]), np.float32)
    step = max(1, _ENTRIES_AT_ONCE // max(1, shortlist.shape[1] * len(edges[0])))
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        donors = table[shortlist[part]]
        offsets = np.nan_to_num(donors - queries[part, None].astype(np.float32))
        roughness = donors[..., edges[0]] - donors[..., edges[1]]
        gram[part] = offsets @ offsets.mT + _RHO_GRAPH / len(edges[0]) * (roughness @ roughness.mT)
    return _minimize(gram, shortlist)


def _feature_graph(table: Floats) -> tuple[Indices, Indices]:
    """Edges from each feature to its nearest."""
    products = table.T @ table
    apart = np.diag(products) - 2 * products
    near = apart.argsort(axis=1, kind="stable")[:, : _FEATURE_NEIGHBORS + 1]
    return np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()


def _minimize(gram: Floats, shortlist: Indices) -> Floats:
    """Accelerated proximal gradients. With Σw = 1, the error of the rebuilt row is wᵀ gram w."""
    allowed = shortlist >= 0
    size = np.maximum(np.trace(gram, axis1=1, axis2=2), _RHO_SPARSE)[:, None]
    constant = size / max(1, shortlist.shape[1])
    rate = 1 / (4 * size)
    weights = (allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)).astype(np.float32)
    ahead, even = weights, weights
    for number in range(_ITERATIONS):
        row_norms = np.sqrt(np.bincount(shortlist.ravel() + 1, (weights**2).ravel()))
        penalty = constant * (_RHO_SPARSE + _RHO_ROWS * weights / (row_norms[shortlist + 1] + 1e-9))
        slope = (gram @ ahead[..., None])[..., 0] + constant * (ahead.sum(axis=1)[:, None] - 1)
        moved = ((ahead - rate * (2 * slope + penalty)).clip(0, None) * allowed).astype(np.float32)
        ahead, weights = moved + number / (number + 3) * (moved - weights), moved
    return np.asarray(np.where(weights.any(axis=1, keepdims=True), weights, even))
