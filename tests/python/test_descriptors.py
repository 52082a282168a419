"""The recorder's descriptors and the program's never meet."""

import os
import subprocess
import sys
from pathlib import Path

import opscope
import pytest
from support import OPSCOPE, calls, check, execute, script

pytestmark = pytest.mark.any_torch

PRELUDE = """
    import os, sys, torch, opscope
    x = torch.ones(1)
    def work(count=30_000):  # Several chunks.
        for _ in range(count):
            x.neg()
    def descriptors():
        links = {int(fd): f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")}
        return {fd: os.readlink(link) for fd, link in links.items() if os.path.exists(link)}
    def ours():
        return [fd for fd, target in descriptors().items() if "opscope" in target]
"""
DATA = b"A" * 1_000_000


def run(source, *wrapper):
    return execute(*wrapper, sys.executable, script(PRELUDE + source))


def assert_whole(count):
    recording = opscope.load("trace")
    assert (calls(recording)["aten::neg"], recording.report().lost) == (count, {})


@pytest.mark.parametrize(
    "take",
    [
        "os.closerange(3, 4096); fds = [os.open(f'data{i}', FLAGS) for i in range(4)]",
        "fds = [os.dup2(os.open(f'data{fd}', FLAGS), fd) for fd in ours()]",
    ],
)
def test_files_that_get_the_recorders_numbers_are_left_alone(take):
    result = run(f"""
    FLAGS = os.O_RDWR | os.O_CREAT
    model = opscope.decorate(torch.nn.ReLU())
    with opscope.profile("trace"):
        work()
        {take}
        for fd in fds:
            os.write(fd, b"A" * {len(DATA)})
        if os.fork() == 0:
            os._exit(not all(fd in descriptors() for fd in fds))
        print(os.wait()[1])
        work()
    try:
        opscope.print_modules(model)
    except opscope.TraceError as error:
        print("closed the descriptor" in str(error))
    opscope.undecorate(model)
    print(all(fd in descriptors() for fd in fds), ours())
    """)
    assert (result.returncode, result.stdout) == (0, "0\nTrue\nTrue []\n"), result.stderr
    assert {file.read_bytes() for file in Path().glob("data*")} == {DATA}
    assert_whole(60_000)
    assert len(os.listdir("trace")) == 1


def test_a_file_that_replaces_the_trace_is_not_taken_for_it():
    result = run(f"""
    with opscope.profile("trace") as run:
        [trace] = run.path.glob("*.opscope")
        os.closerange(3, 4096)
        trace.rename("moved")
        trace.write_bytes(b"A" * {len(DATA)})
        work()
    """)
    assert (result.returncode, result.stderr.count("closed its descriptor")) == (0, 1)
    assert [file.read_bytes() for file in Path("trace").iterdir()] == [DATA]


def test_a_thread_that_keeps_closing_and_opening_files_loses_no_byte():
    result = run("""
    import threading
    done, wrong = threading.Event(), []
    def churn():
        while not done.is_set():
            os.closerange(64, 4096)
            with open("data", "w+b", buffering=0) as file:
                file.write(b"A" * 5000)
                wrong.append(os.pread(file.fileno(), 1 << 20, 0) != b"A" * 5000)
    with opscope.profile("trace", keep="64K"):
        threading.Thread(target=churn).start()
        work()
        done.set()
    print(len(wrong) > 0, any(wrong))
    """)
    assert (result.returncode, result.stdout) == (0, "True False\n"), result.stderr


def test_writes_to_any_number_miss_the_trace_and_the_programs_numbers_stay():
    result = run("""
    before = os.dup(0)
    os.close(before)
    with opscope.profile("trace"):
        work()
        print(os.dup(0) == before, len(ours()))
        for fd in ours():
            try:
                print(os.write(fd, b"stray" * 1000))
            except OSError:
                pass
        work()
    """)
    assert (result.returncode, result.stdout) == (0, "True 1\n"), result.stderr
    assert_whole(60_000)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("launcher", [[sys.executable], [OPSCOPE, "run", "-o", "trace"]])
def test_standard_streams_that_start_closed_stay_closed(closed, launcher):
    streams = [
        number for number, word in enumerate(["<&-", ">&-", "2>&-"]) if word in closed.split()
    ]
    script(
        PRELUDE
        + f"""
    import contextlib
    with opscope.profile("trace") if {len(launcher) == 1} else contextlib.nullcontext():
        work(10)
        assert not set({streams}) & set(descriptors()), descriptors()
        for fd in range(3):
            with contextlib.suppress(OSError):
                os.write(fd, b"stray" * 1000)
        work(10)
    """
    )
    check("sh", "-c", f'exec "$@" {closed}', "sh", *launcher, "train.py")
    assert_whole(20)


@pytest.mark.parametrize(("shell", "first"), [('exec "$@" 2>&-', ""), ('exec "$@"', "os.close(2)")])
def test_messages_never_go_to_stdout_or_to_a_file_with_stderrs_number(shell, first):
    result = run(
        f"""
    {first}
    with open("data", "wb") as file, opscope.profile() as run:
        print(file.fileno())
        os.truncate(next(run.path.glob("*.opscope")), 0)
        work()
    """,
        *("sh", "-c", shell, "sh"),
    )
    assert (result.returncode, result.stdout, Path("data").read_bytes()) == (0, "2\n", b"")


def test_a_warning_that_nobody_reads_is_no_sigpipe():
    result = run("""
    import signal
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with opscope.profile("trace") as run:
        reader, writer = os.pipe()
        os.dup2(writer, 2)
        os.close(reader)
        os.truncate(next(run.path.glob("*.opscope")), 0)
        work()
    print("survived")
    """)
    assert (result.returncode, result.stdout) == (0, "survived\n")


def test_children_inherit_none_of_the_descriptors():
    result = run("""
    import subprocess
    with opscope.profile("trace"):
        if os.fork() == 0:
            os._exit(len(ours()))
        listing = subprocess.check_output(["ls", "-l", "/proc/self/fd"], close_fds=False, text=True)
        print(os.wait()[1], "opscope" in listing)
    """)
    assert result.stdout == "0 False\n", result.stderr


def test_a_reader_sees_the_end_of_a_stream_that_the_program_closes():
    command = [OPSCOPE, "run", "--", "sh", "-c", "echo done; exec >&-; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        output = subprocess.check_output("cat", stdin=process.stdout, timeout=60)
        assert (output, process.poll()) == (b"done\n", None)
