"""The first half of DINOv2-small, as published, which turns a close-up into features.

Tuning it on tumors did not make it more accurate.
"""

import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

from neuroserve_server.classify.close_up import CLOSE_UP_PIXELS
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_training.cnn.export import OPSET, without_advice

_WIDTH, _HEADS, _PATCH = 384, 6, 14
_CELLS = CLOSE_UP_PIXELS // _PATCH
_POOLED_LAYERS = (3, 5)
_WHITE = 3 * TISSUE_LEVEL
_GRAY_MEAN, _GRAY_SPREAD = 0.45, 0.225  # of ImageNet
_EPSILON = 1e-6

Weights = dict[str, Tensor]


class _Layer(nn.Module):
    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()

        def loaded(module: nn.Module, *names: str, scale: str = "") -> nn.Module:
            prefix = f"encoder.layer.{number}."
            for part, value in module.state_dict().items():
                value.copy_(torch.cat([weights[f"{prefix}{name}.{part}"] for name in names]))
                if scale:
                    value.transpose(0, -1).mul_(weights[f"{prefix}{scale}.lambda1"])
            return module

        self.norm = loaded(nn.LayerNorm(_WIDTH, _EPSILON), "norm1")
        parts = (f"attention.attention.{part}" for part in ("query", "key", "value"))
        self.split = loaded(nn.Linear(_WIDTH, 3 * _WIDTH), *parts)
        self.join = loaded(
            nn.Linear(_WIDTH, _WIDTH), "attention.output.dense", scale="layer_scale1"
        )
        self.perceptron = nn.Sequential(
            loaded(nn.LayerNorm(_WIDTH, _EPSILON), "norm2"),
            loaded(nn.Linear(_WIDTH, 4 * _WIDTH), "mlp.fc1"),
            nn.GELU(),
            loaded(nn.Linear(4 * _WIDTH, _WIDTH), "mlp.fc2", scale="layer_scale2"),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.split(self.norm(tokens)).reshape(1, -1, 3 * _HEADS, _WIDTH // _HEADS)
        mixed = F.scaled_dot_product_attention(*heads.transpose(1, 2).split(_HEADS, 1))
        tokens = tokens + self.join(mixed.transpose(1, 2).reshape(1, -1, _WIDTH))
        result: Tensor = tokens + self.perceptron(tokens)
        return result


class Transformer(nn.Module):
    """Reads one 8-bit close-up, as (1, row, column)."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        colors, bias = (
            weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias")
        )
        self.patches = nn.Conv2d(1, _WIDTH, _PATCH, _PATCH)
        self.patches.load_state_dict({"weight": colors.sum(1, keepdim=True), "bias": bias})
        (places,) = weights["embeddings.position_embeddings"]
        grid = places[1:].T.unflatten(1, (round((len(places) - 1) ** 0.5), -1))
        self.places = F.interpolate(grid[None], _CELLS, mode="bicubic")
        self.class_token = weights["embeddings.cls_token"] + places[0]
        self.layers = nn.ModuleList(_Layer(weights, n) for n in range(max(_POOLED_LAYERS) + 1))

    def forward(self, close_up: Tensor) -> Tensor:
        """The class token, the mean of all patches, and that of the four in the middle."""
        gray = ((close_up.float() / _WHITE).clamp(max=1) - _GRAY_MEAN) / _GRAY_SPREAD
        patches = (self.patches(gray[None]) + self.places).flatten(2).transpose(1, 2)
        tokens, parts = torch.cat([self.class_token, patches], 1), []
        middle = slice(_CELLS // 2 - 1, _CELLS // 2 + 1)
        for number, layer in enumerate(self.layers):
            tokens = layer(tokens)
            if number in _POOLED_LAYERS:
                normal = F.layer_norm(tokens, (_WIDTH,), eps=_EPSILON)
                cells = normal[:, 1:].reshape(1, _CELLS, _CELLS, _WIDTH)
                parts += [normal[:, 0], cells.mean((1, 2)), cells[:, middle, middle].mean((1, 2))]
        return torch.cat(parts, 1)

    def export_float(self, path: Path) -> None:
        blank = torch.zeros(1, CLOSE_UP_PIXELS, CLOSE_UP_PIXELS, dtype=torch.uint8)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(self.eval(), (blank,), path, opset_version=OPSET, dynamo=False)

    def export_int8(self) -> bytes:
        """Its activations have outliers, so their range is found anew for each close-up."""
        with tempfile.TemporaryDirectory() as scratch, without_advice():
            source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
            self.export_float(source)
            quantization.quantize_dynamic(
                source, target, ["MatMul"], per_channel=True, reduce_range=True
            )
            return target.read_bytes()
