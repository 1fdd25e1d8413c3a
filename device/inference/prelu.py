"""Replaces the PRelu operator, which takes half of SFace's run time, with faster operators."""

import onnx
from onnx import helper, numpy_helper

# Earlier versions of the format require every initializer to be a graph input too.
_MIN_IR_VERSION = 4


def rewrite_prelu_nodes(weights: bytes) -> bytes:
    """Return the model with each PRelu(x, a) replaced by the equal a·x + (1 − a)·Relu(x).

    A node is kept if its slope `a` is not an initializer.
    """
    model = onnx.load_from_string(weights)
    model.ir_version = max(model.ir_version, _MIN_IR_VERSION)
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "PRelu" and (slope := initializers.get(node.input[1])):
            complement = 1 - numpy_helper.to_array(slope)
            complement_name = f"{node.output[0]}/slope_complement"
            graph.initializer.append(numpy_helper.from_array(complement, complement_name))
            nodes += _build_equivalent_nodes(node, complement_name)
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    # onnxruntime does not treat an initializer as a constant if it is also a graph input.
    inputs = [value for value in graph.input if value.name not in initializers]
    graph.ClearField("input")
    graph.input.extend(inputs)
    rewritten_weights: bytes = model.SerializeToString()
    return rewritten_weights


def _build_equivalent_nodes(prelu: onnx.NodeProto, complement_name: str) -> list[onnx.NodeProto]:
    source, slope = prelu.input
    (output,) = prelu.output
    rectified, positive_term, linear_term = (
        f"{output}/{name}" for name in ("rectified", "positive_term", "linear_term")
    )
    return [
        helper.make_node("Relu", [source], [rectified]),
        helper.make_node("Mul", [rectified, complement_name], [positive_term]),
        helper.make_node("Mul", [source, slope], [linear_term]),
        helper.make_node("Add", [linear_term, positive_term], [output]),
    ]
