"""Runs the scenarios of programs/ranks.py."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import opscope
from support import OPSCOPE, cli

PROGRAM = Path(__file__).with_name("programs") / "ranks.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def finished(scenario, ranks, *options, fails=False):
    result = cli("run", "-o", "trace", *options, PROGRAM, scenario, ranks, env=ONE_THREAD)
    assert result.returncode == fails, result.stderr
    return opscope.load("trace")


@contextlib.contextmanager
def running(scenario, ranks, *options):
    """Kills the job at the end, as a scheduler does."""
    command = [OPSCOPE, "run", "-o", "trace", *options, PROGRAM, scenario, str(ranks)]
    with subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.DEVNULL, env=os.environ | ONE_THREAD
    ) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def eventually(find):
    """The first result that is true."""
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found
