"""Faster forms of the two steps that enlarge an image, in the int8 graph.

onnxruntime runs Resize and DepthToSpace one value at a time. As copies of whole runs of bytes in
its own channels-last layout, they save a tenth of the network's time.
"""

from collections.abc import Iterator

import onnx
from onnx.helper import make_node

from neuroserve_training.cnn.network import MASK_CHANNELS

_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def with_fast_enlarging(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = onnx.shape_inference.infer_shapes(model).graph
    makers = {name: node for node in graph.node for name in node.output}
    shapes = {value.name: value.type.tensor_type.shape for value in graph.value_info}
    logits = next(node.input[0] for node in graph.node if node.op_type == "DepthToSpace")
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        source = makers.get(node.input[0]) if node.input else None
        if source and source.op_type == "Resize":  # between Dequantize and Quantize of one scale
            small = makers[source.input[0]].input[0]
            nodes += _doubled(small, node.output[0], shapes[small].dim[1].dim_value)
        elif node.output[0] == "masks":
            nodes += _masks(logits)
        else:
            nodes.append(node)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    model.graph.CopyFrom(graph)
    ends = ([value.name for value in values] for values in (graph.input, graph.output))
    return onnx.utils.Extractor(model).extract_model(*ends)  # without the nodes left unused


def _doubled(small: str, large: str, channels: int) -> Iterator[onnx.NodeProto]:
    last, wide, tall, shaped = (f"{large}/{step}" for step in range(4))
    yield make_node("Transpose", [small], [last], perm=_CHANNELS_LAST)
    yield make_node("Concat", [last, last], [wide], axis=3)
    yield make_node("Concat", [wide, wide], [tall], axis=2)
    yield from _reshaped(tall, shaped, [1, -1, 0, channels])
    yield make_node("Transpose", [shaped], [large], perm=_CHANNELS_FIRST)


def _masks(logits: str) -> Iterator[onnx.NodeProto]:
    """A sigmoid to bytes, which becomes a table lookup, and then the pixel shuffle."""
    step = [f"masks/{number}" for number in range(7)]
    yield make_node("Sigmoid", [logits], [step[0]])
    yield make_node("Constant", [], ["masks/scale"], value_float=1 / 256)
    zero = onnx.helper.make_tensor("zero", onnx.TensorProto.UINT8, [], [0])
    yield make_node("Constant", [], ["masks/zero"], value=zero)
    yield make_node("QuantizeLinear", [step[0], "masks/scale", "masks/zero"], [step[1]])
    yield make_node("Transpose", [step[1]], [step[2]], perm=_CHANNELS_LAST)
    yield from _reshaped(step[2], step[3], [0, 0, 0, 2 * MASK_CHANNELS, 2])
    yield make_node("Transpose", [step[3]], [step[4]], perm=[0, 3, 1, 2, 4])
    yield from _reshaped(step[4], step[5], [MASK_CHANNELS, 2, 0, -1])
    yield make_node("Transpose", [step[5]], [step[6]], perm=[0, 2, 1, 3])
    yield from _reshaped(step[6], "masks", [1, MASK_CHANNELS, -1, 0])


def _reshaped(source: str, target: str, shape: list[int]) -> Iterator[onnx.NodeProto]:
    """A 0 keeps that axis's length."""
    yield make_node("Constant", [], [f"{target}/shape"], value_ints=shape)
    yield make_node("Reshape", [source, f"{target}/shape"], [target])
