"""Runs the checks of opscope on a GPU, and goes on after a failure, a crash or a hang. The folder
gets results.md, and for each check its output, its recordings and torch.profiler's trace."""

import argparse
import contextlib
import multiprocessing
import os
import platform
import signal
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDERS = [str(it) for it in (HERE, HERE.parent / "cupti", HERE.parents[1] / "bench")]
SECONDS = 450  # For everything, so that it ends within eight minutes.
SECONDS_OF_A_CHECK = 150


def report(function, device, folder, pipe):
    from devices import NeedsHardware

    os.setsid()
    os.chdir(folder)
    with open("output.txt", "w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    try:
        pipe.send(("passed", function(device) or ""))
    except NeedsHardware:
        pipe.send(("needs a GPU", ""))
    except Exception as error:
        traceback.print_exc()
        pipe.send(("FAILED", f"{type(error).__name__}: {error}"[:1000]))


class Check:
    """Runs in a forked process. This one never starts CUDA."""

    def __init__(self, name, function, device, folder):
        self.name, self.start = name, time.monotonic()
        (folder / name).mkdir()
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=report, args=(function, device, folder / name, theirs)
        )
        self.process.start()

    def finish(self, deadline):
        """Returns its row of the table."""
        deadline = min(deadline, self.start + SECONDS_OF_A_CHECK)
        while self.process.is_alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        if self.process.is_alive():
            result = ("FAILED", "it ran out of time")
        elif self.process.exitcode != 0 or not self.pipe.poll():
            result = ("FAILED", f"it ended with code {self.process.exitcode}")
        else:
            result = self.pipe.recv()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        return self.name, result[0], f"{time.monotonic() - self.start:.0f}", result[1]


def build_adapter(_device):
    from opscope import _adapter

    _adapter.build()


def build_allocator_adapter(device):
    from opscope import _gpu

    device.require_hardware()
    _gpu.allocator_adapter()


def build_tracer(_device):
    import opscope
    import torch

    opscope.trace(torch.sin)(torch.ones(1))


def run(checks, device, folder, deadline):
    """Yields the rows. The builds run side by side, and the checks alone."""
    first = {"device": lambda it: it.describe()}
    first |= {it.__name__: it for it in (build_adapter, build_allocator_adapter, build_tracer)}
    started = [Check(*entry, device, folder) for entry in first.items()]
    yield (found := started[0].finish(deadline))
    has_device = found[1] == "passed"
    yield from (check.finish(deadline if has_device else 0) for check in started[1:])
    for name, function in checks.items():
        if has_device and time.monotonic() < deadline:
            yield Check(name, function, device, folder).finish(deadline)
        else:
            yield name, "FAILED", "0", "no time was left" if has_device else "there is no GPU"


def main():
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser("check_gpu.sh", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=time.strftime("gpu-%Y%m%d-%H%M%S"))
    parser.add_argument("--only", default="", help="run the checks whose names hold this")
    parser.add_argument("--stand-in", action="store_true", help="rehearse without a GPU")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    sys.path[:0] = FOLDERS
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*FOLDERS, os.getenv("PYTHONPATH")]))
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)

    import devices
    import stand_in_library
    import torch
    import torch._dynamo  # Once, and not in each check.
    from checks import CHECKS

    checks = {name: it for name, it in CHECKS.items() if options.only in name}
    if not checks:
        parser.error(f"no check's name holds {options.only}")
    if options.stand_in:
        stand_in_library.build(library := folder / "stand_in.so")
        os.environ["OPSCOPE_CUPTI"] = str(library)
    device = devices.StandIn() if options.stand_in else devices.Cuda()
    has_failed = False
    with open(folder / "results.md", "w", buffering=1) as results:

        def show(*cells):
            line = " | ".join(" ".join(it.replace("|", "/").split())[:300] for it in cells)
            for file in (results, sys.stdout):
                print(f"| {line} |", file=file, flush=True)

        show(
            "Check",
            "Result",
            "Seconds",
            f"Python {platform.python_version()}, torch {torch.__version__}",
        )
        show(*["---"] * 4)
        for row in run(checks, device, folder, deadline):
            show(*row)
            has_failed |= row[1] == "FAILED"
    print(f"The results and recordings are in {folder}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
