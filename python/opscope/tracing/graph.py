"""The Python interface to a graph."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opscope.tracing import _graph
from opscope.tracing._graph import Value
from opscope.tracing._nodes import Block, Node, make_block, walk
from opscope.tracing._reporting import Reporter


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
        return make_block(*self._native.body())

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

        _onnx.save(self.name, make_block(*lowered.body()), export.captured, export.constants, path)

    def __str__(self) -> str:
        return self._native.text()

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Graph) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (str(self), self._export)
