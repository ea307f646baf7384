"""The slow drift in brightness that a receiver coil leaves across a T1."""

from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from neuroserve_server.segment.fcm import fuzzy_c_means_of_voxels

_DEGREE = 3
_SAMPLES = 30_000
_ROUNDS = 5
_LARGEST_LOG = 0.7


def bias_field(image: NDArray[np.float32], brain: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The smooth factor without which gray and white matter are each most even."""
    at = np.flatnonzero(brain)
    indices = np.unravel_index(at[:: -(-len(at) // _SAMPLES)], brain.shape)
    values = np.maximum(image[indices], 1)
    bases = [legvander(np.linspace(-1, 1, size), _DEGREE) for size in brain.shape]
    terms = np.array([t for t in product(range(_DEGREE + 1), repeat=3) if sum(t) <= _DEGREE]).T
    design = np.prod([b[i][:, t] for b, i, t in zip(bases, indices, terms, strict=True)], 0)
    design -= design.mean(0)
    coefficients = np.zeros(design.shape[1])
    slopes = terms.sum(0) == 1  # a first guess, so that a dark end is not taken for fluid
    coefficients[slopes] = np.linalg.lstsq(design[:, slopes], np.log(values))[0]
    for _ in range(_ROUNDS):
        found = fuzzy_c_means_of_voxels((values / np.exp(design @ coefficients))[None], 3)
        tissue = found.memberships.argmax(0)
        weights = (tissue > 0) * found.memberships.max(0) ** 2  # fluid is too dark to tell
        levels = np.column_stack([design, tissue == 1, tissue == 2])
        weighted = levels.T * weights
        coefficients = np.linalg.lstsq(weighted @ levels, weighted @ np.log(values))[0][:-2]
    cube = np.zeros((_DEGREE + 1,) * 3, np.float32)
    cube[tuple(terms)] = coefficients
    narrow = (basis.astype(np.float32) for basis in bases)
    field = np.einsum("abc,ia,jb,kc->ijk", cube, *narrow, optimize=True)
    field -= field[indices].mean()
    return np.asarray(np.exp(field.clip(-_LARGEST_LOG, _LARGEST_LOG)))
