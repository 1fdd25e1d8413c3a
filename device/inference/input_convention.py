"""Infers the input convention of an owner's recogniser from the start of its ONNX graph."""

from collections.abc import Iterator
from itertools import takewhile

from lensfr.device.inference.manifest import INSIGHTFACE_INPUT, InputConvention

_RAW_INPUT = InputConvention(order="RGB", mean=(0, 0, 0), deviation=(1, 1, 1))
_LAYER_OPERATORS = {b"Conv", b"ConvInteger", b"QLinearConv", b"MatMul", b"Gemm"}
# Field numbers in onnx.proto. The onnx package is too large to install on a door for them.
_MODEL_GRAPH_FIELD = 7
_GRAPH_NODE_FIELD = 1
_NODE_OPERATOR_FIELD = 4
_LENGTH_DELIMITED_TYPE = 2
_BYTE_COUNTS_BY_WIRE_TYPE = {1: 8, 5: 4}


def infer_input_convention(weights: bytes) -> InputConvention:
    """Return raw 0–255 input if the graph subtracts and scales before its first layer.

    InsightFace does likewise. Normalising such a graph's input twice makes all faces look alike.
    """
    operators = (
        bytes(operator)
        for graph in _read_fields(memoryview(weights), _MODEL_GRAPH_FIELD)
        for node in _read_fields(graph, _GRAPH_NODE_FIELD)
        for operator in _read_fields(node, _NODE_OPERATOR_FIELD)
    )
    leading = set(takewhile(lambda operator: operator not in _LAYER_OPERATORS, operators))
    is_self_normalising = b"Sub" in leading and leading & {b"Mul", b"Div"}
    return _RAW_INPUT if is_self_normalising else INSIGHTFACE_INPUT


def _read_fields(message: memoryview, field_number: int) -> Iterator[memoryview]:
    """Yield each length-delimited value of a protobuf field, until `message` ends or is invalid."""
    while message:
        key, message = _read_varint(message)
        wire_type = key & 7
        if wire_type == 0:
            _, message = _read_varint(message)
        elif wire_type == _LENGTH_DELIMITED_TYPE:
            length, message = _read_varint(message)
            if key >> 3 == field_number:
                yield message[:length]
            message = message[length:]
        elif wire_type in _BYTE_COUNTS_BY_WIRE_TYPE:
            message = message[_BYTE_COUNTS_BY_WIRE_TYPE[wire_type] :]
        else:
            return


def _read_varint(message: memoryview) -> tuple[int, memoryview]:
    """Return the integer at the start of `message`, and the remaining bytes."""
    value = 0
    for index, byte in enumerate(message[:10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, message[index + 1 :]
    return 0, message[:0]
