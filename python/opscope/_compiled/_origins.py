"""Traces Inductor's nodes back to the nodes of the graph that it was given.

Torch's caches ignore names, so an entry may have been written for another model. What is stored in
one therefore holds only positions of nodes, and a fingerprint of the graph that they are in.
"""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opscope._compiled._layers import inlined_nodes, module_stack
from opscope._compiled._region import CallSite, Region

#: Weights, each with the positions of the nodes among which it is shared.
Shares = list[tuple[int, tuple[int, ...]]]

_WHOLE_WEIGHT = 1 << 20
_MOST_NEIGHBORS = 64


def is_view(node: Any) -> bool:
    return (
        node.op != "call_function"
        or node.target is operator.getitem
        or getattr(node.target, "is_view", False)
        or operator_name(node.target) == "aten::_unsafe_view"
    )


def operator_name(target: Any) -> str:
    schema = getattr(target, "_schema", None)
    return str(schema.name if schema else getattr(target, "__name__", target))


def _factors(node: Any) -> tuple[Any, ...]:
    is_product = operator_name(node.target) in ("aten::mm", "aten::addmm")
    return tuple(node.args[-2:]) if is_product else ()


class InputGraph:
    """A graph as Inductor gets it, before any pass has changed it."""

    def __init__(self, region: Region, graph_module: Any) -> None:
        self.region = region
        nodes = list(inlined_nodes(graph_module))
        positions = {node: position for position, node in enumerate(nodes)}
        structure = [
            (operator_name(node.target), [positions.get(it) for it in node.all_input_nodes])
            for node in nodes
        ]
        self.fingerprint = hashlib.sha256(repr(structure).encode()).hexdigest()
        self._places = [(region.layer_of(node), region.source_of(node)) for node in nodes]
        # By a module stack and a stack trace, and by a module stack alone.
        self._positions: dict[object, list[int]] = collections.defaultdict(list)
        for position, node in enumerate(nodes):
            stack = tuple(module_stack(node))
            self._positions[stack, node.stack_trace].append(position)
            self._positions.setdefault(stack, [position])
        self._products: dict[tuple[Any, ...], tuple[int, ...]] = {}  # By their factors.

    @contextlib.contextmanager
    def lowering(self, graph_module: Any) -> Iterator[None]:
        """Around the passes on a forward or backward graph. One of them makes an addmm of a product
        and the sum that follows, which then says that it comes from the sum."""
        with self.region.giving_up_on_error():
            products = (node for node in graph_module.graph.nodes if _factors(node))
            self._products = {_factors(node): self.positions_of(node) for node in products}
        try:
            yield
        finally:
            self._products = {}

    def positions_of(self, node: Any) -> tuple[int, ...]:
        """Of the nodes that it may have come from. One that does not say, such as a sum of
        gradients, takes those of the input that it got last, or else of another neighbor."""
        if product := self._products.get(_factors(node)):
            return product
        nearest = [node]
        for it in itertools.islice(nearest, _MOST_NEIGHBORS):
            stack = tuple(module_stack(it))
            found = self._positions.get((stack, it.stack_trace))
            if found := found or (self._positions.get(stack) if stack else None):
                return tuple(found)
            nearest += [
                other for other in (*it.all_input_nodes[::-1], *it.users) if other not in nearest
            ]
        return ()

    def shares_of(self, weights: Iterable[tuple[Any, int]]) -> Shares:
        sums: collections.Counter[tuple[int, ...]] = collections.Counter()
        for node, weight in weights:
            sums[self.positions_of(node)] += weight
        return [(weight, positions) for positions, weight in sums.items()]

    def call_site(self, kernel: str, operators: Sequence[str], shares: Shares) -> CallSite:
        total = sum(weight for weight, _ in shares) or 1
        layers: collections.Counter[int] = collections.Counter()
        sources: dict[str, None] = {}
        for weight, positions in shares:
            places = [self._places[position] for position in positions] or [(0, "")]
            for layer, source in places:
                layers[layer] += weight * _WHOLE_WEIGHT // (total * len(places))
                sources[source] = None
        lines = "\n".join(filter(None, sources))
        return CallSite(lines, kernel, "\n".join(operators), list(layers.items()))
