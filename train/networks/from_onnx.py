"""Runs an ONNX recogniser in PyTorch, so that gradients can pass through it."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from lensfr.errors import ModelError

_SUPPORTED_OPERATORS = {"Conv", "Relu", "Clip", "Add", "Reshape", "Flatten", "Constant"}


class OnnxModule(nn.Module):
    """A frozen copy of a plain convolutional network, such as MobileFaceNet."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        graph = onnx.load(path).graph
        if unsupported := {node.op_type for node in graph.node} - _SUPPORTED_OPERATORS:
            raise ModelError(
                f"{path.name} cannot be a teacher, because it uses the ONNX operators "
                f"{', '.join(sorted(unsupported))}. "
                "Run `lensfr models install yunet mobilefacenet` to install the teachers."
            )
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        nodes = []
        for node in graph.node:
            if node.op_type == "Constant":
                constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            else:
                nodes.append(node)
        self._input_name = graph.input[0].name
        self._output_name = graph.output[0].name
        self._connections = [
            ([name for name in node.input if name not in constants], node.output[0])
            for node in nodes
        ]
        self.layers = nn.ModuleList(_convert_node(node, constants) for node in nodes)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the unit embeddings, then the last residual sum at each resolution."""
        values = {self._input_name: images}
        sums_by_height = {}
        for layer, (input_names, output_name) in zip(self.layers, self._connections, strict=True):
            output = layer(*(values[name] for name in input_names))
            values[output_name] = output
            if isinstance(layer, _Add):
                sums_by_height[output.shape[2]] = output
        embeddings = functional.normalize(values[self._output_name].float().flatten(1))
        return [embeddings, *sums_by_height.values()]


class _Add(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


class _Convolution(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        stride = self.stride[0]
        if self.groups > 1 and stride > 1 and input.requires_grad and input.is_cpu:
            # On some processors, the gradient of a strided depthwise convolution takes thirty
            # times as long as that of an unstrided one.
            unstrided = functional.conv2d(
                input, self.weight, self.bias, padding=self.padding, groups=self.groups
            )
            return unstrided[:, :, ::stride, ::stride]
        return super().forward(input)


def _convert_node(node: onnx.NodeProto, constants: dict[str, Any]) -> nn.Module:
    operands = [constants[name] for name in node.input if name in constants]
    if node.op_type == "Conv":
        attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        out_channels, channels_per_group, *kernel_size = operands[0].shape
        groups = attributes.get("group", 1)
        layer = _Convolution(
            channels_per_group * groups,
            out_channels,
            tuple(kernel_size),
            stride=attributes.get("strides", [1])[0],
            padding=attributes.get("pads", [0])[0],
            groups=groups,
            bias=len(operands) > 1,
        )
        for parameter, array in zip(layer.parameters(), operands, strict=True):
            parameter.data = torch.tensor(array)
        return layer
    if node.op_type == "Clip":
        return nn.Hardtanh(float(operands[0]), float(operands[1]), inplace=True)
    return {"Relu": nn.ReLU(inplace=True), "Add": _Add()}.get(node.op_type, nn.Flatten())
