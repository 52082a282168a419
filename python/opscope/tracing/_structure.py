"""Repeats, with a replay's tensors, what a call returned and what it did to its arguments."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from torch.utils._pytree import SUPPORTED_NODES, tree_leaves

from opscope.tracing._objects import (
    Kind,
    UnsupportedType,
    attributes_of,
    dict_type,
    flatten,
    items_of,
    kind_of,
)

# It is given the tensors, and the arguments' objects followed by those that have been made.
Builder = Callable[[list[Any], list[Any]], Any]
# Whether the guards see to it that an object stays the same.
IsState = Callable[[Any], bool]

_DEEPEST = 64
_MISSING = object()


def _contents(obj: Any, kind: Kind) -> list[Any]:
    """All that it holds but its attributes."""
    if kind is Kind.PYTREE:
        children, context = flatten(obj)
        return [*children, repr(tree_leaves(context))]
    return list(obj) if kind is Kind.LIST else [it for item in items_of(obj).items() for it in item]


class Arguments:
    """The objects among a call's arguments, in the signature's order, as they were before it."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = objects
        self.before = [
            (obj, kind, _contents(obj, kind), attributes_of(obj))
            for obj in objects
            if (kind := kind_of(obj)) in (Kind.LIST, Kind.RECORD, Kind.OBJECT, Kind.PYTREE)
        ]


class Structure:
    """A result and the changes to the arguments, without their tensors."""

    def __init__(
        self, spec: list[object], result: Builder, changes: list[Builder], is_state: IsState
    ) -> None:
        self._spec, self._result, self._changes, self._is_state = spec, result, changes, is_state

    def build(self, tensors: list[Any], objects: list[Any]) -> Any:
        result = self._result(tensors, objects)
        for change in self._changes:
            change(tensors, objects)
        return result

    def tensors_if_alike(self, result: Any, arguments: Arguments) -> list[Any] | None:
        walker = StructureWalker(arguments, self._is_state)
        try:
            return walker.tensors if walker.walk([result])._spec == self._spec else None
        except UnsupportedType:
            return None


class StructureWalker:
    def __init__(self, arguments: Arguments, is_state: IsState) -> None:
        self.tensors: list[Any] = []  # Each only once.
        self.has_result = False
        self._arguments, self._is_state = arguments, is_state
        self._spec: list[object] = []
        self._tensor_places: dict[int, int] = {}
        self._places = {id(obj): place for place, obj in enumerate(arguments.objects)}
        self._place_count = len(arguments.objects)
        self._kept: list[Any] = []  # So that no other object takes an address in `_places`.
        self._references: dict[int, list[Any]] = {}  # An object to be made, and how often it came.

    def walk(self, box: list[Any]) -> Structure:
        """`box` holds the result. Raises UnsupportedType."""
        result = self._builder(box[0], 0)
        self.has_result = True
        changes = [it for before in self._arguments.before for it in self._changes(*before)]
        return Structure(self._spec, result, changes, self._is_state)

    def shared_object(self) -> Any:
        """One that a replay would make anew, though something else holds it. Or None."""
        rows = [[object(), 0], *self._references.values()]
        others = [sys.getrefcount(row[0]) - row[1] for row in rows]
        return next((row[0] for row, it in zip(rows, others, strict=True) if it > others[0]), None)

    def _changes(
        self, obj: Any, kind: Kind, contents: list[Any], attributes: dict[str, Any]
    ) -> list[Builder]:
        now, attributes_now = _contents(obj, kind), attributes_of(obj)
        if kind is Kind.PYTREE and now[-1] == contents[-1]:
            now[-1] = contents[-1]
        has_same_contents = len(now) == len(contents) and all(map(operator.is_, now, contents))
        changed = {k: v for k, v in attributes_now.items() if v is not attributes.get(k, _MISSING)}
        deleted = [name for name in attributes if name not in attributes_now]
        if has_same_contents and not changed and not deleted:
            return []
        if kind is Kind.PYTREE:
            raise UnsupportedType(obj, "it changes; a pytree's changes cannot be repeated")
        place = self._places[id(obj)]
        self._spec += [place, *deleted]
        fill = self._filler(kind, None if has_same_contents else now, changed, 0)

        def change(tensors: list[Any], objects: list[Any]) -> None:
            for name in deleted:
                object.__delattr__(objects[place], name)
            fill(objects[place], tensors, objects)

        return [change]

    def _filler(
        self, kind: Kind, contents: Sequence[Any] | None, attributes: dict[str, Any], depth: int
    ) -> Callable[[Any, list[Any], list[Any]], None]:
        parts = None if contents is None else [self._builder(it, depth + 1) for it in contents]
        named = [(name, self._builder(it, depth + 1)) for name, it in attributes.items()]
        self._spec += [None if parts is None else len(parts), *attributes]

        def fill(target: Any, tensors: list[Any], objects: list[Any]) -> None:
            if parts is not None and kind is Kind.LIST:
                target[:] = [part(tensors, objects) for part in parts]
            elif parts is not None:
                values, base = iter([part(tensors, objects) for part in parts]), dict_type(target)
                base.clear(target)
                for key, value in zip(values, values, strict=True):
                    base.__setitem__(target, key, value)
            for name, part in named:
                object.__setattr__(target, name, part(tensors, objects))

        return fill

    def _builder(self, obj: Any, depth: int) -> Builder:
        cls: Any = type(obj)
        if id(obj) in self._references:
            self._references[id(obj)][1] += 1
        if (place := self._places.get(id(obj))) is not None:
            self._spec.append(("object", place))
            return lambda _, objects: objects[place]
        kind = kind_of(obj)
        if kind is Kind.TENSOR:
            index = self._tensor_places.setdefault(id(obj), len(self.tensors))
            if index == len(self.tensors):
                self.tensors.append(obj)
            self._spec.append(index)
            return lambda tensors, _: tensors[index]
        self._spec.append(cls)
        if kind in (Kind.IDENTITY, Kind.VALUE) or (kind is Kind.OBJECT and self._is_state(obj)):
            self._spec.append(repr(obj) if kind is Kind.VALUE else id(obj))
            return _constant(obj)
        if kind is Kind.OPAQUE or depth == _DEEPEST:
            raise UnsupportedType(obj)
        if kind is Kind.PYTREE:
            unflatten, flat = SUPPORTED_NODES[cls].unflatten_fn, self._builder(flatten(obj), depth)
            return lambda tensors, objects: unflatten(*flat(tensors, objects))
        if kind is Kind.TUPLE:
            self._spec.append(len(obj))
            make, parts = getattr(cls, "_make", cls), [self._builder(it, depth + 1) for it in obj]
            return lambda tensors, objects: make([part(tensors, objects) for part in parts])
        return self._new_object(obj, kind, depth)

    def _new_object(self, obj: Any, kind: Kind, depth: int) -> Builder:
        cls: Any = type(obj)
        self._places[id(obj)] = self._place_count
        self._place_count += 1
        if kind is Kind.OBJECT:
            self._references[id(obj)] = [obj, 1]
        else:
            self._kept.append(obj)
        fill = self._filler(kind, _contents(obj, kind) or None, attributes_of(obj), depth)
        new = object.__new__ if kind is Kind.OBJECT else cls.__new__

        def build(tensors: list[Any], objects: list[Any]) -> Any:
            objects.append(made := new(cls))
            fill(made, tensors, objects)
            return made

        return build


def _constant(obj: Any) -> Builder:
    return lambda _tensors, _objects: obj
