"""Runs code when a module has been imported, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


class ImportWatcher:
    """An import finder that finds nothing itself."""

    def __init__(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        self._name: str | None = name
        self._callback = callback

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        self._name = None  # So that the search passes over this finder.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._name = name
        if spec is None or spec.loader is None:
            return spec
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_then_call(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)
            self._name = None
            self._callback(module)

        vars(loader)["exec_module"] = execute_then_call
        return spec


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Calls back at once if it has been."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, ImportWatcher(name, callback))
