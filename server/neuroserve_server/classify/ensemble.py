"""The members' votes on slices, and the stacked SVM that joins them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.manifest import CNN_MEMBER
from neuroserve_server.models.sessions import Reading

# A patient's slices are far from independent: nine count for about two.
_SURER_WITH_SLICES, _SUREST = 0.3, 1.7


@dataclass(frozen=True)
class Ballot:
    """Probabilities in the order of the bundle's labels."""

    votes: NDArray[np.float32]  # each member in the manifest's order and then the stack, label
    neighbor_distance: float  # to the closest slices in training
    close_up: NDArray[np.float32] | None = None  # the transformer's vote, if it was asked

    @property
    def probabilities(self) -> NDArray[np.float32]:
        return self.votes[-1]  # type: ignore[no-any-return]


def stack_features(votes: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Logarithms, which tell a sure vote from a nearly sure one."""
    return np.asarray(np.log(np.hstack(votes) + 0.005), np.float32)


def vote(readings: list[Reading], bundle: Bundle) -> list[Ballot]:
    embeddings = np.array([reading.embedding for reading in readings], np.float32)
    votes = {name: member.last_output(embeddings) for name, member in bundle.members.items()}
    votes[CNN_MEMBER] = np.array([reading.label for reading in readings], np.float32)
    members = [votes[name] for name in bundle.manifest.members]
    stacked = np.stack([*members, bundle.stack.last_output(stack_features(members))], 1)
    distances = bundle.neighbors.last_output(embeddings).mean(1).tolist()
    return [Ballot(*pair) for pair in zip(stacked, distances, strict=True)]


def pool(ballots: list[Ballot], weights: list[float]) -> Ballot:
    """One ballot for several slices of a patient. Slices that agree make the stack surer."""
    if len(ballots) == 1:
        return ballots[0]
    votes = np.average([ballot.votes for ballot in ballots], 0, weights)
    slices = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    votes[-1] **= min(slices**_SURER_WITH_SLICES, _SUREST)
    votes[-1] /= votes[-1].sum()
    distance = np.average([ballot.neighbor_distance for ballot in ballots], 0, weights)
    asked = [
        (b.close_up, w) for b, w in zip(ballots, weights, strict=True) if b.close_up is not None
    ]
    close_up = np.average([v for v, _ in asked], 0, [w for _, w in asked]) if asked else None
    return Ballot(votes, float(distance), close_up)


def with_types_of(
    typing: Ballot, trust: float, ballot: Ballot, is_tumor: NDArray[np.bool_]
) -> Ballot:
    """Keep `ballot`'s chance of a tumor, and divide it among the types as `typing` does.

    Where `typing` sees no tumor at all, or earns no `trust`, `ballot`'s own types decide.
    """
    types = (trust * typing.votes + 0.1 * ballot.votes)[:, is_tumor] + 1e-9
    votes = ballot.votes.copy()
    votes[:, is_tumor] = types / types.sum(1, keepdims=True) * votes[:, is_tumor].sum(1)[:, None]
    return replace(ballot, votes=votes, close_up=typing.close_up)
