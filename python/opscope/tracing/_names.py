"""Names the modules that a traced function has used, and their tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch


class Names(NamedTuple):
    modules: list[tuple[Any, str]]  # With its path.
    tensors: list[tuple[Any, str]]


def attributes_of(module: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return attributes


def _paths(modules: list[Any]) -> list[tuple[Any, str]]:
    """As named_modules() has them. With several roots, each path starts with its root's type."""

    def children(module: Any) -> list[tuple[str, Any]]:
        return [
            (k, v) for k, v in attributes_of(module).get("_modules", {}).items() if v is not None
        ]

    inner = {id(child) for module in modules for _, child in children(module)}
    roots = [module for module in modules if id(module) not in inner]
    is_sole = len([root for root in roots if children(root)] or roots) == 1
    paths: dict[int, tuple[Any, str]] = {}

    def visit(module: Any, path: str) -> None:
        if id(module) not in paths:
            paths[id(module)] = (module, path)
            for name, child in children(module):
                visit(child, f"{path}.{name}" if path else name)

    for root in roots:
        is_main = is_sole and (len(roots) == 1 or children(root))
        visit(root, "" if is_main else type(root).__name__)
    return list(paths.values())


def _registered_tensors(paths: list[tuple[Any, str]]) -> Iterator[tuple[Any, str]]:
    for module, path in paths:
        for registry in ("_parameters", "_buffers"):
            for name, tensor in attributes_of(module).get(registry, {}).items():
                yield tensor, f"{path}.{name}" if path else name


def names_of(modules: list[Any], other_tensors: Iterable[tuple[Any, str]]) -> Names:
    paths = _paths(modules)
    named = (*_registered_tensors(paths), *other_tensors)
    return Names(paths, [row for row in named if isinstance(row[0], torch.Tensor)])
