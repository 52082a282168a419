"""A program under `opscope run` gets the signals that it would get on its own."""

import contextlib
import ctypes
import itertools
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import OPSCOPE, script

pytestmark = pytest.mark.any_torch

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
# Prints each signal that it gets, until the last of all.
LISTENER = """
    import os, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print(os.getpid(), flush=True)
    while (number := signal.sigwaitinfo(signal.valid_signals()).si_signo) != signal.SIGRTMAX:
        print(number, flush=True)
"""


@contextlib.contextmanager
def started(source, *options):
    """In a group of its own, within this session, as under a shell. Gives the program's id too."""

    def as_a_shell_would():
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [OPSCOPE, "run", *options, script(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=as_a_shell_would, **pipes) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


def state(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rest_of(process):
    process.send_signal(signal.SIGRTMAX)
    output = process.stdout.read()
    assert process.wait(60) == 0
    return [int(line) for line in output.split()]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_arrives_once(send):
    with started(LISTENER) as (process, _):
        for number in CATCHABLE[:-1]:
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
            if send is os.killpg:  # SIGCONT would discard a stop signal that is being looked into.
                process.send_signal(signal.SIGRTMAX - 1)
                assert int(process.stdout.readline()) == signal.SIGRTMAX - 1
        assert rest_of(process) == []


def test_real_time_signals_keep_their_count():
    with started(LISTENER) as (process, _):
        for _ in range(200):
            process.send_signal(signal.SIGRTMIN)
        assert rest_of(process) == [signal.SIGRTMIN] * 200


def test_a_queued_signal_keeps_its_value():
    source = """
    import ctypes, os, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
    print(os.getpid(), flush=True)
    wanted, info = (ctypes.c_ulong * 16)(1 << signal.SIGRTMIN - 1), (ctypes.c_int * 32)()
    ctypes.CDLL(None).sigwaitinfo(wanted, info)
    print(info[6])
    """
    with started(source) as (process, _):
        ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN, ctypes.c_void_p(42))
        assert process.stdout.read() == "42\n"


@pytest.mark.parametrize("text", [b"opscope", b"train.py"])
@pytest.mark.parametrize("file", ["comm", "cmdline"])
def test_a_signal_to_each_process_of_some_name_arrives_once(file, text):
    """As pkill and killall choose, among the job's processes."""
    with started(LISTENER) as (process, _):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        members = [process.pid, *map(int, children)]
        chosen = [pid for pid in members if text in Path(f"/proc/{pid}/{file}").read_bytes()]
        for pid in reversed(chosen):
            os.kill(pid, signal.SIGRTMIN)
        assert rest_of(process) == [signal.SIGRTMIN] * bool(chosen)


@pytest.mark.parametrize(
    ("send", "stop", "continued"),
    [
        *itertools.product([os.kill, os.killpg], [signal.SIGTSTP], ["run", "group", "program"]),
        *itertools.product([os.killpg], [signal.SIGSTOP], ["run", "group"]),
    ],
)
def test_the_job_stops_and_goes_on_as_one(send, stop, continued):
    with started("import os; print(os.getpid(), flush=True); input()") as (process, program):
        send(process.pid, stop)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == stop
        wait_until(lambda: state(program) == "T")
        targets = {"run": process.pid, "group": -process.pid, "program": program}
        os.kill(targets[continued], signal.SIGCONT)
        process.communicate("\n", timeout=60)
        assert process.returncode == 0


def test_the_program_inherits_the_blocked_and_the_ignored_signals():
    def launch(*command):
        def arrange():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            for number in (signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD):
                signal.signal(number, signal.SIG_IGN)

        masks = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
        return subprocess.check_output([*command, *masks], preexec_fn=arrange)

    assert launch(OPSCOPE, "run", "--") == launch()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_the_closing_summary_ends_at_once_unless_the_signal_was_the_programs(number):
    """The summary is held up by a stderr that is full."""
    reader, writer = os.pipe()
    script("""
        import fcntl, os
        os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ) - len("opscope: recording into t\\n")))
    """)
    with subprocess.Popen(
        [OPSCOPE, "run", "-o", "t", "--python-rate", "0", "train.py"],
        stderr=writer,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        os.close(writer)
        with open(reader, "rb") as stderr:
            wait_until(lambda: select.select([stderr], [], [], 0)[0] and not os.listdir("t"))
            process.send_signal(number)
            if number == signal.SIGUSR1:
                assert b"nothing was recorded" in stderr.read()
            assert process.wait(60) == (0 if number == signal.SIGUSR1 else -number)
