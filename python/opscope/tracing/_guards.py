"""Builds a trace's guards, on the modules and variables that the function reads."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn import Module

from opscope.tracing._names import Names, attributes_of, names_of
from opscope.tracing._objects import PRIMITIVES

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_DEEPEST = 4
_MISSING = object()


class Guards(NamedTuple):
    """What state_guards.cpp checks before each replay."""

    items: list[tuple[Any, Any, Any]]  # A dict or a cell, a key, and its value.
    contents: list[tuple[Any, tuple[Any, ...]]]  # A dict or a list, and all that it holds.
    sizes: list[tuple[Any, int]]  # A dict, and its length.
    modules: list[Any]  # Kept alive, as the trace knows them by their addresses.
    builder: GuardBuilder | None = None  # For the trace of another size to go on from.
    module_type: type = Module


def _elements(container: Any) -> tuple[Any, ...]:
    if isinstance(container, dict):
        return tuple(itertools.chain.from_iterable(dict.items(container)))
    return tuple(container)


def _is_same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and type(now) in PRIMITIVES and now == then)


def _changed_key(now: dict[Any, Any], then: dict[Any, Any]) -> Any:
    changed = (k for k in then | now if not _is_same(now.get(k, _MISSING), then.get(k, _MISSING)))
    return next(changed, None)


def _is_settings(obj: Any) -> bool:
    """Whether it is an object that only holds values, as a configuration does."""
    if (
        isinstance(obj, (type, types.ModuleType))
        or type(getattr(obj, "__dict__", None)) is not dict
    ):
        return False
    if dataclasses.is_dataclass(obj) or type(obj).__name__.endswith("Config"):
        return True
    plain = (*PRIMITIVES, tuple, list, dict, torch.Tensor, torch.dtype, torch.device)
    return all(isinstance(value, plain) for value in vars(obj).values())


def _is_library_code(function: Any) -> bool:
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return package in ("torch", "transformers", "opscope", "numpy")


def _held_by(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return container.get(key, _MISSING)
    try:
        return container.cell_contents
    except ValueError:
        return _MISSING


class _Snapshot:
    """Tells, with few steps of Python, whether some containers and variables are as they were."""

    def __init__(
        self, containers: list[Any], variables: list[tuple[Any, Any, Any]], counts: tuple[int, ...]
    ) -> None:
        self.counts, self._containers, self._variables = counts, containers, variables
        self._lengths = list(map(len, containers))
        filled = list(filter(len, containers))
        self._views = [*filled, *(dict.values(it) for it in filled if isinstance(it, dict))]
        self._elements = list(self._present_elements())

    def _present_elements(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._views)

    def is_current(self) -> bool:
        return (
            list(map(len, self._containers)) == self._lengths
            and all(map(operator.is_, self._present_elements(), self._elements))
            and all(_held_by(where, key) is then for where, key, then in self._variables)
        )


class GuardBuilder:
    def __init__(self) -> None:
        self.modules: dict[int, Any] = {}
        self.tensors: dict[int, tuple[Any, str]] = {}  # Those outside the modules' registries.
        self.names_read: dict[int, frozenset[str]] = {}  # By module.
        self.unsupported_reason: str | None = None
        self._originals: list[tuple[dict[str, Any], dict[str, Any], str]] = []
        self._items: dict[tuple[int, Any], tuple[Any, Any, Any, str]] = {}
        self._contents: dict[int, tuple[Any, tuple[Any, ...], str]] = {}
        self._sizes: list[tuple[Any, int]] = []
        self._temporary: set[int] = set()  # Modules that the function makes, such as a loss.
        # Tensors that merely lie in a dict or an object that it reads, such as the last loss.
        self._perhaps_unread: set[tuple[int, Any]] = set()
        self._scanned: dict[int, Any] = {}
        self._functions: dict[int, tuple[Any, str, int]] = {}  # Of the modules, with how to scan.
        self._snapshot: _Snapshot | None = None  # This and the next two are of the finished trace.
        self._guards: Guards | None = None
        self._names: Names | None = None
        # It is continued, and the call has neither read more nor changed anything.
        self._has_nothing_new = False
        for name in _HOOKS:
            self._guard_hooks(getattr(torch.nn.modules.module, f"_global{name}"), "every module")

    def continued(self) -> GuardBuilder:
        """A builder that knows all that this one does, or a new one if any of that has changed."""
        if self._snapshot is None or not self._snapshot.is_current():
            return GuardBuilder()
        later = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, (dict, list, set)):
                setattr(later, name, value.copy())
        for module in later._temporary:
            del later.modules[module]
        later._temporary, later._scanned = set(), {}
        for function, title, depth in self._functions.values():
            later.scan(function, title, depth)
        return later

    def is_state(self, obj: Any) -> bool:
        return id(getattr(obj, "__dict__", None)) in self._contents

    def _counts(self) -> tuple[int, ...]:
        return len(self.modules), len(self._items), len(self._contents), len(self.tensors)

    def read(self, module: Any, name: str) -> None:
        """Call before an attribute of a module is looked up."""
        attributes = attributes_of(module)
        if id(module) not in self.modules:
            self._add_module(module, attributes)
        if id(module) in self._temporary:
            return
        self.names_read[id(module)] = self.names_read.get(id(module), frozenset()) | {name}
        if name in attributes and name not in _HOOKS and (id(attributes), name) not in self._items:
            title = f"{type(module).__name__}.{name}"
            self._items[id(attributes), name] = (attributes, name, attributes[name], title)
            if name not in _REGISTRIES:
                self._guard(attributes[name], title, 0)

    def _add_module(self, module: Any, attributes: dict[str, Any]) -> None:
        self.modules[id(module)] = module
        if "_modules" not in attributes:
            self._temporary.add(id(module))
            return
        title = type(module).__name__
        if isinstance(module, torch.jit.ScriptModule):
            self.unsupported_reason = "it calls a TorchScript module"
            return
        self._sizes.append((attributes, len(attributes)))
        self._originals.append((attributes, dict(attributes), title))
        for name in _REGISTRIES:
            registry = attributes[name]
            self._originals.append((registry, dict(registry), title))
            self._contents[id(registry)] = (registry, _elements(registry), title)
        for name in _HOOKS:
            self._guard_hooks(attributes[name], f"a {title}")
        self._scan_function(getattr(type(module), "forward", None), "", 0)

    def _scan_function(self, function: Any, title: str, depth: int) -> None:
        self._functions[id(function)] = (function, title, depth)
        self.scan(function, title, depth)

    def _guard_hooks(self, hooks: dict[int, Any], owner: str) -> None:
        self._contents[id(hooks)] = (hooks, _elements(hooks), f"the hooks of {owner}")
        if not all(_is_library_code(hook) for hook in hooks.values()):
            self.unsupported_reason = f"{owner} has a hook, which a replay would not call"

    def _guard(self, obj: Any, title: str, depth: int) -> None:
        """Guards all that an attribute holds."""
        if isinstance(obj, torch.Tensor):
            self.tensors.setdefault(id(obj), (obj, title.partition(".")[2]))
        elif depth == _DEEPEST or isinstance(obj, (*PRIMITIVES, Module)):
            pass
        elif isinstance(obj, (dict, list, tuple)):
            if id(obj) in self._contents:
                return
            elements = _elements(obj)
            if not isinstance(obj, tuple):
                self._contents[id(obj)] = (obj, elements, title)
            for element in elements:
                self._guard(element, title, depth + 1)
        elif isinstance(obj, (types.FunctionType, types.MethodType, functools.partial)):
            self._scan_function(obj, title, depth)
        elif _is_settings(obj):
            self._guard(vars(obj), title, depth)

    def scan(self, obj: Any, name: str, depth: int) -> None:
        """Guards the variables through which a function gets at tensors and modules."""
        if isinstance(obj, torch.Tensor):
            self.tensors.setdefault(id(obj), (obj, name))
        if depth == _DEEPEST or id(obj) in self._scanned or isinstance(obj, PRIMITIVES):
            return
        self._scanned[id(obj)] = obj
        for container, key, value, title in self._variables(obj, name):
            if container is not None and isinstance(value, (torch.Tensor, Module)):
                self._items.setdefault((id(container), key), (container, key, value, title))
                if not isinstance(obj, types.FunctionType) and isinstance(value, torch.Tensor):
                    self._perhaps_unread.add((id(container), key))
            self.scan(value, title, depth + 1)

    def _variables(self, obj: Any, name: str) -> Iterator[tuple[Any, Any, Any, str]]:
        if isinstance(obj, types.FunctionType):
            code = obj.__code__
            for variable, cell in zip(code.co_freevars, obj.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # It has no value yet.
                    yield cell, None, cell.cell_contents, variable
            yield None, None, (obj.__defaults__, obj.__kwdefaults__), "default"
            codes = [] if _is_library_code(obj) else [code]
            for code in codes:
                codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
                for variable in obj.__globals__.keys() & code.co_names:
                    yield obj.__globals__, variable, obj.__globals__[variable], variable
        elif isinstance(obj, types.MethodType):
            yield None, None, obj.__func__, name
            yield None, None, obj.__self__, "self"
        elif isinstance(obj, functools.partial):
            for part in (obj.func, obj.args, obj.keywords):
                yield None, None, part, name
        elif isinstance(obj, dict):
            for key, value in list(dict.items(obj)):
                yield obj, key, value, f"{name}.{key}"
        elif isinstance(obj, (list, tuple)):
            if obj and isinstance(obj[0], (torch.Tensor, Module)):
                self._guard(obj, f".{name}", 0)
            elif len(obj) < 100:  # A longer one is data.
                yield from ((None, None, value, name) for value in obj)
        elif not isinstance(obj, (Module, torch.Tensor, type, types.ModuleType)):
            with contextlib.suppress(AttributeError):
                yield from self._variables(attributes_of(obj), name)

    def change(self) -> str | None:
        """Names something that the function has changed, which a replay would not.

        Call it when the function has returned, before guards() and names().
        """
        before = self._snapshot
        self._has_nothing_new = (
            before is not None and before.counts == self._counts() and before.is_current()
        )
        if self._has_nothing_new:
            return None
        for now, then, title in self._originals:
            if (key := _changed_key(now, then)) is not None:
                return f"{title}.{key}"
        for container, key, then, title in self._items.values():
            if not _is_same(_held_by(container, key), then):
                return title
        for container, elements, title in self._contents.values():
            present = _elements(container)
            if len(present) != len(elements) or not all(map(_is_same, present, elements)):
                return title.removeprefix(".")
        return None

    def guards(self, only_modes: bool, is_used: Callable[[Any], bool]) -> Guards:
        modules = list(self.modules.values())
        if only_modes:
            modes = [
                (d, "training", d["training"])
                for d in map(attributes_of, modules)
                if "training" in d
            ]
            return Guards(modes, [], [], modules)
        if self._guards and not self._perhaps_unread and self._has_nothing_new:
            return self._guards
        items = [
            item[:3]
            for place, item in self._items.items()
            if place not in self._perhaps_unread or is_used(item[2])
        ]
        contents = [
            row[:2] for row in self._contents.values() if row[1] or isinstance(row[0], list)
        ]
        empty = [
            (d, 0)
            for d, elements, _ in self._contents.values()
            if isinstance(d, dict) and not elements
        ]
        containers = [row[0] for row in (*self._originals, *self._contents.values())]
        in_modules = {id(row[0]) for row in self._originals}
        variables = [row[:3] for row in self._items.values() if id(row[0]) not in in_modules]
        self._snapshot = _Snapshot(containers, variables, self._counts())
        self._guards = Guards(items, contents, self._sizes + empty, modules, self)
        return self._guards

    def names(self) -> Names:
        if self._names is None or self._temporary or not self._has_nothing_new:
            self._names = names_of(list(self.modules.values()), self.tensors.values())
        return self._names
