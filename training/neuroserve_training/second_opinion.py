"""The head that votes on close-ups, and the stack that joins its vote with the members'."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.close_up import close_up
from neuroserve_server.classify.ensemble import stack_features
from neuroserve_server.models.manifest import (
    NETWORK_FILE,
    SECOND_STACK_FILE,
    VIT_FILE,
    VIT_HEAD_FILE,
)
from neuroserve_server.models.sessions import Session, SliceNetwork
from neuroserve_training import classical
from neuroserve_training.ensemble import Members, truth_of
from neuroserve_training.example import Example
from neuroserve_training.progress import track
from neuroserve_training.slices import Slice, draw_slices

_VARIED_SHARE = 0.7


def fit_voter(
    transformer: bytes,
    members: Members,
    seen: list[Example],
    labels: list[str],
    count: int,
    seed: int,
) -> dict[str, bytes]:
    """On `count` close-ups of what the members' network suspects."""
    slices = draw_slices(seen, labels, count, _VARIED_SHARE, seed, lone=True)
    features = _features(transformer, members, slices)
    check = _features(transformer, members, [item for item in members.slices if item.is_lone][:300])
    voter = classical.fit_close_ups(features, truth_of(slices, labels), check)
    return {VIT_FILE: transformer, VIT_HEAD_FILE: voter.onnx}


def with_stack(voter: dict[str, bytes], members: Members) -> dict[str, bytes]:
    """No files unless validation has some lone slices of each class."""
    lone = np.array([item.is_lone for item in members.slices])
    counts = np.bincount(members.truth[lone], minlength=members.truth.max() + 1)
    if not voter or counts.min() < classical.CALIBRATION_FOLDS:
        return {}
    slices = [item for item in members.slices if item.is_lone]
    opinions = Session(voter[VIT_HEAD_FILE]).last_output(
        _features(voter[VIT_FILE], members, slices)
    )
    votes = stack_features([*(vote[lone] for vote in members.votes), opinions])
    return voter | {SECOND_STACK_FILE: classical.fit_second_stack(votes, members.truth[lone]).onnx}


def _features(transformer: bytes, members: Members, slices: list[Slice]) -> NDArray[np.float32]:
    network, session = SliceNetwork(members.files[NETWORK_FILE]), Session(transformer)

    def of(item: Slice) -> NDArray[np.float32]:
        return session.last_output(close_up(item.image[0], network.read(item.image).masks)[None])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(track("Reading close-ups", pool.map(of, slices), slices)))
