"""Converts between PyTorch networks and statically quantised int8 ONNX files."""

import copy
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from lensfr.arrays import Array
from lensfr.device.faces.alignment import FACE_SIZE
from lensfr.errors import ModelError

_WEIGHT_NAME = re.compile(r"(.+)\.weight(_quantized)?")


def export_float(
    network: nn.Module,
    inputs: Tensor,
    output_names: Sequence[str],
    has_dynamic_size: bool,
    path: Path,
) -> None:
    """Write `network` as float ONNX, with batch normalisation folded into the convolutions."""
    folded = copy.deepcopy(network).eval().to(memory_format=torch.contiguous_format)
    for _, block in _find_normalised_convolutions(folded):
        block[0] = fuse_conv_bn_eval(block[0], block[1])  # type: ignore[type-var, arg-type]
        block[1] = nn.Identity()
    dynamic_axes = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            folded,
            (inputs[:1].contiguous(),),
            input_names=["input"],
            output_names=list(output_names),
            dynamic_shapes=(dynamic_axes,) if has_dynamic_size else None,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records source lines, with absolute paths, in every node.
    for item in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del item.metadata_props[:]
    model.ir_version = 8  # older onnxruntime releases reject later IR versions
    onnx.save(model, path)


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Tensor) -> None:
        self._feeds = ({"input": image[None].contiguous().numpy()} for image in inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantise_model(float_path: Path, inputs: Tensor, average_ranges: bool, int8_path: Path) -> None:
    """Write an int8 copy of the model, with activation ranges calibrated on `inputs`.

    With `average_ranges`, each range is a moving average over the inputs instead of their union.
    A few very noisy images determine the union, which leaves too few levels for good images.
    """
    logging.disable(logging.WARNING)  # the quantiser recommends steps that export has already taken
    try:
        quantization.quantize_static(
            float_path,
            int8_path,
            _CalibrationReader(inputs),
            per_channel=True,
            reduce_range=True,  # processors without VNNI overflow on full-range weights
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            extra_options={"CalibMovingAverage": average_ranges},
        )
    finally:
        logging.disable(logging.NOTSET)
    if float_count := count_float_convolutions(int8_path):
        raise ModelError(
            f"{float_count} convolutions of {int8_path} would run in float. Upgrade onnxruntime."
        )


def count_float_convolutions(path: Path) -> int:
    """Return how many convolutions remain in float once onnxruntime has optimised the model."""
    with tempfile.TemporaryDirectory() as directory:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.optimized_model_filepath = str(Path(directory, "optimised.onnx"))
        onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        nodes = onnx.load(options.optimized_model_filepath).graph.node
    return sum("Conv" in node.op_type and node.op_type != "QLinearConv" for node in nodes)


@torch.no_grad()
def load_onnx_weights(network: nn.Module, path: Path, inputs: Tensor) -> None:
    """Copy an exported model's weights into `network`, so that its training can continue.

    Layers that the model lacks keep their weights. Export folded each batch normalisation into
    its convolution, so each is reset to add only the folded bias, with statistics from `inputs`.
    """
    initialisers = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer
    }
    layer_names = {match[1] for name in initialisers if (match := _WEIGHT_NAME.fullmatch(name))}
    convolutions = {
        name: module for name, module in network.named_modules() if isinstance(module, nn.Conv2d)
    }
    mismatch_error = ModelError(
        f"{path} does not have the architecture of this release's {type(network).__name__}. "
        "Use a shipped model, or one that this release has trained."
    )
    if not layer_names or not layer_names <= convolutions.keys():
        raise mismatch_error

    def load_parameter(name: str, parameter: Tensor) -> None:
        values = initialisers.get(name, initialisers.get(f"{name}_quantized"))
        if values is None or values.shape != parameter.shape:
            raise mismatch_error
        scale = initialisers.get(f"{name}_scale", initialisers.get(f"{name}_quantized_scale", 1))
        parameter.copy_(torch.from_numpy((values.T * scale).T.astype(np.float32)))

    for layer_name in layer_names:
        for name, parameter in convolutions[layer_name].named_parameters(layer_name):
            load_parameter(name, parameter)
    hooks = []
    for name, block in _find_normalised_convolutions(network):
        if f"{name}.0" in layer_names:
            load_parameter(f"{name}.0.bias", block.get_parameter("1.bias"))
            hooks.append(block[1].register_forward_pre_hook(_cancel_normalisation))
    network.eval()(inputs)
    for hook in hooks:
        hook.remove()


def load_frozen_network(network: nn.Module, path: Path) -> nn.Module:
    """Return `network`, which takes aligned faces, frozen with an exported model's weights."""
    load_onnx_weights(network, path, torch.randn(2, 3, FACE_SIZE, FACE_SIZE))
    return network.eval().requires_grad_(False)


def _cancel_normalisation(norm: nn.BatchNorm2d, arguments: tuple[Tensor]) -> None:
    """Set the statistics from the layer's input, and the scale and shift that invert them."""
    variance, mean = torch.var_mean(arguments[0], (0, 2, 3))
    norm.running_var = variance
    norm.running_mean = mean
    norm.weight.copy_((variance + norm.eps).sqrt())
    norm.bias.add_(mean)


def _find_normalised_convolutions(network: nn.Module) -> Iterator[tuple[str, nn.Sequential]]:
    """Yield each block that starts with a convolution and a batch normalisation, with its name."""
    for name, block in list(network.named_modules()):
        if (
            isinstance(block, nn.Sequential)
            and len(block) > 1
            and isinstance(block[1], nn.BatchNorm2d)
        ):
            yield name, block
