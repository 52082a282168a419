"""Connects the recorder to torch. Each hook uses private names, so each may fail alone."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import importlib
import inspect
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch

from opscope import _adapter, _compiles, _core, _distributed, _exported, _gpu, _settings
from opscope._core import Probe


def _probe(function: object, probe: Probe) -> None:
    if not _core.install_probe(function, probe):
        raise TypeError(f"{function!r} is not a plain Python function")


def _probed_wrapper(function: Callable[..., Any], probe: Probe) -> Callable[..., Any]:
    """What to put in place of a function that torch calls with plain arguments.

    Python 3.11 passes over the probe on such a call, but not on one made through a partial.
    """
    _probe(function, probe)
    if sys.version_info[:2] != (3, 11):
        return function
    return functools.update_wrapper(functools.partial(function), function)


def _hook_operators() -> None:
    _adapter.load()


def _hook_modules() -> None:
    _core.set_module_type(torch.nn.Module)
    _probe(torch.nn.Module._wrapped_call_impl, Probe.MODULE_CALL)
    if sys.version_info[:2] == (3, 11):
        # The tracer wraps it while any thread traces.
        _probe(inspect.unwrap(torch.nn.Module._call_impl), Probe.MODULE_CALL_IMPL)


def _hook_backward() -> None:
    autograd = torch.autograd
    autograd._engine_run_backward = _probed_wrapper(autograd._engine_run_backward, Probe.BACKWARD)


def _hook_optimizers() -> None:
    base = torch.optim.Optimizer
    tracked: set[int] = set()

    def untrack(address: int) -> None:
        tracked.discard(address)
        _core.optimizer_destroyed(address)

    def track(optimizer: Any) -> None:
        # torch wraps each class's step once, and the wrapper calls it as `func(*args, **kwargs)`.
        step = getattr(type(optimizer).step, "__wrapped__", None)
        if id(optimizer) not in tracked and _core.install_probe(step, Probe.OPTIMIZER_STEP):
            tracked.add(id(optimizer))
            _core.optimizer_created(optimizer)
            weakref.finalize(optimizer, untrack, id(optimizer)).atexit = False

    patch_step = base._patch_step_function  # Runs when an optimizer is made or unpickled.

    @functools.wraps(patch_step)
    def patch_step_and_track(optimizer: Any) -> None:
        patch_step(optimizer)
        track(optimizer)
        _settings.note_construction(optimizer)

    base._patch_step_function = patch_step_and_track

    classes = [base]
    for known in classes:
        classes.extend(known.__subclasses__())
    used = [known for known in classes if getattr(known.step, "hooked", False)]
    for optimizer in _core.find_instances(base) if used else []:
        if type(optimizer) in used:
            track(optimizer)


def _hook_data_loading() -> None:
    from torch.utils.data import dataloader
    from torch.utils.data._utils import fetch, worker

    _probe(dataloader.DataLoader.__iter__, Probe.LOADER)  # Starts the workers.
    _probe(dataloader._BaseDataLoaderIter.__next__, Probe.DATA_WAIT)
    _probe(worker._worker_loop, Probe.DATA_WORKER)
    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        fetcher.fetch = _core.as_method(_probed_wrapper(fetcher.fetch, Probe.DATA_FETCH))


def _hook_settings() -> None:
    from torch.fx import traceback

    _core.observe_settings(_settings.describe, _settings.note_construction)
    autograd = torch.autograd
    for made in (torch.utils.data.DataLoader, autograd.detect_anomaly, autograd.set_detect_anomaly):
        _probe(made.__init__, Probe.CONSTRUCTOR)
    _probe(traceback.format_stack, Probe.FORMAT_STACK)


def _hook_tensors() -> None:
    # Not through the dispatcher, where a mode that the program has entered would see it.
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        example = torch.empty(0, device="cpu")
        if not _core.find_tensor_impl_offset(torch._C.TensorBase, example, example._cdata):
            raise TypeError("a tensor's layout is not as expected")


def _hook_source_lines() -> None:
    packages = [os.path.dirname(file) + os.sep for file in (torch.__file__, __file__)]
    _core.install_source_finder([*packages, contextlib.__file__])


def _hook_exports() -> None:
    export = torch.export.export
    get_callback = torch._C._dynamo.eval_frame.get_eval_frame_callback
    _core.observe_exports(export.__code__, _exported.observe, get_callback)
    torch.export.export = _probed_wrapper(export, Probe.EXPORT)


def _hook_signal_handlers() -> None:
    """The recorder's handler for SIGBUS must stay in front of those that these install."""
    from torch.utils.data._utils import signal_handling

    def wrap_installer(module: object, name: str) -> None:
        install = getattr(module, name)

        @functools.wraps(install)
        def install_behind_the_recorders(*args: Any, **kwargs: Any) -> Any:
            try:
                return install(*args, **kwargs)
            finally:
                _core.install_sigbus_handler()

        setattr(module, name, install_behind_the_recorders)

    wrap_installer(faulthandler, "enable")
    wrap_installer(faulthandler, "disable")
    wrap_installer(importlib.import_module("_signal"), "signal")
    wrap_installer(signal_handling, "_set_worker_signal_handlers")


_HOOKS: dict[str, Callable[[], None]] = {
    # It calls an operator, which a recording that samples Python already would see later on.
    "The shapes of inputs, and older tensors, are": _hook_tensors,
    "Modules are": _hook_modules,
    "Operators and backward times are": _hook_operators,
    "Backward's time outside modules is": _hook_backward,
    "Optimizer steps are": _hook_optimizers,
    "Waits for data are": _hook_data_loading,
    "Source lines are": _hook_source_lines,
    "Compilations are": lambda: _compiles.install(torch._logging),
    "The layers of exported modules are": _hook_exports,
    "Settings, and the cost of anomaly mode, are": _hook_settings,
    "GPU work is": _gpu.install,
    "Ranks and collectives are": _distributed.install,
    "Changes of signal handlers are": _hook_signal_handlers,
}


def install() -> None:
    """Installs the hooks for the life of the process."""
    for feature, hook in _HOOKS.items():
        try:
            hook()
        except _adapter.BuildError as error:
            _core.add_notice(f"{feature} not recorded: {error} Forward times by module still work.")
        except Exception as error:
            _core.add_notice(f"{feature} not recorded with torch {torch.__version__}: {error}.")
