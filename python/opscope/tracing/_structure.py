"""Takes arguments and results apart into their tensors, and puts results together again."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torch

Builder = Callable[[list[Any]], Any]

TENSORS = (torch.Tensor, torch.nn.Parameter)
PRIMITIVES = (type(None), bool, int, float, str)
_BY_VALUE = (complex, bytes, range, torch.device, torch.Size)
_BY_IDENTITY = (
    *(torch.dtype, torch.layout, torch.memory_format, enum.Enum, type, type(...), torch.nn.Module),
)
_DEEPEST = 64


class Opaque(Exception):
    """An object cannot be taken apart. The message names its type and a remedy."""

    def __init__(self, thing: object) -> None:
        kind = type(thing)
        if "Cache" in kind.__name__:
            remedy = "pass use_cache=False, or pass its tensors in a tuple"
        elif isinstance(thing, torch.Tensor):
            remedy = "use plain tensors"
        else:
            remedy = "use tensors and plain values, in tuples, lists, dicts or dataclasses"
        super().__init__(f"a {kind.__module__}.{kind.__qualname__}, which is opaque; {remedy}")


def _attributes(thing: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(thing)] if _is_dataclass(thing) else []
    in_slots = {name: getattr(thing, name) for name in names if hasattr(thing, name)}
    return in_slots | getattr(thing, "__dict__", {})


def _is_dataclass(thing: Any) -> bool:
    return hasattr(type(thing), "__dataclass_fields__")


def _is_named_tuple(thing: Any) -> bool:
    has_fields = hasattr(thing, "_fields") or hasattr(thing, "n_sequence_fields")
    return isinstance(thing, tuple) and has_fields and not getattr(thing, "__dict__", None)


def _is_record(thing: Any) -> bool:
    """Whether its items and attributes are all there is to it. transformers' outputs are such."""
    if _is_dataclass(thing):
        return not isinstance(thing, (list, tuple, set))
    return type(thing) in (OrderedDict, types.SimpleNamespace)


def _items(thing: Any) -> dict[Any, Any]:
    if not isinstance(thing, dict):
        return {}
    return dict((OrderedDict if isinstance(thing, OrderedDict) else dict).items(thing))


def _is_numpy_number(thing: Any) -> bool:
    return type(thing).__module__ == "numpy" and type(thing).__name__.startswith(
        ("int", "uint", "float", "bool")
    )


def _is_stateless_function(thing: Any) -> bool:
    if isinstance(thing, types.BuiltinFunctionType):
        return isinstance(thing.__self__, (type(None), type, types.ModuleType))
    return isinstance(thing, types.FunctionType) and thing.__closure__ is None


def argument_parts(thing: Any) -> tuple[Any, ...] | str | None:
    """For what is no tensor, primitive, tuple, list or dict.

    Gives those that stand for it in a signature, None if its identity does, or why nothing can.
    """
    if isinstance(thing, _BY_IDENTITY) or _is_stateless_function(thing):
        return None
    if type(thing) in _BY_VALUE or _is_numpy_number(thing):
        return (repr(thing),)
    if type(thing) is slice:
        return thing.start, thing.stop, thing.step
    if _is_named_tuple(thing):
        return tuple(thing)
    if _is_record(thing):
        return _items(thing), _attributes(thing)
    return f"an argument is {Opaque(thing)}"


def leaves(thing: Any, name: str) -> Iterator[tuple[Any, str]]:
    """What an argument holds, with names such as "batch.mask"."""
    if type(thing) in (tuple, list) or _is_named_tuple(thing):
        children = dict(zip(getattr(thing, "_fields", range(len(thing))), thing, strict=True))
    elif type(thing) is dict or (_is_record(thing) and not isinstance(thing, _BY_IDENTITY)):
        children = _items(thing) | _attributes(thing)
    else:
        yield thing, name
        return
    for key, child in children.items():
        yield from leaves(child, f"{name}.{key}")


class Structure:
    """A result without its tensors. `build(tensors)` makes another like it."""

    def __init__(self, result: Any, tensors: list[Any]) -> None:
        """Adds each of the result's tensors to `tensors` once. Raises Opaque."""
        self._outline: list[object] = []
        self.build = self._builder(result, tensors, {}, 0)

    def tensors_if_alike(self, result: Any) -> list[Any] | None:
        tensors: list[Any] = []
        try:
            return tensors if Structure(result, tensors)._outline == self._outline else None
        except Opaque:
            return None

    def _builder(self, thing: Any, found: list[Any], places: dict[int, int], depth: int) -> Builder:
        kind: Any = type(thing)
        if kind in TENSORS:
            place = places.setdefault(id(thing), len(found))
            if place == len(found):
                found.append(thing)
            self._outline.append(place)
            return lambda tensors: tensors[place]
        self._outline.append(kind)
        if isinstance(thing, _BY_IDENTITY):
            self._outline.append(id(thing))
            return lambda _: thing
        if kind in PRIMITIVES or kind in _BY_VALUE or _is_numpy_number(thing):
            self._outline.append(repr(thing))
            return lambda _: thing
        if depth == _DEEPEST:
            raise Opaque(thing)

        def child(part: Any) -> Builder:
            return self._builder(part, found, places, depth + 1)

        if kind in (tuple, list) or _is_named_tuple(thing):
            self._outline.append(len(thing))
            make, parts = getattr(kind, "_make", kind), [child(part) for part in thing]
            return lambda tensors: make([part(tensors) for part in parts])
        if kind is not dict and not _is_record(thing):
            raise Opaque(thing)
        items = [(child(key), child(value)) for key, value in _items(thing).items()]
        attributes = {name: child(value) for name, value in _attributes(thing).items()}
        self._outline += [len(items), *attributes]
        if kind is dict:
            return lambda tensors: {key(tensors): value(tensors) for key, value in items}
        set_item: Any = (OrderedDict if isinstance(thing, OrderedDict) else dict).__setitem__

        def build(tensors: list[Any]) -> Any:
            made = kind.__new__(kind)
            for key, value in items:
                set_item(made, key(tensors), value(tensors))
            for name, value in attributes.items():
                object.__setattr__(made, name, value(tensors))
            return made

        return build
