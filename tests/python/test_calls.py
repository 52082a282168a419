"""What operators received, from which line, and their FLOPs."""

import inspect
import random
import threading

import pytest
import torch
import transformers
from support import calls, cli, cli_json, mlp, script, train
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode


def here(lines_down=0):
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + lines_down}"


def sites(run, name, **query):
    return [row for row in run.report("calls", **query).rows if row["name"] == name]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(768, 16)

    def forward(self, x):
        self.lines = here(1), here(2)
        x = self.project(x)
        return functional.gelu(x, approximate="tanh")


def test_sizes_merge_and_each_call_and_node_has_the_users_line(record):
    model = nn.Sequential(Block())
    with record(level="shapes") as run:
        for length in (3, 9, 5, 12, 7):
            model(torch.ones(8, length, 768)).sum().backward()
    project, gelu = model[0].lines
    (linear,) = sites(run, "aten::linear")
    assert (linear["module"], linear["source"], linear["calls"]) == ("0.project", project, 5)
    assert linear["args"] == {
        "input": "float32[8, *, 768]",
        "weight": "float32[16, 768]",
        "bias": "float32[16]",
    }
    assert linear["ranges"] == {"input": "float32[8, 3..12, 768]"}
    assert sites(run, "aten::gelu")[0]["args"]["approximate"] == "'tanh'"
    expected = {
        "aten::addmm": project,
        "AddmmBackward0": project,
        "aten::mm": project,
        "aten::gelu": gelu,
        "GeluBackward0": gelu,
        "aten::gelu_backward": gelu,
    }
    for name, line in expected.items():
        assert {row["source"] for row in sites(run, name)} == {line}, name
    assert not sites(run, "aten::gelu", module="0.project")
    assert "float32[8, 3..12, 768]" in str(run.report("calls"))


def test_scalars_lists_and_enums_are_readable(record):
    x = torch.ones(2, 3, 4, 5)
    with record(level="shapes") as run:
        x.sum([0, -1], keepdim=True, dtype=torch.float64)
        torch.cat([x, x[:1]])
        x.clone(memory_format=torch.channels_last)
        torch.full((2,), 0.25, device="cpu", dtype=torch.bfloat16)
        for alpha in (2, 3.0):
            x.add(x, alpha=alpha)
    assert sites(run, "aten::sum")[0]["args"] == {
        "self": "float32[2, 3, 4, 5]",
        "dim": "[0, -1]",
        "keepdim": "True",
        "dtype": "float64",
    }
    assert (
        sites(run, "aten::cat")[0]["args"]["tensors"]
        == "[float32[2, 3, 4, 5], float32[1, 3, 4, 5]]"
    )
    assert sites(run, "aten::clone")[0]["args"]["memory_format"] == "channels_last"
    assert {"fill_value": "0.25", "device": "cpu", "dtype": "bfloat16"}.items() <= sites(
        run, "aten::full"
    )[0]["args"].items()
    (add,) = sites(run, "aten::add")
    assert (add["args"]["alpha"], add["ranges"]["alpha"]) == ("*", "2 | 3.0")


def test_every_dtype_has_torchs_name(record):
    dtypes = [torch.bool, torch.uint8, torch.int16, torch.int64, torch.float16, torch.complex64]
    for dtype in [*dtypes, torch.uint32, torch.float8_e4m3fn, torch.float8_e8m0fnu]:
        x = torch.empty(2, dtype=dtype)
        with record(level="shapes") as run:
            x.view(1, 2)
        assert sites(run, "aten::view")[0]["args"]["self"] == f"{dtype}[2]".removeprefix("torch.")


def test_a_custom_operator_is_like_any_other(record):
    lines = []

    @torch.library.custom_op("calls_test::scale", mutates_args=())
    def scale(image: torch.Tensor, factor: float, mode: str, axes: list[int]) -> torch.Tensor:
        lines.append(here(1))
        return image * factor

    with record(level="shapes") as run:
        line = here(1)
        scale(torch.ones(3), 0.5, "near", [1, 2])
    (row,) = sites(run, "calls_test::scale")
    assert row["source"] == line
    assert row["args"] == {
        "image": "float32[3]",
        "factor": "0.5",
        "mode": "'near'",
        "axes": "[1, 2]",
    }
    assert [row["source"] for row in sites(run, "aten::mul")] == lines


def test_awkward_tensors_and_long_lists_do_no_harm(record):
    nested = torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(4, 3)], layout=torch.jagged)
    with record(level="shapes") as run:
        (nested * 2).values()
        torch.eye(3).to_sparse().sum()
        torch.ones(2, device="meta") + 1
        torch.stack([torch.ones([1] * 60)] * 500)
        torch.cat([torch.ones(2)] * 500)
    assert run.report("calls").lost == {}
    assert any("484 more" in row["args"].get("tensors", "") for row in sites(run, "aten::cat"))


def test_code_made_anew_at_the_same_address_and_in_a_thread_has_its_own_line(record):
    def run_snippets():
        for number in range(50):
            exec(compile("\n" * number + "x.neg()", f"célula{number % 2}.py", "exec"), {"x": x})

    x = torch.ones(1)
    with record(level="shapes") as run:
        thread = threading.Thread(target=run_snippets)
        thread.start()
        thread.join()
    assert {row["source"] for row in sites(run, "aten::neg")} == {
        f"célula{number % 2}.py:{number + 1}" for number in range(50)
    }


def test_random_shapes_over_many_chunks_keep_their_range(record):
    generator = random.Random(0)
    shapes = [(generator.randint(1, 300), generator.randint(1, 300)) for _ in range(30_000)]
    with record(level="shapes") as run:
        for shape in shapes:
            torch.empty(shape, device="meta").t()
    (row,) = sites(run, "aten::t")
    rows, columns = zip(*shapes, strict=True)
    assert row["calls"] == len(shapes)
    assert (
        row["ranges"]["self"]
        == f"float32[{min(rows)}..{max(rows)}, {min(columns)}..{max(columns)}]"
    )


def test_a_recording_at_level_ops_beside_it_counts_the_same_calls(record):
    with record() as plain, record(level="shapes") as described:
        train(mlp(), 3)
    assert calls(plain) == calls(described)
    assert plain.report("calls").rows == []


def gpt2(attention):
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 64, "attn_pdrop": 0}
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, attn_implementation=attention)
    )
    return model, lambda: model(torch.ones(2, 8, dtype=torch.long)).logits


def convolutions():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.Conv2d(8, 4, (3, 2), dilation=2),
        nn.ConvTranspose2d(4, 6, 3, stride=2),
        nn.Flatten(2),
        nn.Conv1d(6, 2, 5),
    )
    return model, lambda: model(torch.ones(2, 3, 21, 17))


@pytest.mark.parametrize("make", [lambda: gpt2("eager"), lambda: gpt2("sdpa"), convolutions])
def test_flops_equal_torchs_count(record, make):
    model, forward = make()
    with FlopCounterMode(display=False) as counter:
        forward().sum().backward()
    with record(level="shapes") as run:
        forward().sum().backward()
    counts = counter.get_flop_counts()
    expected = {str(op).replace(".", "::"): flops for op, flops in counts["Global"].items()}
    counted = {row["name"]: row for row in run.report("ops").rows if row["flops"]}
    assert expected == {name: counted[name]["flops"] for name in expected}
    assert all("for_cpu" in name for name in set(counted) - set(expected))  # Older torch skips it.
    for row in counted.values():
        assert row["flops_per_s"] == pytest.approx(row["flops"] / row["total_ns"] * 1e9)
    by_module = {row["path"]: row["flops"] for row in run.report("modules").rows}
    assert by_module[""] == sum(row["flops"] for row in counted.values())
    path = "2" if make is convolutions else "transformer.h.1.mlp"
    assert by_module[path] == sum(counts[f"{type(model).__name__}.{path}"].values())


def test_the_command_line_records_shapes_and_memory():
    name = script("""\
        import torch
        torch.nn.Linear(4, 4)(torch.ones(2, 4))
    """)
    assert cli("run", "-o", "trace", "--level", "shapes", "--memory", name).returncode == 0
    rows = cli_json("trace", "--view", "calls")["rows"]
    assert any(
        row["name"] == "aten::linear" and row["source"].endswith("train.py:2") for row in rows
    )
    assert cli_json("trace", "--view", "memory")["rows"]
