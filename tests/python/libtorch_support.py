"""Builds C++ against the installed torch and opscope."""

import shutil
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import REPOSITORY, check

needs_torch_package = pytest.mark.skipif(
    torch.version.cuda is not None and not shutil.which("nvcc"),
    reason="find_package(Torch) of a CUDA build of torch needs the CUDA toolkit",
)


def build_example(name):
    """Into the folder `build`."""
    prefixes = f"{opscope.cmake_prefix_path};{torch.utils.cmake_prefix_path};{sys.base_prefix}"
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefixes}",
        "-DOPSCOPE_OPTIMIZATION=-O0",
        "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wno-missing-field-initializers -Werror",
        # conda's torch needs libraries from its own environment, a newer libstdc++ among them.
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined,--disable-new-dtags",
    ]
    if shutil.which("ccache"):  # Both examples compile the profiler.
        settings.append(f"-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_BASEDIR={Path.cwd()};ccache")
    check("cmake", "-GNinja", "-Bbuild", *settings, REPOSITORY / "examples" / name)
    check("cmake", "--build", "build", "--parallel", "2")
