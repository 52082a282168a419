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


class UnsupportedType(Exception):
    """An object cannot be taken apart. The message names its type and a remedy."""

    def __init__(self, obj: object) -> None:
        kind = type(obj)
        if "Cache" in kind.__name__:
            remedy = "pass use_cache=False, or pass its tensors in a tuple"
        elif isinstance(obj, torch.Tensor):
            remedy = "use plain tensors"
        else:
            remedy = "use tensors and plain values, in tuples, lists, dicts or dataclasses"
        super().__init__(f"a {kind.__module__}.{kind.__qualname__}, which is opaque; {remedy}")


def _attributes(obj: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(obj)] if _is_dataclass(obj) else []
    in_slots = {name: getattr(obj, name) for name in names if hasattr(obj, name)}
    return in_slots | getattr(obj, "__dict__", {})


def _is_dataclass(obj: Any) -> bool:
    return hasattr(type(obj), "__dataclass_fields__")


def _is_named_tuple(obj: Any) -> bool:
    has_fields = hasattr(obj, "_fields") or hasattr(obj, "n_sequence_fields")
    return isinstance(obj, tuple) and has_fields and not getattr(obj, "__dict__", None)


def _is_record(obj: Any) -> bool:
    """Whether its items and attributes are all there is to it. transformers' outputs are such."""
    if _is_dataclass(obj):
        return not isinstance(obj, (list, tuple, set))
    return type(obj) in (OrderedDict, types.SimpleNamespace)


def _items(obj: Any) -> dict[Any, Any]:
    if not isinstance(obj, dict):
        return {}
    return dict((OrderedDict if isinstance(obj, OrderedDict) else dict).items(obj))


def _is_numpy_number(obj: Any) -> bool:
    return type(obj).__module__ == "numpy" and type(obj).__name__.startswith(
        ("int", "uint", "float", "bool")
    )


def _is_stateless_function(obj: Any) -> bool:
    if isinstance(obj, types.BuiltinFunctionType):
        return isinstance(obj.__self__, (type(None), type, types.ModuleType))
    return isinstance(obj, types.FunctionType) and obj.__closure__ is None


def argument_parts(obj: Any) -> tuple[Any, ...] | str | None:
    """For what is no tensor, primitive, tuple, list or dict.

    Gives those that stand for it in a signature, None if its identity does, or why nothing can.
    """
    if isinstance(obj, _BY_IDENTITY) or _is_stateless_function(obj):
        return None
    if type(obj) in _BY_VALUE or _is_numpy_number(obj):
        return (repr(obj),)
    if type(obj) is slice:
        return obj.start, obj.stop, obj.step
    if _is_named_tuple(obj):
        return tuple(obj)
    if _is_record(obj):
        return _items(obj), _attributes(obj)
    return f"an argument is {UnsupportedType(obj)}"


def leaves(obj: Any, name: str) -> Iterator[tuple[Any, str]]:
    """What an argument holds, with names such as "batch.mask"."""
    if type(obj) in (tuple, list) or _is_named_tuple(obj):
        children = dict(zip(getattr(obj, "_fields", range(len(obj))), obj, strict=True))
    elif type(obj) is dict or (_is_record(obj) and not isinstance(obj, _BY_IDENTITY)):
        children = _items(obj) | _attributes(obj)
    else:
        yield obj, name
        return
    for key, child in children.items():
        yield from leaves(child, f"{name}.{key}")


class Structure:
    """A result without its tensors. `build(tensors)` makes another like it."""

    def __init__(self, result: Any, tensors: list[Any]) -> None:
        """Adds each of the result's tensors to `tensors` once. Raises Opaque."""
        self._spec: list[object] = []
        self.build = self._builder(result, tensors, {}, 0)

    def tensors_if_alike(self, result: Any) -> list[Any] | None:
        tensors: list[Any] = []
        try:
            return tensors if Structure(result, tensors)._spec == self._spec else None
        except UnsupportedType:
            return None

    def _builder(self, obj: Any, found: list[Any], indices: dict[int, int], depth: int) -> Builder:
        kind: Any = type(obj)
        if kind in TENSORS:
            place = indices.setdefault(id(obj), len(found))
            if place == len(found):
                found.append(obj)
            self._spec.append(place)
            return lambda tensors: tensors[place]
        self._spec.append(kind)
        if isinstance(obj, _BY_IDENTITY):
            self._spec.append(id(obj))
            return lambda _: obj
        if kind in PRIMITIVES or kind in _BY_VALUE or _is_numpy_number(obj):
            self._spec.append(repr(obj))
            return lambda _: obj
        if depth == _DEEPEST:
            raise UnsupportedType(obj)

        def child(part: Any) -> Builder:
            return self._builder(part, found, indices, depth + 1)

        if kind in (tuple, list) or _is_named_tuple(obj):
            self._spec.append(len(obj))
            make, parts = getattr(kind, "_make", kind), [child(part) for part in obj]
            return lambda tensors: make([part(tensors) for part in parts])
        if kind is not dict and not _is_record(obj):
            raise UnsupportedType(obj)
        items = [(child(key), child(value)) for key, value in _items(obj).items()]
        attributes = {name: child(value) for name, value in _attributes(obj).items()}
        self._spec += [len(items), *attributes]
        if kind is dict:
            return lambda tensors: {key(tensors): value(tensors) for key, value in items}
        set_item: Any = (OrderedDict if isinstance(obj, OrderedDict) else dict).__setitem__

        def build(tensors: list[Any]) -> Any:
            made = kind.__new__(kind)
            for key, value in items:
                set_item(made, key(tensors), value(tensors))
            for name, value in attributes.items():
                object.__setattr__(made, name, value(tensors))
            return made

        return build
