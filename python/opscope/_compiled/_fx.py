"""Finds the call sites of the backends `eager` and `aot_eager`, which run an FX graph as Python."""

from __future__ import annotations

import functools
import re
from types import ModuleType
from typing import Any

from opscope._compiled._layers import module_stack, own_nodes
from opscope._compiled._region import CallSite, Region, current_region

_ASSIGNMENT = re.compile(r"    (\w+)(?:: .*?)? = ")


def mark(region: Region, graph_module: Any) -> None:
    source = graph_module.code  # This also makes a lazy module's forward.
    nodes = {node.name: node for node in own_nodes(graph_module)}
    sites = {}
    previous = None
    for number, line in enumerate(source.split("\n")):
        assignment = _ASSIGNMENT.match(line)
        node = nodes.get(assignment[1]) if assignment else None
        # What autograd adds, such as a sum of gradients, stays with the node before it.
        if node is None or not (module_stack(node) or node.stack_trace):
            continue
        site = CallSite(region.source_of(node), "", "", [(region.layer_of(node), 1)])
        if site != previous:
            sites[number] = previous = site
    region.mark([type(graph_module).forward], source, sites)


def install(debugging: ModuleType) -> None:
    """`debugging` is torch._dynamo.backends.debugging."""
    compile_graph = debugging.boxed_nop

    @functools.wraps(compile_graph)
    def compile_and_mark(graph_module: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = compile_graph(graph_module, *args, **kwargs)
        if region := current_region():
            with region.giving_up_on_error(is_backward=region.has_forward):
                mark(region, graph_module)
        return compiled

    vars(debugging)["boxed_nop"] = compile_and_mark
