"""Whatever is done to a trace, the job goes on. Its own bus errors still reach its handlers."""

import signal
import sys
from pathlib import Path

import opscope
import pytest
from support import calls, execute, script

pytestmark = pytest.mark.any_torch

PRELUDE = """
    import faulthandler, mmap, os, pathlib, resource, shutil, signal, threading, torch, opscope
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    model, x = torch.nn.ReLU(), torch.ones(1)
    def work(count=20_000):
        for _ in range(count):
            model(x)
    def traces():
        return list(pathlib.Path("trace").glob("*.opscope"))
    def empty():
        for trace in traces():
            os.truncate(trace, 0)
    def fault():
        with open("mapped", "w+b") as file:
            file.truncate(4096)
            memory = mmap.mmap(file.fileno(), 4096)
            file.truncate(0)
            memory[0]
"""


def run(source, *options):
    return execute(sys.executable, *options, script(PRELUDE + source))


@pytest.mark.parametrize(
    ("change", "cause", "left"),
    [
        ("empty()", "emptied", [b""]),
        ("traces()[0].write_bytes(b'A' * 900_000)", "overwritten", [b"A" * 900_000]),
        ("shutil.rmtree('trace')", "deleted", []),
    ],
    ids=["emptied", "overwritten", "deleted"],
)
def test_recording_stops_with_one_warning_and_writes_no_more(change, cause, left):
    result = run(f"""
    with opscope.profile("trace"):
        work(10)
        {change}
        model(x)
        {"shutil.copy(traces()[0], 'then')" if left else ""}
        threads = [threading.Thread(target=work) for _ in range(2)]
        [thread.start() for thread in threads], work(), [thread.join() for thread in threads]
    with opscope.profile("next") as run:
        work(3)
    print(run.report().steps)
    """)
    assert (result.returncode, result.stdout) == (0, "3\n"), result.stderr
    [warning] = result.stderr.splitlines()
    assert "recording stopped" in warning and cause in warning
    now = [file.read_bytes() for file in Path("trace").glob("*")]
    assert [len(it) for it in now] == [len(it) for it in left]
    assert now == [file.read_bytes() for file in Path().glob("then")]


def test_what_is_left_of_a_shortened_trace_is_read_and_says_so():
    result = run("""
    with opscope.profile("trace"):
        work()
        os.truncate(traces()[0], 100_000)
        work()
    """)
    assert (result.returncode, result.stderr.count("recording stopped")) == (0, 1)
    recording = opscope.load("trace")
    assert 1000 < calls(recording)["aten::relu"] < 20_000
    assert recording.report().lost["write_errors"] == 1
    assert "cut short or overwritten" in recording.report().warnings[0]


def test_a_folder_that_is_moved_goes_on_recording():
    result = run("""
    with opscope.profile("trace"):
        os.rename("trace", "moved")
        work()
    """)
    assert (result.returncode, result.stderr) == (0, "")
    assert calls(opscope.load("moved"))["aten::relu"] == 20_000


@pytest.mark.parametrize(
    ("options", "action"),
    [
        ([], "faulthandler.enable()"),
        (["-X", "faulthandler"], "faulthandler.disable()"),
        ([], "signal.signal(signal.SIGBUS, lambda *_: os._exit(9))"),
        ([], "import ctypes; ctypes.CDLL(None).signal(signal.SIGBUS, None); model(x)"),
    ],
)
def test_a_handler_that_the_program_sets_later_does_not_get_our_fault(options, action):
    result = run(
        f"""
    with opscope.profile("trace"):
        model(x)
        {action}
        empty()
        work(3)
    """,
        *options,
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (0, 1), result.stderr


def test_a_thread_that_blocks_every_signal_survives():
    result = run("""
    def serve():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        model(x), empty(), work(3)
    with opscope.profile("trace"):
        threading.Thread(target=serve).run()
    """)
    assert (result.returncode, result.stderr.count("recording stopped")) == (0, 1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataloader_workers_survive_and_keep_their_own_handler(method):
    result = run(f"""
    class Data(torch.utils.data.Dataset):
        def __init__(self, action):
            self.action = action
        def __len__(self):
            return 4
        def __getitem__(self, index):
            model(x)
            if index == 2:
                self.action()
            return model(x)
    def load(action):
        options = {{"num_workers": 1, "multiprocessing_context": "{method}"}}
        return len(list(torch.utils.data.DataLoader(Data(action), **options)))
    if __name__ == "__main__":
        with opscope.profile("trace"):
            print(load(empty))
        with opscope.profile("other"):
            load(fault)
    """)
    assert (result.returncode, result.stdout) == (1, "4\n"), result.stderr
    assert result.stderr.count("Unexpected bus error encountered in worker") == 1


@pytest.mark.parametrize(
    ("options", "action", "reports"),
    [
        ([], "fault()", 0),
        ([], "os.kill(os.getpid(), signal.SIGBUS)", 0),
        (["-X", "faulthandler"], "fault()", 1),
        ([], "faulthandler.enable(); fault()", 1),
        ([], "[(faulthandler.enable(), faulthandler.disable()) for _ in range(99)]; fault()", 0),
        ([], "faulthandler.enable(); empty(); model(x); fault()", 1),
    ],
)
def test_the_programs_own_bus_error_ends_it_as_it_would_have(options, action, reports):
    result = run(
        f"""
    with opscope.profile("trace"):
        model(x)
        {action}
    """,
        *options,
    )
    assert result.returncode == -signal.SIGBUS
    assert result.stderr.count("Fatal Python error: Bus error") == reports


@pytest.mark.parametrize(("handler", "output"), [("print", "7 "), ("signal.SIG_IGN", "")])
def test_a_sigbus_that_is_sent_is_handled_or_ignored_as_the_program_chose(handler, output):
    result = run(f"""
    signal.signal(signal.SIGBUS, {handler})
    with opscope.profile("trace"):
        signal.raise_signal(signal.SIGBUS)
        work(3)
    """)
    assert (result.returncode, result.stdout[:2], result.stderr) == (0, output, "")
