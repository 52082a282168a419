"""The Python face of a graph."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opscope.tracing import _graph
from opscope.tracing._graph import Value
from opscope.tracing._reporting import Reporter


class Node(NamedTuple):
    op: str
    inputs: dict[str, Any]  # By schema name: a Value, a literal, or a list of these.
    outputs: list[Value]
    module: str
    source: str
    blocks: list[Block]


class Block(NamedTuple):
    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Any]


def _block(inputs: list[Value], nodes: list[Any], outputs: list[Any]) -> Block:
    made = [Node._make((*row[:-1], [_block(*nested) for nested in row[-1]])) for row in nodes]
    return Block(inputs, made, outputs)


def walk(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        for nested in node.blocks:
            yield from walk(nested)


@dataclass(frozen=True)
class Export:
    """What ONNX export needs beyond a graph's text."""

    forward: str  # The graph as traced: unfused, with exact sizes.
    captured: Sequence[Any] = ()  # The tensors of its last inputs.
    constants: Sequence[Any] = ()
    time: bool = False
    dump: bytes = b""


class Graph:
    """Typed SSA with nested blocks. `str()` gives its text, which `Graph.parse` reads back.

    graph = traced.graph_for(x)
    assert opscope.Graph.parse(str(graph)) == graph
    [(node.op, node.source) for node in graph.nodes]
    """

    def __init__(self, text: str, export: Export | None = None) -> None:
        self._native = _graph.parse(text)
        self._export = export

    @classmethod
    def parse(cls, text: str) -> Graph:
        """Raises GraphError, a ValueError, whose message starts with the line."""
        if not isinstance(text, str):
            raise TypeError(f"Graph.parse() takes a str, not {type(text).__name__}")
        return cls(text)

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def body(self) -> Block:
        return _block(*self._native.body())

    @property
    def inputs(self) -> list[Value]:
        """The tensors among the arguments, then the parameters, buffers and other captures."""
        return self.body.inputs

    @property
    def nodes(self) -> list[Node]:
        """In the order of the text, those in nested blocks too."""
        return list(walk(self.body))

    @property
    def varying_dimensions(self) -> dict[str, list[int]]:
        """For each input whose sizes differ between traces, the dimensions that do."""
        sizes = {value.name: value.sizes or [] for value in self.inputs}
        return {
            name: [d for d, size in enumerate(shape) if size is None]
            for name, shape in sizes.items()
            if None in shape
        }

    def lint(self) -> None:
        """Raises GraphError if an invariant is broken."""
        self._native.lint()

    def copy(self) -> Graph:
        return Graph(str(self), self._export)

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return self._native.dot()

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes forward as an ONNX model, with the present weights and the traced sizes.

        Raises GraphError, which names an unsupported operator and its source line.
        """
        export = self._export or Export(str(self))
        lowered = _graph.parse(export.forward).lowered_to_onnx(export.dump, Reporter(export.time))
        from opscope.tracing import _onnx

        _onnx.save(self.name, _block(*lowered.body()), export, path)

    def __str__(self) -> str:
        return self._native.text()

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Graph) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (str(self), self._export)
