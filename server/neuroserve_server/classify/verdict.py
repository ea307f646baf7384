"""Decide on a label, or abstain with the reason."""

from dataclasses import dataclass

import numpy as np

from neuroserve_server.classify.ensemble import Ballot
from neuroserve_server.models.labels import UNCERTAIN
from neuroserve_server.models.manifest import Manifest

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
    rows = evidence.ballot.votes.tolist()
    *votes, probabilities = (dict(zip(manifest.labels, row, strict=True)) for row in rows)
    reason = _reason_to_abstain(evidence, manifest)
    return Verdict(
        label=UNCERTAIN if reason else leading_label(evidence.ballot, manifest),
        probabilities=probabilities,
        votes=dict(zip(manifest.members, votes, strict=True)),
        uncertain_reason=reason,
    )


def _reason_to_abstain(evidence: Evidence, manifest: Manifest) -> str | None:
    limits, ballot = manifest.thresholds, evidence.ballot
    second, first = np.argsort(ballot.probabilities, kind="stable")[-2:]
    if evidence.brain_mri < limits.brain_mri_probability:
        return NOT_BRAIN_MRI
    if ballot.neighbor_distance > limits.neighbor_distance:
        return "This scan is unlike those that the model was trained on."
    if manifest.labels[first] == manifest.no_tumor_label:
        if evidence.has_lesion:
            return "A region is outlined, but the vote is against a tumor."
        if evidence.gap:
            return _NOT_RULED_OUT.format(evidence.gap)
        if evidence.has_doubtful_spots or ballot.probabilities[first] < limits.no_tumor_probability:
            return "No tumor was found, but the model is not sure enough to rule one out."
    elif (
        manifest.outlines and manifest.has_outline(manifest.labels[first])
    ) and not evidence.has_lesion:
        if evidence.gap:
            return _NOT_RULED_OUT.format(evidence.gap)
        return "The vote is for a tumor, but none could be outlined."
    if ballot.probabilities[first] - ballot.probabilities[second] <= limits.close_vote_margin:
        return f"The vote between {manifest.labels[first]} and {manifest.labels[second]} is close."
    return None
