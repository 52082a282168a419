"""The nodes and blocks of a graph, as plain tuples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from opscope.tracing._graph import Value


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


def make_block(inputs: list[Value], nodes: list[Any], outputs: list[Any]) -> Block:
    made = [Node._make((*row[:-1], [make_block(*nested) for nested in row[-1]])) for row in nodes]
    return Block(inputs, made, outputs)


def walk(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        for nested in node.blocks:
            yield from walk(nested)
