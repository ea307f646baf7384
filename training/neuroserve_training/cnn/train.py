"""The training loop: seeded, resumable, and on a GPU when there is one."""

import math
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from neuroserve_server.imaging.grid import CANVAS_PIXELS
from neuroserve_training.cnn import team
from neuroserve_training.cnn.batches import Batch, Sampler
from neuroserve_training.cnn.loss import total_loss
from neuroserve_training.cnn.network import Network
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example

_STEPS_PER_DRAW = 4  # batches are made several at a time, which keeps a GPU busy
_CHECKPOINT_STEPS = {"cuda": 1000, "cpu": 100}
_COMPILE_FROM_STEPS = 2000
_CROP_PIXELS = 128  # a step on crops takes less than half the time
_CROPPED_SHARE = 0.6  # of the steps; the last ones see whole slices, as the server does


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float = 1.5e-3
    seed: int = 0

    def rate_at(self, step: int) -> float:
        warm = min(1.0, (step + 1) / (0.03 * self.steps))
        return self.learning_rate * warm * (0.51 + 0.49 * math.cos(math.pi * step / self.steps))

    def side_at(self, step: int) -> int:
        return _CROP_PIXELS if step < _CROPPED_SHARE * self.steps else CANVAS_PIXELS


def train(
    network: Network,
    examples: list[Example],
    labels: list[str],
    schedule: Schedule,
    checkpoint: Path,
    on_progress: Callable[[int, float], None],
    origin: str = "",
    *,
    crops: bool = True,
) -> Network:
    """Return the running average of the weights, on the CPU.

    Resumes if `checkpoint` exists, and is of the same settings and `origin`: a digest of the data
    and of the first weights.
    """
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    decay = 1 - 1 / max(1, schedule.steps / 20 / _STEPS_PER_DRAW)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    weights = list(network.parameters())
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": 0.08},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    parts: dict[str, Any] = {"network": network, "average": average, "optimizer": optimizer}
    run = {**asdict(schedule), "labels": labels, "examples": len(examples)}
    run |= {"processes": team.size()} if team.size() > 1 else {}
    step = _resume(checkpoint, parts, run, origin)
    shared = DistributedDataParallel(network) if team.size() > 1 else network
    half_precision = on_gpu or torch.cpu._is_avx512_bf16_supported()

    def loss_of(batch: Batch) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=half_precision):
            outputs = shared(batch.image.contiguous(memory_format=torch.channels_last))
        return total_loss(outputs, batch)

    compiled = schedule.steps >= _COMPILE_FROM_STEPS and bool(shutil.which("g++"))
    forward = torch.compile(loss_of) if compiled and on_gpu else loss_of
    sampler = (
        Sampler(examples, labels, device, compiled=compiled) if step < schedule.steps else None
    )
    saved_at = step
    while sampler and step < schedule.steps:
        torch.manual_seed(schedule.seed * 10**7 + step + team.rank() * 1_000_003)
        count = schedule.batch_size * min(_STEPS_PER_DRAW, schedule.steps - step)
        side = CANVAS_PIXELS if on_gpu or not crops else schedule.side_at(step)
        for batch in sampler.varied(count, side).split(schedule.batch_size):
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate_at(step)
            loss = forward(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 3.0)
            optimizer.step()
            optimizer.zero_grad()
            step += 1
        average.update_parameters(network)
        is_due = step - saved_at >= _CHECKPOINT_STEPS[device.type] or step == schedule.steps
        if is_due and team.leads():
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"run": run, "step": step, "origin": origin}
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            saved_at = step
        on_progress(step, loss.item())
    assert isinstance(average.module, Network)
    return average.module.cpu().eval()


def _resume(checkpoint: Path, parts: dict[str, Any], run: dict[str, Any], origin: str) -> int:
    """Only the first process keeps checkpoints, so machines need share no disk."""
    state = team.from_leader(
        lambda: torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else None
    )
    if state is None:
        return 0
    if state["run"] != run or (state.get("origin") or origin) != origin:
        raise DataError(
            f"{checkpoint} is from a run with other data or settings. Delete it to start over."
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return int(state["step"])
