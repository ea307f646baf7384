"""A trainable network again, from the int8 ONNX that a bundle holds."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_training.cnn.network import Network
from neuroserve_training.errors import DataError

_FILTER_NORM = 0.7  # as in an ImageNet ResNet-18. Before a batch norm, it sets only the step size.


def restore(model: bytes, images: Tensor) -> Network:
    """It gives the same masks, embedding and vote.

    Export folded each batch norm into its convolution. They are parted again so that the norm's
    statistics are those of `images`, which lets training go on as it ended.
    """
    stored = stored_weights(model)
    try:
        network = Network(len(stored["heads.label"][0])).eval()
        modules = list(network.named_modules())
        with torch.no_grad():
            for (name, module), (_, after) in pairwise([*modules, ("", network)]):
                if isinstance(module, nn.Conv2d | nn.Linear):
                    weight, bias = stored[name]
                    scale = TISSUE_LEVEL if name == "encoder.conv1" else 1
                    _load(module, after, weight * scale, bias)
    except (KeyError, RuntimeError):
        raise DataError("That bundle's network has another design than this release's.") from None
    with torch.no_grad():
        network(images)
    return network


def stored_weights(model: bytes) -> dict[str, list[Tensor]]:
    """Each layer's weight and bias, by the name of its module."""
    return dict(_weights(onnx.load_from_string(model).graph))


def _weights(graph: onnx.GraphProto) -> Iterator[tuple[str, list[Tensor]]]:
    rng = np.random.default_rng(0)
    arrays = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in arrays:
            values, scale, zero = (arrays[name].astype(np.float32) for name in node.input)
            # Left on their old steps, weights would round back to them and lose a small update.
            values = values + rng.uniform(-0.5, 0.5, values.shape).astype(np.float32)
            arrays[node.output[0]] = ((values.T - zero) * scale).T  # per output channel
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            scopes = node.name.split("/")[2:-1]  # /network/encoder/layer1/layer1.0/conv1/Conv
            own = [a for a, b in pairwise([*scopes, ""]) if not b.startswith(f"{a}.")]
            yield ".".join(own), [torch.tensor(arrays[name]) for name in node.input[1:]]


def _load(layer: nn.Conv2d | nn.Linear, norm: nn.Module, weight: Tensor, bias: Tensor) -> None:
    if layer.bias is not None:
        layer.weight.copy_(weight)
        layer.bias.copy_(bias)
        return
    assert isinstance(norm, nn.BatchNorm2d)
    gain = weight.flatten(1).norm(dim=1) / _FILTER_NORM
    layer.weight.copy_(weight / gain.clamp(min=1e-12)[:, None, None, None])

    def unfold(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
        norm.weight.copy_(gain * (norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(gain * norm.running_mean + bias)
        hook.remove()

    hook = norm.register_forward_pre_hook(unfold)
