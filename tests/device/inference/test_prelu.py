"""The rewrite of PRelu nodes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from lensfr.device.inference.prelu import rewrite_prelu_nodes

SLOPES = np.array([-0.8, 0, 0.25, 1, 1.2], np.float32)[:, None, None]
SHAPE = (1, len(SLOPES), 4, 4)


def build_model(ir_version):
    """Return two PRelu nodes that share a slope, which is also a graph input, as SFace's are."""
    graph = helper.make_graph(
        [
            helper.make_node("PRelu", ["image", "slope"], ["hidden"]),
            helper.make_node("PRelu", ["hidden", "slope"], ["result"]),
        ],
        "two_prelus",
        [
            helper.make_tensor_value_info("image", TensorProto.FLOAT, SHAPE),
            helper.make_tensor_value_info("slope", TensorProto.FLOAT, SLOPES.shape),
        ],
        [helper.make_tensor_value_info("result", TensorProto.FLOAT, SHAPE)],
        [numpy_helper.from_array(SLOPES, "slope")],
    )
    opset = helper.make_opsetid("", 11)
    return helper.make_model(graph, ir_version=ir_version, opset_imports=[opset])


@pytest.mark.parametrize("ir_version", [3, 6])
def test_rewrite_prelu_nodes_any_slope_gives_equal_output_without_prelu(ir_version):
    original = build_model(ir_version).SerializeToString()
    rewritten = rewrite_prelu_nodes(original)
    image = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    expected, actual = (
        onnxruntime.InferenceSession(weights).run(None, {"image": image})[0]
        for weights in (original, rewritten)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert "PRelu" not in {node.op_type for node in onnx.load_from_string(rewritten).graph.node}
