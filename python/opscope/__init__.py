"""A profiler for PyTorch that answers in terms of your own modules.

    with opscope.profile() as run:
        train()
    print(run.report("modules"))

Importing opscope does not import torch, and reading traces never needs it.
"""

from opscope._core import TraceError
from opscope._core import version as __version__
from opscope._profile import Run, profile, scope
from opscope._recording import Recording, Table, load

__all__ = ["Recording", "Run", "Table", "TraceError", "__version__", "load", "profile", "scope"]
