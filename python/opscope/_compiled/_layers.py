"""The calls of modules in a graph of Dynamo's, and how to find those modules from its frame."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from opscope import _core

Keys = tuple[str | int, ...]

_KEEP_SUBGRAPHS = {"cond", "switch", "while_loop", "scan", "map_impl", "invoke_subgraph"}
# Of a path such as "L['args'][0].blocks.0" or "getattr(G['net'], '0')".
_VARIABLE = re.compile(r"\b([LG])\['([^']+)'\]")
_KEY = re.compile(r"\.(\w+)|\['([^']*)'\]|, '([^']*)'\)|\[(-?\d+)\]")


def module_stack(node: Any) -> Mapping[str, tuple[str, type]]:
    """The calls around a node, or around the forward of a backward node, outermost first."""
    return node.meta.get("fwd_nn_module_stack") or node.meta.get("nn_module_stack") or {}


def own_nodes(graph_module: Any) -> Iterator[Any]:
    """Those that compute."""
    return (node for node in graph_module.graph.nodes if node.op.startswith("call_"))


def inlined_nodes(graph_module: Any) -> Iterator[Any]:
    """With those of the subgraphs that AOTAutograd inlines, such as a checkpoint's."""
    for node in own_nodes(graph_module):
        yield node
        if getattr(node.target, "__name__", "") in _KEEP_SUBGRAPHS:
            continue
        for source in node.all_input_nodes:
            part = getattr(graph_module, source.target, None) if source.op == "get_attr" else None
            if isinstance(part, sys.modules["torch"].fx.GraphModule):
                yield from inlined_nodes(part)


def _keys_after(path: str, position: int) -> Iterator[str | int]:
    while key := _KEY.match(path, position):
        yield int(key[4]) if key[4] else key[1] or key[2] or key[3]
        position = key.end()


class LayerFinder:
    """Gathers `roots` and `layers` as `_core.CompiledRegion` takes them."""

    def __init__(self, local_scope: Mapping[str, Any], global_scope: Mapping[str, Any]) -> None:
        self.roots: list[tuple[bool, Keys]] = []
        self.layers: list[tuple[int, int, Keys]] = []
        #: By the keys of a module stack. Layers count from one, and zero is the frame's own code.
        self.numbers: dict[tuple[str, ...], int] = {(): 0}
        self._scopes = {"L": local_scope, "G": global_scope}
        self._paths: list[dict[str, str]] = []  # By root, then by a module's address.

    def add(self, stack: Mapping[str, tuple[str, type]]) -> None:
        outer: tuple[str, ...] = ()
        for key, (path, _) in stack.items():
            caller, outer = self.numbers[outer], (*outer, key)
            if outer in self.numbers:
                continue
            if place := self._find(key.partition("@")[0], path):
                self.layers.append((caller, *place))
            self.numbers[outer] = len(self.layers) if place else caller

    def _find(self, address: str, path: str) -> tuple[int, Keys] | None:
        variable = _VARIABLE.search(path)
        if variable is None:
            return None
        module_type = sys.modules["torch"].nn.Module
        keys: list[str | int] = [sys.intern(variable[2])]
        rest = _keys_after(path, variable.end())
        found = self._scopes[variable[1]].get(variable[2])
        while not isinstance(found, module_type):
            key = next(rest, None)
            if found is None or key is None:
                return None
            keys.append(key)
            found = _core.follow(found, key)
        root = (variable[1] == "G", tuple(keys))
        if root not in self.roots:
            self.roots.append(root)
            self._paths.append({str(id(it)): name for name, it in module_type.named_modules(found)})
        position = self.roots.index(root)
        # A path may lead through a copy, such as a slice of a ModuleList.
        name = self._paths[position].get(address)
        return position, tuple(rest if name is None else filter(None, name.split(".")))
