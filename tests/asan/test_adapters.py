"""The adapters and the tracer under AddressSanitizer and UndefinedBehaviorSanitizer.

The tests of tests/python that reach them run again, on a copy of the installed package that has the
`asan` preset's extension, and with first-use builds made by compiler.sh.
"""

import os
import platform
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import opscope
import pytest
import torch
from opscope import _adapter, _gpu
from opscope.tracing import _native

REPOSITORY = Path(__file__).parents[2]
BUILD = REPOSITORY / "build/asan"
COMPILER = Path(__file__).with_name("compiler.sh")
# The cached libraries' names do not depend on the compiler.
FIRST_USE = {
    "CXX": str(COMPILER),
    "OPSCOPE_CACHE": str(BUILD / f"first-use-{zlib.crc32(COMPILER.read_bytes()):08x}"),
}
TESTS = [
    *("calls", "control", "decorate", "gpu_stand_in", "growth", "memory", "modules", "ops"),
    *("slow_steps", "steps", "trace", "trace_backward", "trace_errors", "trace_guards"),
    *("trace_outputs", "trace_passes"),
]
# These spend their time in starting processes, which is slow under the sanitizers.
SLOW_TESTS = (
    "the_command_line_records or ranks_that_have_ended or respawned_workers "
    "or first_call_imports or without_a_compiler"
)


@pytest.fixture(scope="module")
def libraries():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in FIRST_USE.items():
            patch.setenv(name, value)
        try:
            built = [_adapter.build(), _adapter.build(_native.library())]
            return [*built, _gpu.allocator_adapter()] if torch.version.cuda else built
        except _adapter.BuildError as error:
            logs = Path(FIRST_USE["OPSCOPE_CACHE"]).glob("*.log")
            pytest.fail(
                "\n".join([str(error), *(it.read_text() for it in logs if it.name in str(error))])
            )


@pytest.fixture(scope="module")
def python(libraries, tmp_path_factory):
    """Runs a Python in which all of that is sanitized, and gives its output."""
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(Path(opscope.__file__).parent, site / "opscope")
    (extension,) = site.glob("opscope/_core.*.so")
    shutil.copy(BUILD / extension.name, extension)
    # Python does not link libstdc++, and the sanitizer must find it at the start to see a throw.
    runtimes = [
        subprocess.check_output(["clang++", f"-print-file-name={name}"], text=True).strip()
        for name in (f"libclang_rt.asan-{platform.machine()}.so", "libstdc++.so")
    ]
    env = {
        **FIRST_USE,
        "LD_PRELOAD": " ".join(runtimes),
        "PYTHONPATH": str(site),
        "PYTHONMALLOC": "malloc",  # Python's own allocator would hide the use of a freed object.
        # Neither Python nor torch frees all at exit, and a stack for each allocation is slow.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "OPSCOPE_FUZZ_ROUNDS": os.environ.get("OPSCOPE_FUZZ_ROUNDS", "8"),
    }

    def run(*arguments):
        command = [sys.executable, *arguments]
        result = subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, timeout=1800
        )
        # A forked child's report does not change the exit status.
        has_report = "Sanitizer" in result.stderr or "runtime error:" in result.stderr
        assert (result.returncode, has_report) == (0, False), result.stdout + result.stderr
        return result.stdout

    return run


def test_what_is_loaded_is_instrumented(python):
    code = """if True:
        import opscope
        from opscope import _adapter
        from opscope.tracing import _native
        print(opscope._core.__file__, _adapter.build(), _adapter.build(_native.library()))
    """
    extension, adapter, replay = python("-c", code).split()
    for library in (extension, adapter, replay):
        contents = Path(library).read_bytes()
        assert b"__asan_report_load" in contents and b"__ubsan_handle" in contents, library


def test_the_sanitizers_find_nothing(python):
    files = [REPOSITORY / f"tests/python/test_{name}.py" for name in TESTS]
    # pytest would lose what it has captured of standard error when a report ends the process.
    options = ("-q", "--tb=short", "--capture=sys", "-k", f"not ({SLOW_TESTS})")
    assert " passed" in python("-m", "pytest", *options, *files)
