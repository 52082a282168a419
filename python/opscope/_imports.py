"""Runs code when a module has been imported, without importing it."""

from __future__ import annotations

import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


def _call_after_execution(spec: ModuleSpec | None, callback: Callback) -> ModuleSpec | None:
    if spec is None or spec.loader is None:
        return spec
    loader, execute = spec.loader, spec.loader.exec_module

    def execute_then_call(module: ModuleType) -> None:
        vars(loader).pop("exec_module", None)
        execute(module)
        callback(module)

    vars(loader)["exec_module"] = execute_then_call
    return spec


class _PackageWatcher:
    """A finder on sys.meta_path that finds nothing itself, and leaves once the package is there."""

    def __init__(self, name: str, callback: Callback) -> None:
        self._name, self._callback, self._searching = name, callback, False
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            return _call_after_execution(importlib.util.find_spec(name), self._leave_and_call)
        finally:
            self._searching = False

    def _leave_and_call(self, module: ModuleType) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._callback(module)


class SubmoduleWatcher:
    """Stands in front of the finder of a package's folder, so other imports do not pass it."""

    def __init__(self, package: ModuleType, name: str, callback: Callback) -> None:
        finder: Any = pkgutil.get_importer(package.__path__[0])
        self._name, self._callback, self._find = name, callback, finder.find_spec
        self._is_waiting = True
        finder.find_spec = self.find_spec

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._find(name, target)
        return _call_after_execution(spec, self._call_once) if name == self._name else spec

    def _call_once(self, module: ModuleType) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._callback(module)


def when_imported(name: str, callback: Callback) -> None:
    """Calls back at once if it has been."""
    parent = name.rpartition(".")[0]

    def watch_in(package: ModuleType) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            SubmoduleWatcher(package, name, callback)

    if name in sys.modules:
        callback(sys.modules[name])
    elif parent:
        when_imported(parent, watch_in)
    else:
        _PackageWatcher(name, callback)
