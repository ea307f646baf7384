"""The network as static int8 ONNX, checked against PyTorch."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from torch import Tensor, nn

from neuroserve_server.imaging.grid import CANVAS_PIXELS
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.models.sessions import NETWORK_OUTPUTS, Reading
from neuroserve_server.segment.outline import LIKELY
from neuroserve_training.cnn.network import Network
from neuroserve_training.cnn.rewrite import with_fast_enlarging
from neuroserve_training.errors import ExportError
from neuroserve_training.evaluation.statistics import dice
from neuroserve_training.slices import Slice

OPSET, IR_VERSION = 17, 10  # onnx's defaults are newer than onnxruntime accepts
MOST_ACCURACY_LOST = 0.005
_MOST_DICE_LOST = 0.01


class _Served(nn.Module):
    """Takes 8-bit images, and gives 8-bit masks and probabilities."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval()
        self.network.encoder.conv1.weight.data /= TISSUE_LEVEL

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        out = self.network(image.float())
        masks = (out.masks.sigmoid() * 255.99).to(torch.uint8)
        label, sequence = out.label.softmax(1), out.sequence.softmax(1)
        return masks, out.embedding, label, sequence, out.brain_mri.sigmoid()


class _Feed(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, slices: list[Slice]) -> None:
        self._slices = iter(slices)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(({"image": item.image[None]} for item in self._slices), None)


@contextmanager
def without_advice() -> Iterator[None]:
    """The quantizer advises a preprocessing that export has done."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def export_float(network: Network, path: Path) -> None:
    sides = {2: "rows", 3: "columns"}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Served(network).eval(),
            (torch.zeros(1, 4, CANVAS_PIXELS, CANVAS_PIXELS, dtype=torch.uint8),),
            str(path),
            input_names=["image"],
            output_names=list(NETWORK_OUTPUTS),
            dynamic_axes={"image": sides, "masks": sides},
            opset_version=OPSET,
            dynamo=False,
        )


def export_int8(network: Network, calibration: list[Slice]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        export_float(network, source)
        body = [
            node.name
            for node in onnx.load(source).graph.node
            if node.name.startswith(("/network/encoder/", "/network/decoder/"))
        ]
        with without_advice():
            quantization.quantize_static(
                source,
                target,
                _Feed(calibration),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize"],
                nodes_to_quantize=body,
                per_channel=True,
                reduce_range=True,  # full-range weights overflow on CPUs without VNNI
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        return with_fast_enlarging(onnx.load(target)).SerializeToString()


def check_int8(network: Network, slices: list[Slice], readings: list[Reading]) -> str:
    """Raise if the int8 `readings` are worse than PyTorch's; else describe the difference."""
    served = _Served(network)
    right, overlap = [], []
    for item, reading in zip(slices, readings, strict=True):
        with torch.inference_mode():
            masks, _, label, *_ = (out[0].numpy() for out in served(torch.tensor(item.image[None])))
        right.append([votes.argmax() == item.label for votes in (label, reading.label)])
        if item.mask.any():
            both = (masks, reading.masks)
            overlap.append([dice(scores[item.outlined] >= LIKELY, item.mask) for scores in both])
    accuracy, mean_dice = np.mean(right, 0), np.mean(overlap or [[0, 0]], 0)
    summary = (
        f"On {len(slices)} validation slices, int8 takes accuracy from {accuracy[0]:.2%} to "
        f"{accuracy[1]:.2%} and Dice from {mean_dice[0]:.3f} to {mean_dice[1]:.3f}."
    )
    if -np.diff(accuracy)[0] > MOST_ACCURACY_LOST or -np.diff(mean_dice)[0] > _MOST_DICE_LOST:
        raise ExportError(f"{summary} That is too much: train for more steps.")
    return summary
