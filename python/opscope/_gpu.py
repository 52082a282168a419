"""Tells the recorder when the program starts CUDA, and shares CUPTI with torch.profiler."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

import torch

from opscope import _adapter, _core

_GAP = (
    "GPU work is not recorded while torch.profiler runs, since CUPTI serves one tool at a time. "
    "GPU times have a gap there."
)

_has_started = False


def _nvidia_files(pattern: str) -> list[Path]:
    """In NVIDIA's pip packages, whose folders are named by component or by CUDA version."""
    folders = dict.fromkeys([Path(torch.__file__).parents[1], *map(Path, filter(None, sys.path))])
    return [file for folder in folders for file in sorted(folder.glob(f"nvidia/*/{pattern}"))]


def allocator_adapter() -> Path:
    """Builds it if need be."""
    headers = [file.parent for file in _nvidia_files("include/cuda_runtime_api.h")]
    headers += [file.parents[1] for file in _nvidia_files("include/crt/host_defines.h")]
    toolkits = [Path("/usr/local/cuda/include"), Path(sys.prefix, "targets/x86_64-linux/include")]
    headers += [folder for folder in toolkits if folder.is_dir()]
    for needed in ("cuda_runtime_api.h", "crt/host_defines.h"):
        if not any((folder / needed).exists() for folder in headers):
            raise _adapter.BuildError(
                f"CUDA's header {needed} was not found. Install it with: pip install "
                "nvidia-cuda-crt (for CUDA 12: nvidia-cuda-nvcc-cu12)."
            )
    return _adapter.build(
        _adapter.Library(
            name="cuda-memory",
            title="the CUDA allocator's adapter",
            units=["adapters/cuda_memory/*.cpp"],
            headers=["adapters/cuda_memory/*.h", "record/engine.h"],
            flags=[*(f"-I{folder}" for folder in dict.fromkeys(headers)), "-lc10_cuda"],
            seconds=15,
        )
    )


def track_memory() -> None:
    """Call when a session starts, and when CUDA does."""
    if not _has_started or not _core.is_recording_memory():
        return
    try:
        if not _core.track_cuda_memory(allocator_adapter()):
            raise RuntimeError(
                f"the {torch.cuda.get_allocator_backend()} allocator does not report its blocks. "
                "Use torch's native one."
            )
    except (_adapter.BuildError, RuntimeError, OSError) as error:
        _core.add_notice(f"GPU memory is not recorded: {error}")


def cuda_started() -> None:
    global _has_started
    if torch.version.hip:
        _core.add_notice("GPU work is not recorded on ROCm. Times are the CPU's.")
        return
    _has_started = True
    name = f"libcupti.so.{(torch.version.cuda or '13').split('.')[0]}"
    _core.enable_gpu_recording([*map(str, _nvidia_files(f"lib/{name}")), name])
    track_memory()


def _pause_during_torch_profiler() -> None:
    profiler = torch.autograd.profiler
    prepare, disable = profiler._prepare_profiler, profiler._disable_profiler

    @functools.wraps(prepare)
    def pause_and_prepare(*arguments: Any, **options: Any) -> Any:
        _core.pause_gpu(_GAP)
        return prepare(*arguments, **options)

    @functools.wraps(disable)
    def disable_and_resume() -> Any:
        try:
            return disable()
        finally:
            _core.resume_gpu()

    profiler._prepare_profiler, profiler._disable_profiler = pause_and_prepare, disable_and_resume
    if profiler._is_profiler_enabled:
        _core.pause_gpu(_GAP)


def install() -> None:
    _pause_during_torch_profiler()
    torch.cuda._lazy_call(cuda_started)  # At once if CUDA has started; it starts nothing.
