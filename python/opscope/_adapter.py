"""Builds the libraries that ship as source against the installed torch, once each."""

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
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from opscope import _core
from opscope._messages import print_message

OLDEST_TORCH = (2, 10)

SOURCES = Path(__file__).parent / "share" / "opscope" / "src"
_TORCH = Path(torch.__file__).parent

Patterns = str | tuple[str, ...]


class BuildError(Exception):
    """A library is not to be had. The message is whole sentences, and names the remedy."""


@dataclass(frozen=True)
class Library:
    """A shared library to build. Paths are glob patterns, relative to SOURCES."""

    name: str  # Starts the cached file's name.
    title: str  # What messages call it.
    units: Sequence[Patterns]  # The files of each are compiled as one translation unit.
    headers: Sequence[str] = ()  # With the units, what a change must rebuild it for.
    flags: Sequence[str] = ()
    seconds: int = 30  # Roughly how long it takes to build.


ADAPTER = Library(
    name="adapter",
    title="the torch adapter",
    units=["adapters/torch/*.cpp"],
    headers=[
        *("adapters/torch/*.h", "record/clock.h", "record/engine.h"),
        *("format/format.h", "format/records.h"),
    ],
    flags=["-DOPSCOPE_DISTRIBUTED"] if torch.distributed.is_available() else [],
)


def find_compiler(title: str = ADAPTER.title) -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    if chosen and not shutil.which(chosen[0]):
        raise BuildError(f"the C++ compiler that CXX names, {chosen[0]}, was not found.")
    found = chosen or [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]
    if not found:
        raise BuildError(
            f"no C++ compiler was found to build {title}. Install one "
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


def _files(patterns: Patterns) -> list[Path]:
    each = [patterns] if isinstance(patterns, str) else patterns
    return [file for pattern in each for file in sorted(SOURCES.glob(pattern))]


def _file_name(library: Library) -> str:
    """Differs for each torch build, Python, release of opscope and version of the source."""
    digest = hashlib.sha256()
    size = (_TORCH / "lib" / "libtorch_cpu.so").stat().st_size
    build = (torch.version.git_version, size, sys.implementation.cache_tag, _core.version)
    flags = [*compile_flags(), *library.flags]
    digest.update(repr((build, platform.machine(), platform.libc_ver(), flags)).encode())
    for pattern in (*library.units, *library.headers):
        for source in _files(pattern):
            digest.update(source.read_bytes())
    return f"{library.name}-{torch.__version__}-{digest.hexdigest()[:16]}.so"


def _cache_folders() -> Iterator[Path]:
    """The folders that exist or can be made, in order of preference."""
    preferred = _core.cache_folder().absolute()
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


def _compile(library: Library, target: Path) -> None:
    compiler = find_compiler(library.title)
    flags = [f"-I{SOURCES}", *compile_flags(), *library.flags]

    def run(*arguments: str | Path) -> None:
        command = [*compiler, *map(str, arguments), *flags]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode != 0:
            log = target.with_suffix(".log")
            log.write_bytes(os.fsencode(shlex.join(command)) + b"\n" + result.stderr)
            raise BuildError(
                f"{command[0]} could not build {library.title}, which needs a C++20 compiler. "
                f"Its output is in {log}."
            )

    def compile_unit(pattern: Patterns, output: Path) -> None:
        *others, last = _files(pattern)
        run("-c", *(word for other in others for word in ("-include", other)), last, "-o", output)

    print_message(
        f"building {library.title} for torch {torch.__version__} (once, about {library.seconds} s)"
    )
    start = time.monotonic()
    with tempfile.TemporaryDirectory(suffix=".partial", dir=target.parent) as folder:
        objects = [Path(folder, f"{number}.o") for number in range(len(library.units))]
        if len(objects) == 1:
            compile_unit(library.units[0], objects[0])
        else:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                list(pool.map(compile_unit, library.units, objects))
        run(*objects, "-o", Path(folder, target.name))
        Path(folder, target.name).replace(target)
    print_message(f"built it in {time.monotonic() - start:.0f} s")


def build(library: Library = ADAPTER, when_built: Callable[[Path], None] = lambda _: None) -> Path:
    """Returns the cached library, building it first if need be. One process builds; others wait."""
    if torch.__version__ < OLDEST_TORCH:
        raise BuildError(f"torch {torch.__version__} is too old. Upgrade it to 2.10 or later.")
    name = _file_name(library)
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
                _compile(library, target)
                when_built(target)
        return target
    raise BuildError("no cache folder can be written. Set OPSCOPE_CACHE to one that can.")


def cost_ratios_file(adapter: Path) -> Path:
    """Where a calibration keeps what events cost with this adapter on this processor."""
    return adapter.with_name(_core.cost_ratios_file_name(adapter.stem))


def _calibrate(adapter: Path) -> None:
    """In a new process, where it cannot change the program's threads, heap or random numbers."""
    if not Path(sys.executable or "").name.startswith("python"):  # A program that embeds Python.
        return
    print_message("calibrating its cost on this machine (once, about 15 s)")
    # An optimizer would otherwise start CUDA.
    environment = os.environ | {"OPSCOPE_CACHE": str(adapter.parent), "CUDA_VISIBLE_DEVICES": ""}
    environment.pop(_core.RECORDING_VARIABLE, None)
    try:
        verdict = subprocess.check_output(
            [sys.executable, "-m", "opscope._calibration"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=adapter.parent,  # The program's own files could hide modules.
            env=environment,
            timeout=90,
        )
    except (OSError, subprocess.SubprocessError):
        print_message("not calibrated. Run `opscope doctor` for more exact times.")
    else:
        print_message(os.fsdecode(verdict).strip())


def load() -> None:
    adapter = build(when_built=_calibrate)
    _core.load_cost_ratios(cost_ratios_file(adapter))
    try:
        _core.load_adapter(adapter)
    except RuntimeError as error:
        raise BuildError(
            f"the torch adapter does not load ({error}). Delete {adapter} to build it again."
        ) from error
