"""Decide on a label, or abstain with the reason."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.ensemble import Ballot
from neuroserve_server.models.labels import UNCERTAIN
from neuroserve_server.models.manifest import VIT_MEMBER, Manifest

NOT_BRAIN_MRI = "This does not look like an MRI of the brain."
_NOT_RULED_OUT = "No tumor was found, but these images cannot rule one out: {}."


@dataclass(frozen=True)
class Evidence:
    ballot: Ballot
    brain_mri: float
    has_lesion: bool
    has_doubtful_spots: bool
    gap: str | None  # why these images cannot rule a tumor out


@dataclass(frozen=True)
class Verdict:
    label: str
    probabilities: dict[str, float]
    votes: dict[str, dict[str, float]]  # by member
    uncertain_reason: str | None


def leading_label(ballot: Ballot, manifest: Manifest) -> str:
    return manifest.labels[int(ballot.probabilities.argmax())]


def decide(evidence: Evidence, manifest: Manifest) -> Verdict:
    def by_label(row: NDArray[np.float32]) -> dict[str, float]:
        return dict(zip(manifest.labels, row.tolist(), strict=True))

    ballot = evidence.ballot
    votes = dict(zip(manifest.members, map(by_label, ballot.votes[:-1]), strict=True))
    if ballot.close_up is not None:
        votes[VIT_MEMBER] = by_label(ballot.close_up)
    reason = _reason_to_abstain(evidence, manifest)
    return Verdict(
        label=UNCERTAIN if reason else leading_label(ballot, manifest),
        probabilities=by_label(ballot.probabilities),
        votes=votes,
        uncertain_reason=reason,
    )


def _reason_to_abstain(evidence: Evidence, manifest: Manifest) -> str | None:
    limits, ballot = manifest.thresholds, evidence.ballot
    second, first = np.argsort(ballot.probabilities, kind="stable")[-2:]
    if evidence.brain_mri < limits.brain_mri_probability:
        return NOT_BRAIN_MRI
    if ballot.neighbor_distance > limits.neighbor_distance:
        return "This scan is unlike those that the model was trained on."
    is_sound = manifest.labels[first] == manifest.no_tumor_label
    is_outlined = manifest.outlines and manifest.has_outline(manifest.labels[first])
    if is_sound and evidence.has_lesion:
        return "A region is outlined, but the vote is against a tumor."
    if (is_sound or is_outlined) and not evidence.has_lesion:
        if evidence.gap:
            return _NOT_RULED_OUT.format(evidence.gap)
        if is_outlined:
            return "The vote is for a tumor, but none could be outlined."
        if evidence.has_doubtful_spots or ballot.probabilities[first] < limits.no_tumor_probability:
            return "No tumor was found, but the model is not sure enough to rule one out."
    if ballot.probabilities[first] - ballot.probabilities[second] <= limits.close_vote_margin:
        return f"The vote between {manifest.labels[first]} and {manifest.labels[second]} is close."
    return None
