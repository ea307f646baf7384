"""What training starts from: published weights, or a bundle's models."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import nn

from neuroserve_server.models.bundle import Bundle, load_bundle
from neuroserve_server.models.manifest import CNN_MEMBER, NETWORK_FILE
from neuroserve_training.classes import trained_labels
from neuroserve_training.cnn.batches import Sampler
from neuroserve_training.cnn.network import EMBEDDING_SIZE, LABEL_GAIN, Network
from neuroserve_training.cnn.restore import restore
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.slices import Slice, own_slices
from neuroserve_training.transformer import Transformer, Weights

_Model = TypeVar("_Model")
_SLICES_FOR_NORMS = 32
_SLICES_FOR_HEAD = 500


def from_imagenet(classes: int, encoder: str, seed: int) -> Network:
    torch.manual_seed(seed)
    network = Network(classes)
    if encoder != "none":
        _load(network.encoder.load_imagenet, encoder, "ResNet-18")
    return network


def transformer_from(source: str) -> bytes:
    return _load(Transformer, source, "DINOv2-small").export_int8()


def _load(take: Callable[[Weights], _Model], source: str, kind: str) -> _Model:
    try:
        local = Path(source).is_file()
        return take(load_file(source if local else hf_hub_download(source, "model.safetensors")))
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(
            f"{source} gives no {kind} weights: {error} "
            "With `--start shipped`, training needs no download."
        ) from None


@dataclass(frozen=True)
class Start:
    folder: Path
    bundle: Bundle

    @classmethod
    def of(cls, folder: Path) -> "Start":
        bundle = load_bundle(folder)
        if not isinstance(bundle, Bundle):
            raise DataError(f"{folder} is no bundle that `fit` made of images.")
        return cls(folder, bundle)

    def files(self, *names: str) -> dict[str, bytes]:
        """Those of these that it has."""
        sums = self.bundle.manifest.sha256
        return {name: (self.folder / name).read_bytes() for name in names if name in sums}

    @property
    def model(self) -> bytes:
        return self.files(NETWORK_FILE)[NETWORK_FILE]

    def network(self, examples: list[Example], labels: list[str], seed: int) -> Network:
        torch.manual_seed(seed)
        some = examples[:: 1 + len(examples) // _SLICES_FOR_NORMS]
        batch = Sampler(some, labels, torch.device("cpu")).varied(_SLICES_FOR_NORMS, 128)
        manifest = self.bundle.manifest
        network = restore(self.model, batch.image)
        if labels != trained_labels(manifest) or CNN_MEMBER not in manifest.members:
            network.heads.label = self._head(own_slices(examples, labels, _SLICES_FOR_HEAD, seed))
        return network

    def _head(self, slices: list[Slice]) -> nn.Linear:
        """Fitted to the embedding as it is. A random one would pull it apart in the first steps."""
        rows = [LABEL_GAIN * self.bundle.network.read(item.image).embedding for item in slices]
        model = LogisticRegression(class_weight="balanced", max_iter=500)
        model.fit(rows, [item.label for item in slices])
        weight, bias = model.coef_, model.intercept_
        if len(weight) == 1:  # two classes share one row
            weight, bias = (np.concatenate([-part, part]) / 2 for part in (weight, bias))
        head = nn.Linear(EMBEDDING_SIZE, len(weight))
        head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return head
