"""`opscope run`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import opscope
import pytest
from support import OPSCOPE, calls, cli, execute, modules, one_line, script

TINY = """
    import torch
    torch.nn.Sequential(torch.nn.Linear(2, 2))(torch.ones(2)).sum().backward()
"""


@pytest.mark.parametrize("program", [["train.py"], ["-m", "train"]])
def test_the_script_sees_what_it_would_under_python(program):
    Path("site").mkdir()
    script("MARK = 'theirs'", "site/sitecustomize.py")
    script("""
        import importlib.util, sys
        print(importlib.util.find_spec("torch").name, "torch" in sys.modules)
        print(sys.argv, __name__, __file__, sys.path, sys.modules["sitecustomize"].MARK)
        import torch
        print(type(torch.__loader__).__name__, len(sys.meta_path))
        class Broken(torch.nn.Module):
            def forward(self):
                raise KeyError("planted")
        torch.nn.Sequential(Broken())[0]()
    """)
    arguments = [*program, "--level", "x y", "-o", "--", "--help"]
    plain = execute(sys.executable, *arguments, env={"PYTHONPATH": "site"})
    recorded = cli("run", "-o", "trace", *arguments, env={"PYTHONPATH": "site"})
    assert "torch False" in plain.stdout
    assert (recorded.returncode, recorded.stdout) == (1, plain.stdout)
    assert plain.stderr in recorded.stderr
    assert "Broken" in recorded.stderr.split("planted'")[-1]


def test_the_default_folder_is_new_and_the_report_goes_to_stderr():
    result = cli("run", script(TINY + "    raise SystemExit(7)"))
    folder = re.search(r"recording into (\S+)", result.stderr)[1]
    assert (result.returncode, result.stdout) == (7, "")
    assert all(
        word in result.stderr for word in ("Findings", "Sequential", "Operators", "estimated")
    )
    assert calls(opscope.load(folder))["aten::linear"] == 1
    assert opscope.load(folder).report().warnings == []


def test_an_existing_folder_needs_force_which_removes_only_traces():
    Path("trace").mkdir()
    for name in ("old.opscope", "notes.txt"):
        Path("trace", name).write_text("mine")
    refused = cli("run", "-o", "trace", script(TINY))
    assert (refused.returncode, "--force" in refused.stderr) == (1, True)
    with pytest.raises(FileExistsError), opscope.profile("trace"):
        pass
    assert cli("run", "-o", "trace", "--force", "mistyped.py").returncode == 2
    assert Path("trace/old.opscope").read_text() == "mine"
    assert cli("run", "-o", "trace", "--force", "train.py").returncode == 0
    assert (Path("trace/old.opscope").exists(), Path("trace/notes.txt").exists()) == (False, True)


def test_an_unusable_output_fails_before_the_program_starts():
    result = cli("run", "-o", "train.py/trace", script("print('started')"))
    assert (result.returncode, result.stdout) == (1, "")
    assert "train.py/trace: Not a directory" in result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.any_torch
def test_ctrl_c_interrupts_once_and_still_reports(send):
    script(
        TINY
        + """
    import time
    try:
        print("ready", flush=True)
        time.sleep(100)
    finally:
        time.sleep(0.5)
        print("cleaned up")
    """
    )
    with subprocess.Popen(
        [OPSCOPE, "run", "train.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        send(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (-signal.SIGINT, "cleaned up\n")
    assert "Sequential" in err.split("KeyboardInterrupt")[1]
    assert "abruptly" not in err


def test_a_program_without_torch_leaves_no_folder():
    result = cli("run", "--", "sh", "-c", "exit 3")
    assert (result.returncode, list(Path().iterdir())) == (3, [])
    assert "nothing was recorded" in result.stderr


@pytest.mark.any_torch
def test_without_a_compiler_forward_times_still_work(tmp_path):
    bare = {"PATH": str(tmp_path), "CXX": "", "OPSCOPE_CACHE": str(tmp_path / "cache")}
    result = cli("run", "-o", "trace", script(TINY), env=bare)
    assert result.returncode == 0
    assert "no C++ compiler was found" in one_line(result.stderr)
    recording = opscope.load("trace")
    assert modules(recording)["0"]["forward_ns"] > 0
    assert "apt-get install g++" in recording.report("modules").warnings[0]
    doctor = cli("doctor", env=bare)
    assert doctor.returncode == 1
    assert re.search(r"FAILED +adapter +no C\+\+ compiler", doctor.stdout)
