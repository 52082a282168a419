"""Builds the torch adapter against the installed torch, once, and loads it."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from opscope import _core

OLDEST_TORCH = (2, 10)

_SOURCES = Path(__file__).parent / "share" / "opscope" / "src"
_ADAPTER = _SOURCES / "adapters" / "torch"
_TORCH = Path(torch.__file__).parent


class BuildError(Exception):
    """The adapter is not to be had. The message is whole sentences, and names the remedy."""


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    if chosen and not shutil.which(chosen[0]):
        raise BuildError(f"the C++ compiler that CXX names, {chosen[0]}, was not found.")
    found = chosen or [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]
    if not found:
        raise BuildError(
            "no C++ compiler was found to build the torch adapter. Install one "
            "(apt-get install g++) or set CXX, then run `opscope doctor`."
        )
    return found


def compile_flags() -> list[str]:
    """The flags for a shared library that uses this torch. They follow the sources."""
    # conda keeps torch's headers and libraries in the environment's own folders.
    libraries = (_TORCH / "lib" / "libtorch_cpu.so").resolve().parent
    includes = [_TORCH / "include"]
    if not (includes[0] / "ATen").exists():
        includes.append(libraries.parent / "include")
    return [
        *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
        *("-fno-access-control", "-fno-plt"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{folder}" for folder in includes),
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lc10", "-ltorch_cpu"),
    ]


def _file_name() -> str:
    """Differs for each torch build, Python and version of the adapter's source."""
    digest = hashlib.sha256()
    library = (_TORCH / "lib" / "libtorch_cpu.so").stat()
    build = (torch.version.git_version, library.st_size, sys.implementation.cache_tag)
    digest.update(repr((build, platform.machine(), platform.libc_ver(), compile_flags())).encode())
    headers = [_SOURCES / "record" / "engine.h", _SOURCES / "trace" / "format.h"]
    for source in sorted(_ADAPTER.iterdir()) + headers:
        digest.update(source.read_bytes())
    return f"adapter-{torch.__version__}-{digest.hexdigest()[:16]}.so"


def _cache_folders() -> Iterator[Path]:
    """The folders that exist or can be made, in order of preference."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    preferred = Path(os.environ.get("OPSCOPE_CACHE") or Path(home, "opscope")).absolute()
    with contextlib.suppress(OSError):
        preferred.mkdir(parents=True, exist_ok=True)
        yield preferred
    with contextlib.suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"opscope-cache-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        # Code is loaded from here, so no other user may be able to put any in.
        status = spare.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            yield spare


def _compile(target: Path) -> None:
    partial = target.with_suffix(f".{platform.node()}-{os.getpid()}.partial")
    sources = [str(source) for source in sorted(_ADAPTER.glob("*.cpp"))]
    command = [*find_compiler(), f"-I{_SOURCES}", *sources, *compile_flags(), "-o", str(partial)]
    print(
        f"opscope: building the adapter for torch {torch.__version__} (once, about 30 s)",
        file=sys.stderr,
        flush=True,
    )
    start = time.monotonic()
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode != 0:
            log = target.with_suffix(".log")
            log.write_bytes(os.fsencode(shlex.join(command)) + b"\n" + result.stderr)
            raise BuildError(
                f"{command[0]} could not build the torch adapter, which needs a C++20 compiler. "
                f"Its output is in {log}."
            )
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    print(f"opscope: built it in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)


def build() -> Path:
    """Returns the cached adapter, building it first if need be. One process builds; others wait."""
    if torch.__version__ < OLDEST_TORCH:
        raise BuildError(f"torch {torch.__version__} is too old. Upgrade it to 2.10 or later.")
    name = _file_name()
    for folder in _cache_folders():
        target = folder / name
        if target.exists():
            return target
        try:
            lock = target.with_suffix(".lock").open("w")
        except OSError:
            continue
        with lock:
            with contextlib.suppress(OSError):  # Without locks, builds are merely repeated.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                _compile(target)
        return target
    raise BuildError("no cache folder can be written. Set OPSCOPE_CACHE to one that can.")


def load() -> None:
    adapter = build()
    try:
        _core.load_adapter(adapter)
    except RuntimeError as error:
        raise BuildError(
            f"the torch adapter does not load ({error}). Delete {adapter} to build it again."
        ) from error
