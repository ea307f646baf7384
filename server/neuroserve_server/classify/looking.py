"""Read a slice and vote on it. Where that leaves doubt, a close-up gives a second opinion."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.close_up import SURE_AT_A_GLANCE, close_up
from neuroserve_server.classify.ensemble import Ballot, stack_features, vote
from neuroserve_server.classify.verdict import leading_label
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.models.sessions import Reading


def look_at(
    images: list[NDArray[np.uint8]], bundle: Bundle, reader: SliceReader
) -> tuple[list[Reading], list[Ballot]]:
    alone = len(images) == 1
    looks = list(reader.map(lambda image: _look(image, bundle, reader, alone), images))
    return [reading for reading, _ in looks], [ballot for _, ballot in looks]


def _look(
    image: NDArray[np.uint8], bundle: Bundle, reader: SliceReader, alone: bool
) -> tuple[Reading, Ballot]:
    """Only a lone sequence gets a close-up. None is cleared without one."""
    reading = reader.read(image, alone=alone)
    (ballot,) = vote([reading], bundle)
    is_sound = leading_label(ballot, bundle.manifest) == bundle.manifest.no_tumor_label
    is_wanted = reader.thorough or is_sound or ballot.probabilities.max() < SURE_AT_A_GLANCE
    second = bundle.second_opinion
    if second is None or len(image) > 1 or not is_wanted:
        return reading, ballot
    features = second.transformer.last_output(close_up(image[0], reading.masks)[None])
    opinion, members = second.head.last_output(features), ballot.votes[:-1]
    joined = second.stack.last_output(stack_features([*members[:, None], opinion]))
    return reading, replace(ballot, votes=np.vstack([members, joined]), close_up=opinion[0])
