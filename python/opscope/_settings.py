"""Writes into the trace what findings need to know of torch, models, optimizers and loaders."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch.utils.data import DataLoader, SequentialSampler

from opscope import _core

_SKIPPED_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
_MALLOC_VARIABLES = ("MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD")  # By how their names begin.

_sources: dict[int, str] = {}  # The lines that made the objects that are alive.


def write(subject: str, **values: object) -> None:
    words = (f"{key}\0{value}\0" for key, value in {"subject": subject, **values}.items())
    _core.add_settings("".join(words).encode(errors="backslashreplace"))


def _calling_line() -> str:
    """The user's innermost, or else that of a library."""
    lines = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith((*_SKIPPED_FOLDERS, "<frozen")):
            lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    return min(lines, key=lambda line: "-packages/" in line, default="")


def _source_of(it: object) -> str:
    return _sources.get(id(it)) or _calling_line()


def _describe_torch() -> None:
    malloc_variables = sorted(it for it in os.environ if it.startswith(_MALLOC_VARIABLES))
    write(
        "torch",
        threads=_core.intraop_threads(),
        cpu=_core.processor_name(),
        cpu_model=_core.processor_model(),
        uncalibrated=not _core.is_calibrated(),
        gpu=torch.cuda.get_device_name() if torch.cuda.is_initialized() else "",
        anomaly_mode=torch.is_anomaly_enabled(),
        autocast=torch._C._is_any_autocast_enabled(),
        matmul_precision=torch.backends.cuda.matmul.fp32_precision,
        malloc=" ".join(f"{name}={os.environ[name]}" for name in malloc_variables),
    )


def _parameters(model: Any) -> Iterator[Any]:
    """Without the model's methods, which may be the user's code."""
    modules, seen = [model], {id(model)}
    for module in modules:
        yield from (it for it in vars(module).get("_parameters", {}).values() if it is not None)
        children = vars(module).get("_modules", {}).values()
        modules += (it for it in children if it is not None and id(it) not in seen)
        seen.update(map(id, children))


def _describe_model(model: Any) -> None:
    sizes = [(it.numel(), it.dtype) for it in _parameters(model)]
    write(
        "model",
        source=_calling_line(),
        parameters=sum(size for size, _ in sizes),
        parameter_bytes=sum(size * dtype.itemsize for size, dtype in sizes),
        float64_parameters=sum(size for size, dtype in sizes if dtype is torch.float64),
    )


def _describe_optimizer(optimizer: Any) -> None:
    groups = optimizer.param_groups
    stepping_class = next(
        it for it in type(optimizer).__mro__ if it.__module__.startswith("torch.")
    )
    write(
        "optimizer",
        source=_source_of(optimizer),
        type=type(optimizer).__name__,
        torch_type=stepping_class.__name__,
        tensors=sum(len(group["params"]) for group in groups),
        **{key: groups[0].get(key) for key in ("fused", "foreach", "momentum", "differentiable")},
    )


def _describe_loader(loader: Any) -> None:
    keys = ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor")
    options = {key: vars(loader).get(key) for key in keys}
    shuffles = not isinstance(vars(loader).get("sampler"), SequentialSampler)
    write("loader", source=_source_of(loader), shuffles=int(shuffles), **options)


def describe(it: object = None) -> None:
    """Describes torch, and the object if it is of a kind that findings know."""
    try:
        with torch._C.DisableTorchFunction():
            _describe_torch()
            if isinstance(it, torch.optim.Optimizer):
                _describe_optimizer(it)
            elif isinstance(it, torch.nn.Module):
                _describe_model(it)
            elif isinstance(it, DataLoader):
                _describe_loader(it)
    except Exception as error:
        _core.add_notice(f"Findings lack the settings of a {type(it).__name__}: {error!r}.")


def note_construction(it: object) -> None:
    if isinstance(it, torch.autograd.detect_anomaly) or (
        isinstance(it, torch.autograd.set_detect_anomaly) and torch.is_anomaly_enabled()
    ):
        write("anomaly_mode", source=_calling_line())
    elif isinstance(it, torch.optim.Optimizer | DataLoader) and id(it) not in _sources:
        _sources[id(it)] = _calling_line()
        weakref.finalize(it, _sources.pop, id(it)).atexit = False
