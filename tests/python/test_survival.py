"""Crashes, hangs, full disks and abuse, each in a process of its own."""

import signal
import subprocess
import sys

import opscope
import pytest
from support import OPSCOPE, calls, cli, execute, one_line, script

STOPS_IN_STEP_3 = """
    import ctypes, os, signal, time, torch
    library = torch.library.Library("planted", "DEF")
    library.define("stop(Tensor x) -> Tensor")
    def stop(x):
        if step == 3:
            {action}
        return x.clone()
    library.impl("stop", stop, "CPU")
    class Stopper(torch.nn.Module):
        def forward(self, x):
            return torch.ops.planted.stop(x)
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Sequential(Stopper()))
    for step in range(9):
        model(torch.ones(2))
"""


@pytest.mark.parametrize(
    ("action", "code"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", -signal.SIGTERM),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
        ("os._exit(5)", 5),
    ],
)
def test_a_dead_job_says_where_it_was(action, code):
    result = cli("run", "-o", "trace", script(STOPS_IN_STEP_3.format(action=action)))
    assert result.returncode == code
    assert "ended abruptly in step 3" in one_line(result.stderr)
    assert "was in forward, in module 1.0 (Stopper), in planted::stop." in one_line(result.stderr)
    recording = opscope.load("trace")
    assert (calls(recording)["aten::relu"], calls(recording)["planted::stop"]) == (4, 3)
    assert recording.report().lost == {"unfinished_spans": 4}


def test_a_hung_job_can_be_reported_on():
    script(STOPS_IN_STEP_3.format(action="print(flush=True); input()"))
    command = [OPSCOPE, "run", "-o", "trace", "train.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        warnings = opscope.load("trace").report().warnings
        process.communicate(b"\n", timeout=60)
    assert "still going, and is in step 3" in warnings[0]
    assert "is in forward, in module 1.0 (Stopper), in planted::stop" in warnings[1]
    assert calls(opscope.load("trace"))["planted::stop"] == 9


def test_a_file_that_cannot_grow_stops_the_recording_with_one_warning():
    result = execute(
        sys.executable,
        script("""
        import resource, signal, torch, opscope
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        with opscope.profile("trace"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
            x = torch.zeros(1)
            for _ in range(30_000):
                x = x + 1
        print(x.item())
    """),
    )
    assert (result.returncode, result.stdout) == (0, "30000.0\n")
    assert result.stderr.count("recording stopped") == 1
    recording = opscope.load("trace")
    assert 500 < calls(recording)["aten::add"] < 30_000
    assert recording.report().lost["write_errors"] == 1
    assert "could not be written" in recording.report().warnings[0]


def test_nested_profiles_and_torch_profiler_each_get_their_own_part():
    result = cli(
        "run",
        "-o",
        "outer",
        script("""
        import torch, opscope
        x, relu = torch.ones(1), torch.nn.ReLU()
        x.cos()
        with opscope.profile("middle"):
            with torch.profiler.profile() as theirs, opscope.profile("inner", level="modules"):
                relu(x).cos()
            x.cos()
        x.cos()
        print(sum(event.count for event in theirs.key_averages() if event.key == "aten::cos"))
    """),
    )
    assert (result.returncode, result.stdout) == (0, "1\n")
    counts = [calls(opscope.load(name)).get("aten::cos") for name in ("outer", "middle", "inner")]
    assert counts == [4, 2, None]
    assert opscope.load("inner").report("modules").rows[0]["calls"] == 1


@pytest.mark.any_torch
def test_thousands_of_starts_stops_and_threads_leak_nothing():
    result = execute(
        sys.executable,
        script("""
        import os, sys, threading, torch, opscope
        sys.setswitchinterval(1e-4)
        model, x = torch.nn.Linear(2, 2), torch.ones(2)

        def usage():
            resident = int(open("/proc/self/statm").read().split()[1]) * 4096
            mappings = open("/proc/self/maps").read().count(".opscope")
            return resident, len(os.listdir("/proc/self/fd")), mappings

        def spin():
            while not done.is_set():
                model(x).sum().backward()

        def cycle(count):
            for _ in range(count):
                with opscope.profile("cycle", force=True):
                    model(x)

        with opscope.profile("threads"):
            for _ in range(3000):
                thread = threading.Thread(target=x.cos)
                thread.start()
                thread.join()
            assert usage()[2] < 10
        done = threading.Event()
        for _ in range(2):
            threading.Thread(target=spin).start()
        cycle(200)
        before = usage()
        cycle(2000)
        after = usage()
        done.set()
        print(after[0] - before[0] < 4 << 20, after[1] - before[1], after[2] <= 2)
    """),
    )
    assert (result.returncode, result.stdout) == (0, "True 0 True\n"), result.stderr
    assert calls(opscope.load("threads"))["aten::cos"] == 3000


def test_the_interpreter_exits_in_mid_recording_with_daemon_threads_in_modules():
    result = execute(
        sys.executable,
        script("""
        import threading, time, torch, opscope
        class Idle(torch.nn.Module):
            def forward(self):
                while True:
                    with opscope.scope("tick"):
                        time.sleep(0.0001)
                    has_ticked.set()
        has_ticked = threading.Event()
        opscope.profile("trace").__enter__()
        for _ in range(3):
            threading.Thread(target=Idle(), daemon=True).start()
        has_ticked.wait()
    """),
    )
    assert result.returncode == 0, result.stderr
    assert calls(opscope.load("trace"))["tick"] > 0
    assert opscope.load("trace").report("processes").rows[0]["state"] == "stopped"
