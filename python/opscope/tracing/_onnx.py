"""Writes a lowered graph as an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope.tracing._graph import ONNX_OPSET, GraphError, Value
from opscope.tracing._nodes import Block, Node, walk

try:
    import numpy
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("ONNX export needs onnx: pip install 'opscope[onnx]'") from error

_IR_VERSION = 8  # The oldest that has this opset, so that older runtimes read the file.
_LARGEST_FILE = 2**31 - 2**24  # Protocol buffers stop at 2 GiB.


def _element_type(dtype: str) -> Any:
    name = {"float32": "FLOAT", "float64": "DOUBLE"}.get(dtype, dtype.upper())
    if not dtype or not hasattr(onnx.TensorProto, name):
        raise GraphError(f"the dtype {dtype or '?'} cannot be exported to ONNX")
    return getattr(onnx.TensorProto, name)


def _tensor(name: str, tensor: Any) -> Any:
    import torch

    dtype = _element_type(str(tensor.dtype).removeprefix("torch."))
    flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach()).view(-1)
    return helper.make_tensor(
        name, dtype, tensor.shape, flat.view(torch.uint8).numpy().tobytes(), True
    )


class _Writer:
    def __init__(self, body: Block, constants: Sequence[Any]) -> None:
        self._constants = constants
        taken = {value.name for value in body.inputs}
        self._names = {}
        for number, value in enumerate(body.outputs):
            name = f"output_{number}"
            self._names[value.name] = f"{name}~" if name in taken else name
        self.initializers: list[Any] = []

    def _name(self, value: Value) -> str:
        return self._names.get(value.name, value.name)

    def declare(self, value: Value) -> Any:
        return helper.make_tensor_value_info(
            self._name(value), _element_type(value.dtype), value.sizes
        )

    def graph(self, name: str, block: Block, inputs: list[Value]) -> Any:
        nodes = [self._node(node) for node in block.nodes]
        declared = ([self.declare(value) for value in values] for values in (inputs, block.outputs))
        return helper.make_graph([node for node in nodes if node is not None], name, *declared)

    def _node(self, node: Node) -> Any:
        attributes = dict(node.inputs)
        outputs = [self._name(value) for value in node.outputs]
        if node.op == "prim::Constant":
            if not 0 <= attributes["id"] < len(self._constants):
                raise GraphError(
                    "a parsed graph lacks its constants; export what graph_for() gives"
                )
            self.initializers.append(_tensor(outputs[0], self._constants[attributes["id"]]))
            return None
        if node.op == "prim::If":
            then, otherwise = (self.graph("branch", block, []) for block in node.blocks)
            condition = [attributes["condition"].name]
            return helper.make_node(
                "If", condition, outputs, then_branch=then, else_branch=otherwise
            )
        inputs = [self._name(value) for value in attributes.pop("inputs")]
        if "to" in attributes:
            attributes["to"] = _element_type(attributes["to"])
        if "dtype" in attributes:
            dtype = helper.tensor_dtype_to_np_dtype(_element_type(attributes.pop("dtype")))
            attributes["value"] = numpy_helper.from_array(
                numpy.array(attributes["value"]).astype(dtype)
            )
        name = f"{attributes.pop('name', node.module)}/{outputs[0]}"
        op = node.op.removeprefix("onnx::")
        return helper.make_node(op, inputs, outputs, name, node.source, **attributes)


def save(
    name: str,
    body: Block,
    captured: Sequence[Any],
    constants: Sequence[Any],
    path: str | os.PathLike[str],
) -> None:
    writer = _Writer(body, constants)
    argument_count = len(body.inputs) - len(captured)
    graph = writer.graph(name or "graph", body, body.inputs[:argument_count])
    used = {value.name for node in walk(body) for value in node.inputs.get("inputs", ())}
    for value, tensor in zip(body.inputs[argument_count:], captured, strict=True):
        if value.name in used:
            writer.initializers.append(_tensor(value.name, tensor))
    is_large = sum(len(tensor.raw_data) for tensor in writer.initializers) > _LARGEST_FILE
    model = helper.make_model(
        graph,
        producer_name="opscope",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", ONNX_OPSET)],
    )
    model.graph.initializer.extend(writer.initializers)
    weights = f"{Path(path).name}.data"
    if is_large and Path(path).with_name(weights).exists():
        raise FileExistsError(f"{weights}, where the weights would go, exists. Delete it first.")
    onnx.save_model(model, path, "protobuf", save_as_external_data=is_large, location=weights)
