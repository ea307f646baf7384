"""The loss, taken only where a batch knows the answer."""

import torch
from torch import Tensor
from torch.nn import functional as F

from neuroserve_training.cnn.batches import UNKNOWN, Batch
from neuroserve_training.cnn.network import Outputs

_CHANNEL_WEIGHTS = (1.0, 1.0, 0.7, 0.2)
_LABEL_SMOOTHING = 0.02


def total_loss(outputs: Outputs, batch: Batch) -> Tensor:
    coarse = F.avg_pool2d(batch.masks, 8), F.avg_pool2d(batch.known, 8)
    named, judged = batch.sequence != UNKNOWN, batch.brain_mri != UNKNOWN
    sequence = F.cross_entropy(outputs.sequence.float(), batch.sequence.relu(), reduction="none")
    brain_mri = F.binary_cross_entropy_with_logits(
        outputs.brain_mri[:, 0].float(), batch.brain_mri.float().relu(), reduction="none"
    )
    return (
        _mask_loss(outputs.masks.float(), batch.masks, batch.known, smoothing=8)
        + 0.25 * _mask_loss(outputs.coarse_masks.float(), *coarse, smoothing=1)
        + 0.5 * _label_loss(outputs.label.float(), batch.labels)
        + 0.15 * (sequence * named).mean()
        + 0.3 * (brain_mri * judged).mean()
    )


def _mask_loss(logits: Tensor, masks: Tensor, known: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy, Dice over the batch, and Dice of each slice so that small tumors count.

    A slice without a tumor answers for its worst pixel.
    """
    entropy = F.binary_cross_entropy_with_logits(logits, masks, known, reduction="none")
    marked, true = logits.sigmoid() * known, masks * known
    shared, size = (marked * true).sum((2, 3)), true.sum((2, 3))
    both = marked.sum((2, 3)) + size
    overall = 1 - (2 * shared.sum(0) + smoothing) / (both.sum(0) + smoothing)
    visible = size > smoothing
    each = ((1 - 2 * shared / (both + 1)) * visible).sum(0) / visible.sum(0).clamp(min=1)
    false_alarm = (entropy.amax((2, 3)) * (size == 0)).mean(0)
    per_channel = 4 * entropy.mean((0, 2, 3)) + 0.5 * overall + 0.5 * each + 0.04 * false_alarm
    return torch.stack(
        [w * part for w, part in zip(_CHANNEL_WEIGHTS, per_channel, strict=True)]
    ).sum()


def _label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    log_probabilities = logits.log_softmax(1)
    wrong = -log_probabilities.masked_fill(~allowed, -1e4).logsumexp(1)
    spread = -log_probabilities.mean(1) * ~allowed.all(1)
    return (wrong + _LABEL_SMOOTHING * spread).mean()
