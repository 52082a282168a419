"""The sampler reads the right stacks, in every thread and process, and harms nothing."""

import contextlib
import ctypes
import os
import platform
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import opscope
import pytest
import torch
from support import OPSCOPE, cli, execute, one_line, python_rows, script


def test_names_and_lines_are_the_interpreters_own_though_addresses_come_back(record):
    generator = random.Random(0)
    expected, addresses = {}, set()

    def wait():
        frame = sys._getframe(1)
        expected[frame.f_code.co_name] = (frame.f_code, frame.f_lineno)
        addresses.add(id(frame.f_code))
        return time.sleep

    with record(python_rate=1000) as run:
        for number in range(40):
            name = f"f{number:02}" + generator.choice(["", "é", "漢", "𐐀"])
            gaps = ["\n" * generator.choice([0, 1, 2, 40, 300, 5000]) for _ in range(3)]
            body = f"{gaps[1]} for _ in range(2): x = (1,\n 2)\n{gaps[2]} wait()(0.02)\n return x"
            scope = {"wait": wait}
            exec(compile(f"{gaps[0]}def {name}():\n{body}", f"/{name}.py", "exec"), scope)
            scope[name]()
            code, line = expected[name]
            expected[name] = (f"{code.co_filename}:{code.co_firstlineno}", line)
            del code
            scope.clear()
    assert len(addresses) < len(expected)
    rows = python_rows(run)
    found = {
        name: (rows[name]["source"], rows[name]["busiest_line"])
        for name in expected
        if name in rows
    }
    assert found.items() <= expected.items()
    assert len(found) > 30  # A stall of the machine may hide a few.


def test_threads_have_their_names_and_those_of_a_pool_are_one_group(record):
    def earlier():
        done.wait()

    def in_pool():
        done.wait()

    done = threading.Event()
    threads = [threading.Thread(target=earlier, name="watcher")]
    threads[0].start()
    with record() as run:
        threads += [threading.Thread(target=in_pool, name=f"pool-{i}") for i in range(40)]
        for thread in threads[1:]:
            thread.start()
        time.sleep(0.5)
    done.set()
    rows = python_rows(run)
    assert (rows["earlier"]["thread"], rows["in_pool"]["thread"]) == ("watcher", "pool-N")
    assert rows["in_pool"]["blocked_ns"] > 30 * 0.4e9
    assert rows["in_pool"]["total_ns"] <= 40 * run.report().wall_ns
    assert "watcher" not in str(run.report("python"))


def test_a_thread_that_wakes_among_many_idle_ones_is_seen(record):
    def woken():
        end = time.perf_counter() + 0.3
        while time.perf_counter() < end:
            pass

    def sleeper():
        time.sleep(0.4)
        woken()

    done = threading.Event()
    with record() as run:
        (thread := threading.Thread(target=sleeper)).start()
        for _ in range(200):
            threading.Thread(target=done.wait).start()
        thread.join()
    done.set()
    assert python_rows(run)["woken"]["running_ns"] > 0.15e9


def test_rate_zero_starts_no_thread_and_none_outlives_a_recording(record):
    def own_threads():
        names = []
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
                names.append((task / "comm").read_text())
        return [name for name in names if name.startswith("opscope-")]

    with record():
        while len(own_threads()) < 2:  # Each gives itself its name.
            time.sleep(0.01)
    with record(python_rate=0) as run:
        time.sleep(0.05)
        assert own_threads() == []
    table = run.report("python")
    assert (table.rows, table.warnings) == ([], ["Python was not sampled in this recording."])


def test_the_default_rate_falls_while_modules_explain_the_time_and_a_chosen_one_does_not(record):
    class Waiting(torch.nn.Module):
        def forward(self):
            time.sleep(1)

    def samples_of(work, **options):
        with record(**options) as run:
            work()
        return python_rows(run)["forward"]["samples"] / run.report().wall_ns * 1e9

    in_model = samples_of(Waiting())
    assert 10 < in_model < 50
    assert 1.5 * in_model < samples_of(Waiting(), python_rate=100) < 120
    assert 1.5 * in_model < samples_of(Waiting().forward) < 120


def test_a_sample_is_in_the_module_that_its_stack_shows_though_calls_are_short(record):
    def spin():
        end = time.perf_counter_ns() + 50_000
        while time.perf_counter_ns() < end:
            pass

    class Short(torch.nn.Module):
        def forward(self):
            spin()

    model = Short()
    with record(level="modules", python_rate=1000) as run:
        for _ in range(10_000):
            model()
            spin()
    (counts,) = run.sql(
        "SELECT count(*) AS samples, "
        "count_if(contains(stack, 'forward') != (module_type IS NOT NULL)) AS misplaced "
        "FROM samples WHERE function LIKE '%spin'"
    )
    assert counts["samples"] > 100
    assert counts["misplaced"] < 0.1 * counts["samples"]


@pytest.mark.any_torch
@pytest.mark.parametrize("rate", [-1, 0.5, 10_001, "fast", "", float("nan")])
def test_a_wrong_rate_is_refused(rate):
    with pytest.raises(ValueError, match="whole number of samples a second up to 10000"):
        opscope.profile(python_rate=rate)
    result = cli("run", f"--python-rate={rate or ' '}", script("pass"))
    assert result.returncode == 2
    assert "whole number of samples a second" in result.stderr


def test_forked_and_spawned_workers_are_sampled_and_idle_helpers_leave_no_file():
    source = """
        import multiprocessing, subprocess, sys, time
        def crunch():
            end = time.process_time() + 0.5
            while time.process_time() < end: pass
        def forked(): crunch()
        def spawned(): crunch()
        if __name__ == "__main__":
            subprocess.run([sys.executable, "-c", "pass"])
            for way, target in (("fork", forked), ("spawn", spawned)):
                (worker := multiprocessing.get_context(way).Process(target=target)).start()
                worker.join()
    """
    assert cli("run", "-o", "trace", script(source)).returncode == 0
    recording = opscope.load("trace")
    rows = python_rows(recording)
    assert [(rows[name]["role"], rows[name]["depth"]) for name in ("forked", "spawned")] == [
        ("child", 0)
    ] * 2
    assert len(recording.report("processes").rows) == 3
    assert (recording.report().warnings, recording.report().lost) == ([], {})


def test_the_program_cannot_tell_that_it_is_sampled():
    script("SIDES = 6", name="random.py")
    script("KIND = 'mine'", name="pathlib.py")
    source = """
        import os, pathlib, random, signal, sys, time, warnings
        print(random.SIDES, pathlib.KIND, sys.gettrace(), sys.getprofile())
        warnings.simplefilter("always")
        for _ in range(20):
            if os.fork() == 0:
                os._exit(0)
            os.wait()
        numbers = set()
        for _ in range(3000):
            numbers.add(descriptor := os.open("/", os.O_RDONLY))
            time.sleep(0.0001)
            os.close(descriptor)
        print(numbers)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        print(signal.sigwait([signal.SIGUSR1]))
    """
    plain = execute(sys.executable, script(source))
    sampled = cli("run", "-o", "trace", "--python-rate", 5000, "train.py")
    assert (sampled.returncode, sampled.stdout) == (0, plain.stdout), sampled.stderr
    assert "Warning" not in sampled.stderr
    assert opscope.load("trace").report("python").facts["samples"] > 100


@pytest.mark.any_torch
def test_a_fork_waits_until_the_system_no_longer_counts_the_samplers_threads():
    source = """
        import os, pathlib
        def find_writers():
            tasks = pathlib.Path("/proc/self/task").iterdir()
            return [task for task in tasks if "opscope-writer" in (task / "comm").read_text()]
        while not (writers := find_writers()):
            pass
        input(writers[0].name + "\\n")
        if os.fork() == 0:
            os._exit(0)
        print(writers[0].exists())
    """
    command = [OPSCOPE, "run", "-o", "trace", script(source)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        writer, seize = int(job.stdout.readline()), 0x4206
        if ctypes.CDLL(None).ptrace(seize, writer, None, None) != 0:
            pytest.skip("This system forbids ptrace.")
        print(file=job.stdin, flush=True)
        # A traced thread that has ended is counted until its tracer collects it.
        os.waitid(os.P_PID, writer, os.WEXITED | os.WNOWAIT)
        time.sleep(0.05)
        os.waitpid(writer, 0)
        assert job.communicate()[0].splitlines()[0] == "False"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The filter names x86-64's system call.")
@pytest.mark.any_torch
def test_where_reading_memory_is_forbidden_only_the_samples_are_lost():
    # Load the call's number; if it is process_vm_readv, fail with EPERM; otherwise allow it.
    program = [(0x20, 0), (0x0100_0015, 310), (0x06, 0x0005_0001), (0x06, 0x7FFF_0000)]
    source = f"""
        import ctypes, opscope, torch
        words = (ctypes.c_uint32 * 8)(*sum({program}, ()))
        libc, arguments = ctypes.CDLL(None), (ctypes.c_uint64 * 2)(4, ctypes.addressof(words))
        assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, arguments) == 0
        with opscope.profile("trace"):
            torch.nn.ReLU()(torch.ones(1))
    """
    result = execute(sys.executable, script(source))
    assert result.returncode == 0, result.stderr
    table = opscope.load("trace").report("modules")
    assert table.rows[0]["calls"] == 1
    assert table.warnings[0].startswith("Python's stacks are not sampled: this system forbids")
    assert table.warnings[0] in one_line(result.stderr)


def test_a_killed_job_shows_each_threads_last_stack():
    source = """
        import os, signal, threading, time
        first, second = threading.Lock(), threading.Lock()
        def transfer(held, wanted):
            with held:
                barrier.wait()
                wanted.acquire()
        def watchdog():
            time.sleep(1)
            os.kill(os.getpid(), signal.SIGKILL)
        barrier = threading.Barrier(2)
        threading.Thread(target=transfer, args=[first, second], name="saver").start()
        threading.Thread(target=watchdog, name="watchdog").start()
        transfer(second, first)
    """
    result = cli("run", "-o", "trace", script(source))
    said = one_line(result.stderr)
    assert "ended abruptly" in said
    for thread, stack in [
        ("MainThread", "<module> (train.py:14) > transfer (train.py:7)"),
        ("saver", "transfer (train.py:7)"),
        ("watchdog", "watchdog (train.py:9)"),
    ]:
        after = said.split(f"Last Python stack of {thread} in process ")[1]
        assert after.split("): ", 1)[1].startswith(f"blocked in {stack}.")


def test_twenty_times_the_rate_survives_all_that_frees_frames():
    program = Path(__file__).with_name("programs") / "sampler_stress.py"
    result = cli("run", "-o", "trace", "--python-rate", 2000, program, 3)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    table = opscope.load("trace").report("python")
    assert table.lost == {}
    assert {"generators", "coroutines", "recursion"} <= {row["thread"] for row in table.rows}
    # A name and a file from two different objects would not match.
    made = [
        row for row in table.rows if row["source"].startswith("/f") and row["function"][0] == "f"
    ]
    assert made
    assert all(row["source"].startswith(f"/{row['function']}.py:") for row in made)


@pytest.mark.any_torch
def test_ever_new_stacks_stay_within_keep_and_are_counted(record):
    with record(python_rate=2000, keep="64K") as run:
        for number in range(400):
            exec(compile("time.sleep(0.002)", f"/{'long' * 20}{number}.py", "exec"))
    assert next(run.path.iterdir()).stat().st_size <= 64 << 10
    assert run.report("python").facts["shortened_samples"] > 100
