"""Runs each example as its docstring says to, and the manual's commands."""

import re
import shlex
import shutil
import socket
import sys
from pathlib import Path

import opscope
import pytest
import torch
from support import OPSCOPE, REPOSITORY, cli, execute, modules, script

pytestmark = pytest.mark.any_torch


def run_line(line):
    programs = {"opscope": OPSCOPE, ".venv/bin/opscope": OPSCOPE, "python": sys.executable}
    program, *words = shlex.split(line, comments=True)
    words = [str(REPOSITORY / word) if word.startswith("examples/") else word for word in words]
    if "torchrun" in words:
        with socket.create_server(("127.0.0.1", 0)) as free:
            words.insert(words.index("torchrun") + 1, f"--master-port={free.getsockname()[1]}")
    result = execute(programs[program], *words, timeout=600)
    assert result.returncode == 0, f"{line}\n{result.stderr}"
    return result.stdout


def run_example(name):
    docstring = (REPOSITORY / "examples" / name).read_text().split('"""')[1]
    return [run_line(line) for line in re.findall(r"^(?:opscope|python) .*", docstring, re.M)][-1]


def only_recording():
    (folder,) = Path().glob("opscope-2*")
    return opscope.load(folder)


def test_hugging_faces_trainer():
    run_example("hf_trainer.py")
    recording = only_recording()
    assert recording.report().steps == 12
    layer = modules(recording)["bert.encoder.layer.1"]
    assert (layer["calls"], layer["backward_ns"] > 0) == (24, True)
    assert all(row["data_ns"] > 0 for row in recording.report("steps").rows[:-1])


def test_from_a_finding_to_its_fix_and_a_diff():
    assert "optimizer" in run_example("fine_tune.py")
    fixes = [[row["fix"] for row in opscope.load(it).report().rows] for it in ("before", "after")]
    assert ["AdamW(..., fused=True)" in it for it in fixes] == [True, False]


def test_lightning():
    run_example("lightning_trainer.py")
    recording = only_recording()
    assert (modules(recording)["decoder.2"]["root"], modules(recording)["decoder.2"]["calls"]) == (
        "AutoEncoder",
        20,
    )
    steps = recording.report("steps").rows
    assert len(steps) == 20
    assert all(row["forward_ns"] > 0 and row["backward_ns"] > 0 for row in steps)


def test_generate():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("distilbert/distilgpt2", "config.json")
    except Exception as error:
        pytest.skip(f"distilgpt2 cannot be downloaded: {error}")
    printed = run_example("generate.py")
    assert "12 steps" in printed
    assert re.search(r"transformer\.h\.\[0-5\]\.mlp +GPT2MLP +66 ", printed)


def test_ddp():
    run_example("ddp.py")
    ranks = opscope.load("trace").report("ranks").rows
    assert [row["rank"] for row in ranks] == [0, 1]
    assert ranks[1]["forward_ns"] > 30e6
    assert all("gloo:all_reduce" in [it["name"] for it in row["collectives"]] for row in ranks)


def test_custom_op():
    printed = " ".join(run_example("custom_op.py").split())
    assert "image=float32[3, 64, *] (float32[3, 64, 64..128]), radius=2, mode='reflect'" in printed


def test_compiled():
    assert re.search(r"1\.2 \* +GELU +49 ", run_example("compiled.py"))


def test_tracing():
    printed = run_example("tracing.py")
    assert "aten::addmm" in printed
    assert re.search(r"[1-6] replays, 0 fallbacks", printed)


def test_the_commands_in_the_readme_and_the_recipes():
    script("""\
        import torch
        from torch import nn
        model = nn.Sequential()
        model.add_module("encoder", nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.utils.data.DataLoader(torch.ones(45, 4)):
            model(batch).sum().backward()
            optimizer.step()
    """)
    programs = Path(__file__).with_name("programs")
    shutil.copy(programs / "generate_text.py", "generate.py")
    shutil.copy(programs / "threaded_server.py", "serve.py")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        torch.ones(1)
    profiler.export_chrome_trace("torch_trace.json")
    text = (REPOSITORY / "README.md").read_text() + (REPOSITORY / "docs/recipes.md").read_text()
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    lines = re.findall(r"^(?:\.venv/bin/)?(opscope [^#\n]*)", blocks, re.M)
    assert len(lines) > 15
    for line in dict.fromkeys(map(str.strip, lines)):
        run_line(line)


@pytest.mark.parametrize(
    "command", ["run", "report", "diff", "export", "sql", "set", "top", "doctor"]
)
def test_every_command_has_help_with_an_example(command):
    assert f"opscope {command}" in cli(command, "--help").stdout.split("Example")[1]
