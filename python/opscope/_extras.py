"""Optional dependencies."""

from __future__ import annotations

import importlib
from typing import Any


def require(package: str, extra: str, purpose: str) -> Any:
    """Imports `package`, or raises ImportError with the line that installs it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        name = package.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {name} ({error}). Install it with: pip install 'opscope[{extra}]'",
            name=name,
        ) from error
