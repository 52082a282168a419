"""Gives the layers of a module from `torch.export` their spans.

Its forward is one flat function, but each node of its graph knows the layers that it came from.
While something records, a probe runs a copy of that function in which each line says where it is.
"""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator
from typing import Any

from opscope import _core

_MOVE = "_opscope_layer = _opscope_move(self, _opscope_layer, {})"


def _layer_calls(graph: Any) -> tuple[list[tuple[int, str, str]], dict[str, int]]:
    """The calls as `ExportedLayers` takes them, and each node's innermost one by its name."""
    calls = [(0, "", "")]
    positions: dict[tuple[int, str], int] = {}
    innermost = {}
    for node in graph.nodes:
        if node.op != "call_function" or "nn_module_stack" not in node.meta:
            continue
        outer, outer_path = 0, ""
        for key, (path, kind) in node.meta["nn_module_stack"].items():
            if not path:
                continue
            if (outer, key) not in positions:
                positions[outer, key] = len(calls)
                attribute = path.removeprefix(f"{outer_path}.")
                calls.append((outer, attribute, getattr(kind, "__name__", kind).split(".")[-1]))
            outer, outer_path = positions[outer, key], path
        innermost[node.name] = outer
    return calls, innermost


def _statement(text: str, place: ast.AST) -> ast.stmt:
    (statement,) = ast.parse(text).body
    for part in ast.walk(statement):
        ast.copy_location(part, place)
    return statement


def _with_moves(body: list[ast.stmt], innermost: dict[str, int]) -> Iterator[ast.stmt]:
    current = 0
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call()):
                if innermost.get(name, current) != current:
                    current = innermost[name]
                    yield _statement(_MOVE.format(current), statement)
        yield statement


def _copy_with_spans(module: Any) -> types.FunctionType:
    forward = type(module).forward
    calls, innermost = _layer_calls(module.graph)
    tree = ast.parse(module.code)
    (function,) = (it for it in tree.body if isinstance(it, ast.FunctionDef))
    ending = [_statement(_MOVE.format(0), function)]
    guarded = ast.Try(list(_with_moves(function.body, innermost)), [], [], ending)
    function.body = [
        _statement("_opscope_layer = 0", function),
        ast.copy_location(guarded, function),
    ]
    compiled = compile(tree, forward.__code__.co_filename, "exec")
    (code,) = (it for it in compiled.co_consts if isinstance(it, types.CodeType))
    names = {**forward.__globals__, "_opscope_move": _core.ExportedLayers(calls).move}
    copy = types.FunctionType(code, names, argdefs=forward.__defaults__)
    copy.__kwdefaults__ = forward.__kwdefaults__
    return copy


def observe(module: Any) -> None:
    """Called for each GraphModule, before the first of its calls that is recorded."""
    forward = type(module).forward
    if "range_constraints" not in vars(module) or _core.COPY_WITH_SPANS in vars(forward):
        return
    try:
        vars(forward)[_core.COPY_WITH_SPANS] = _copy_with_spans(module)
        _core.install_probe(forward, _core.Probe.EXPORTED_FORWARD)
    except Exception as error:
        _core.add_notice(f"The layers of an exported module are not recorded: {error!r}.")
