"""A profiler for PyTorch that answers in terms of your own modules.

    with opscope.profile() as run:
        train()
    print(run.report("modules"))

Importing opscope does not import torch, and reading traces never needs it.
"""

from pathlib import Path

from opscope import _interpreter  # noqa: F401  # isort: skip (it must precede the extensions)
from opscope import _compiled, _core, control  # noqa: F401 (_core may be loaded already)
from opscope._core import TraceError
from opscope._core import version as __version__
from opscope._decorate import decorate, print_modules, undecorate
from opscope._profile import Run, profile
from opscope._recording import Recording, Table, diff, load
from opscope._scope import scope
from opscope.tracing import Graph, trace

_compiled.install()

#: For CMAKE_PREFIX_PATH, so that a LibTorch program can `find_package(opscope)`.
cmake_prefix_path = str(Path(__file__).parent)

__all__ = [
    "Graph",
    "Recording",
    "Run",
    "Table",
    "TraceError",
    "__version__",
    "cmake_prefix_path",
    "control",
    "decorate",
    "diff",
    "load",
    "print_modules",
    "profile",
    "scope",
    "trace",
    "undecorate",
]
