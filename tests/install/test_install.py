"""Installs what `make wheel` built into new environments, as a user would. OPSCOPE_TEST_SOURCES=1
adds the sdist and a git URL, which each compile everything."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

REPOSITORY = Path(__file__).parents[2]
TRAIN = """\
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
"""


def newest(pattern):
    return max((REPOSITORY / "dist").glob(pattern), key=os.path.getmtime)


def wheel():
    return newest(f"opscope-*-cp{sys.version_info.major}{sys.version_info.minor}-*.whl")


def run(*command, **env):
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **env}, timeout=1500
    )


def install(source, folder, with_torch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", source], check=True)
    if with_torch:
        (site,) = folder.glob("lib/*/site-packages")
        (site / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    return folder / "bin/opscope"


def backward_calls(opscope, trace):
    report = json.loads(run(opscope, "report", trace, "--view", "ops", "--format", "json").stdout)
    return {row["name"]: row["calls"] for row in report["rows"]}["AddmmBackward0"]


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(TRAIN)


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_main_job_works(kind, tmp_path):
    if kind != "wheel" and not os.environ.get("OPSCOPE_TEST_SOURCES"):
        pytest.skip("set OPSCOPE_TEST_SOURCES=1 to build from source")
    source = {"wheel": wheel(), "sdist": newest("*.tar.gz"), "git": f"git+file://{REPOSITORY}"}[
        kind
    ]
    opscope = install(source, tmp_path / "env", with_torch=True)
    result = run(opscope, "run", "-o", "trace", "train.py")
    assert result.returncode == 0, result.stderr
    assert "Findings" in result.stderr
    assert backward_calls(opscope, "trace") == 3


def test_the_wheel_needs_only_the_systems_basic_libraries_and_is_typed(tmp_path):
    opscope = install(wheel(), tmp_path / "env", with_torch=False)
    (package,) = tmp_path.glob("env/lib/*/site-packages/opscope")
    for binary in (opscope, *package.rglob("*.so")):
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary).stdout):
            assert path.startswith(str(tmp_path)) or re.match(r"lib(c|m|gcc_s)\.so", name), name
    for extension in package.rglob("*.cpython-*.so"):
        assert extension.with_name(extension.name.split(".")[0] + ".pyi").exists()
    assert (package / "py.typed").exists()


def test_without_torch_traces_are_read_and_a_missing_extra_names_its_line(tmp_path):
    opscope = install(wheel(), tmp_path / "env", with_torch=False)
    trace = REPOSITORY / "tests/data/format-2.opscope"
    assert backward_calls(opscope, trace) == 6
    assert run(opscope, "export", trace, "-o", "report.html").returncode == 0
    assert run(opscope, "diff", trace, trace).returncode == 0
    code = f"import opscope; print(opscope.load({str(trace)!r}).report('steps').steps)"
    assert run(opscope.with_name("python"), "-c", code).stdout == "3\n"
    result = run(opscope, "sql", trace, "SELECT 1")
    assert result.returncode == 1
    assert "pip install" in result.stderr


def test_eight_ranks_share_one_build_on_a_cold_cache_with_no_home(tmp_path):
    opscope = install(wheel(), tmp_path / "env", with_torch=True)
    Path("home").touch()  # Nothing can be made in it, even by root.
    Path("tmp").mkdir()
    env = {
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": "",
        "OPSCOPE_CACHE": "",
        "TMPDIR": str(tmp_path / "tmp"),
    }
    python = opscope.with_name("python")
    ranks = f"for rank in 0 1 2 3 4 5 6 7; do RANK=$rank {python} train.py & done; wait"
    result = run(opscope, "run", "-o", "trace", "--", shutil.which("sh"), "-c", ranks, **env)
    assert result.stderr.count("building") == 1, result.stderr
    assert len(re.findall("calibrated: |speed varied", result.stderr)) == 1, result.stderr
    assert backward_calls(opscope, "trace") == 24


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba to get that Python")
def test_a_free_threaded_python_is_refused_and_keeps_its_gil_off(tmp_path):
    channel = ["--override-channels", "--channel", "conda-forge"]
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", tmp_path / "python"]
    subprocess.run([*create, *channel, "python-freethreading"], check=True)
    python = tmp_path / "python/bin/python"
    imported = run(python, "-B", "-c", "import opscope", PYTHONPATH=REPOSITORY / "python")
    assert "ImportError: opscope does not support free-threaded Python" in imported.stderr

    (tmp_path / "torch.py").touch()  # Importing that name is what starts a recording.
    program = [python, "-c", "import sys, torch; print(sys._is_gil_enabled())"]
    opscope = Path(sys.executable).with_name("opscope")
    recorded = run(opscope, "run", "-o", tmp_path / "trace", "--", *program, PYTHONPATH=tmp_path)
    assert (recorded.returncode, recorded.stdout) == (0, "False\n")
    assert "not recorded: opscope does not support free-threaded Python" in recorded.stderr
