"""`opscope doctor`: checks the installation by using it."""

from __future__ import annotations

import platform
import sys
import tempfile
from collections.abc import Callable

import opscope


def _torch() -> str:
    try:
        import torch
    except ImportError as error:
        raise RuntimeError(
            f"{error}. Reading traces works; recording needs: pip install torch"
        ) from None
    return str(torch.__version__)


def _adapter() -> str:
    from opscope import _adapter

    return str(_adapter.build())


def _recording() -> str:
    import torch

    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder) as run:
            model(torch.ones(2, 2)).sum().backward()
            optimizer.step()
        modules, operators = run.report("modules"), run.report("ops")
    if modules.warnings:
        raise RuntimeError(" ".join(modules.warnings))
    if modules.steps != 1 or not modules.rows[0]["backward_ns"] or not operators.rows:
        raise RuntimeError("a training step was not recorded whole.")
    return "modules, operators, backward and steps"


def _cost() -> str:
    from opscope import _calibration

    return _calibration.calibrate()


def _gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        return "none to record"
    x = torch.ones(8, device="cuda")
    with tempfile.TemporaryDirectory() as folder:
        with opscope.profile(folder) as run:
            x.sum().item()
        table = run.report("gpu")
    # The rest works without it, so it is no failure.
    return f"{torch.cuda.get_device_name()}: {' '.join(table.warnings) or 'kernels are recorded'}"


def main() -> int:
    checks: dict[str, Callable[[], str]] = {
        "opscope": lambda: opscope.__version__,
        "Python": lambda: f"{platform.python_version()} ({sys.executable})",
        "torch": _torch,
        "adapter": _adapter,
        "recording": _recording,
        "cost": _cost,
        "GPU": _gpu,
    }
    for name, check in checks.items():
        try:
            print(f"ok      {name:<10} {check()}", flush=True)
        except Exception as error:
            print(f"FAILED  {name:<10} {error}")
            return 1
    return 0
