"""Starts and stops the recorder's sessions, and has child processes join them."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import threading
from pathlib import Path

from opscope import _compiled, _core

BOOT_FOLDER = str(Path(__file__).parent / "_boot")
_VARIABLE = os.fsencode(_core.RECORDING_VARIABLE)

_lock = threading.RLock()


def _replace_lock() -> None:
    global _lock
    _lock = threading.RLock()


def export_to_children(recordings: bytes) -> None:
    """Has Python processes that start from now on join these recordings."""
    current = os.environ.get("PYTHONPATH")
    folders = (
        [folder for folder in current.split(os.pathsep) if folder != BOOT_FOLDER] if current else []
    )
    if recordings:
        os.environb[_VARIABLE] = recordings
        folders.insert(0, BOOT_FOLDER)
    else:
        os.environb.pop(_VARIABLE, None)
    if folders:
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    elif current:
        del os.environ["PYTHONPATH"]


def _stop_when_worker_ends(_: object = None) -> None:
    # multiprocessing ends its forked children with os._exit, which skips atexit.
    from multiprocessing import util

    util.Finalize(None, _core.stop_all, exitpriority=-100)


@functools.cache
def _prepare_once() -> None:
    from multiprocessing import util

    from opscope import _torch_hooks

    _torch_hooks.install()
    atexit.register(_core.stop_all)
    atexit.register(lambda: _core.note_if_out_of_memory(getattr(sys, "last_value", None)))
    os.register_at_fork(after_in_child=_replace_lock)
    util.register_after_fork(_core, _stop_when_worker_ends)
    _stop_when_worker_ends()


def prepare() -> None:
    """Imports torch, builds the adapter if need be, and installs the hooks."""
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise ImportError("recording needs PyTorch: pip install torch") from error
    with _lock:
        _prepare_once()


def _sessions_changed() -> None:
    from opscope import _custom_ops, _distributed, _settings

    for failure in _compiled.failures:
        _core.add_notice(failure)
    _custom_ops.observe(_core.is_recording())
    if _core.gc_callback in gc.callbacks:
        gc.callbacks.remove(_core.gc_callback)
    if _core.is_recording():
        gc.callbacks.append(_core.gc_callback)
        _settings.describe()
        _distributed.note_groups()
    export_to_children(_core.recordings_for_children())


def _launch_options() -> list[str]:
    """The process group, if there is one, in a launcher's words."""
    from torch import distributed

    if not (distributed.is_available() and distributed.is_initialized()):
        return []
    return [f"--world-size={distributed.get_world_size()}", f"--rank={distributed.get_rank()}"]


def start(
    options: _core.Options, folder: str | os.PathLike[str], force: bool = False
) -> tuple[int, Path]:
    """Returns the session's number and its folder, which is a new one if `folder` is empty."""
    prepare()
    import torch

    from opscope import _gpu

    with _lock:
        # Listed first, since that takes long enough to spoil the first step.
        tensors = _core.find_instances(torch.Tensor) if options.memory else []
        started = _core.start(options, folder, force, _launch_options())
        if options.memory:
            _core.track_existing_tensors(tensors)
            _gpu.track_memory()
        _sessions_changed()
    return started


def stop(session: int) -> None:
    with _lock:
        _core.stop(session)
        _sessions_changed()


def join_parent(recordings: bytes) -> None:
    """Joins the recordings of `opscope run`, or of the process that started this one."""
    prepare()
    with _lock:
        _core.join(recordings)
        _sessions_changed()
