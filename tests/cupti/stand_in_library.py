"""Builds the stand-in for CUPTI against the headers in NVIDIA's pip packages."""

import subprocess
from pathlib import Path

from opscope import _adapter, _gpu


def build(library):
    here = Path(__file__).resolve().parent
    headers = [file.parent for file in _gpu._nvidia_files("include/cupti_activity.h")]
    headers += [file.parents[1] for file in _gpu._nvidia_files("include/crt/host_defines.h")]
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
    flags += [*(f"-I{folder}" for folder in headers), "-iquote", here.parents[1] / "src"]
    subprocess.run([*_adapter.find_compiler(), *flags, *here.glob("*.cpp")], check=True)
