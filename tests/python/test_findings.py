"""Each rule on real PyTorch: a planted mistake that dominates the step, and its mended twin.
bench/predictions.py checks the savings, and test_savings.py their arithmetic."""

import inspect
import re
import sys

import opscope
import pytest
import torch
from support import cli, cli_json, script
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def layers(width, count):
    return nn.Sequential(*(nn.Linear(width, width) for _ in range(count)))


def train(model, batch, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(12):
        model(batch).sum().backward()
        optimizer.step()


@torch.no_grad()
def infer(model, batch, steps=12):
    for _ in range(steps):
        model(batch)


def found(run, kind):
    return next((row for row in run.report().rows if row["kind"] == kind), None)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


def optimizer(mended):
    model = layers(256, 8)
    train(model, torch.ones(1, 256), torch.optim.AdamW(model.parameters(), fused=mended or None))


def anomaly_mode(mended):
    with torch.autograd.set_detect_anomaly(not mended):
        train(layers(8, 8), torch.ones(1, 8))


def unused_gradients(mended):
    model = layers(8, 20)
    for _ in range(12):
        with torch.set_grad_enabled(not mended):
            model(torch.ones(1, 8))


def double_precision(mended):
    dtype = torch.float32 if mended else torch.float64
    model = layers(256, 2).to(dtype)
    for _ in range(12):
        model(torch.ones(256, 256, dtype=dtype)).sum().backward()


def tiny_operators(mended):
    width = 512 if mended else 4
    model = layers(width, 4 if mended else 50).requires_grad_(False)
    model.extend(nn.Identity() for _ in range(0 if mended else 50))
    for _ in range(30):
        model(torch.ones(width, width))


def attention(mended):
    def attend(x):
        weights = (x @ x.mT).softmax(-1)
        return weights @ x

    fused = Function(lambda x: functional.scaled_dot_product_attention(x, x, x))
    infer(fused if mended else Function(attend), torch.randn(2, 4, 512, 8))


def casts(mended):
    weight = torch.ones(1024, 1024, dtype=torch.float32 if mended else torch.float16)
    infer(Function(lambda x: x @ weight.float()), torch.ones(1, 1024))


def layouts(mended):
    weight = torch.ones(1024, 1024)
    infer(
        Function(lambda x: x @ (weight if mended else weight.T).contiguous()), torch.ones(1, 1024)
    )


def growing_tensor(mended):
    def collect(x):
        rows = x
        for _ in range(120):
            rows = torch.cat([x if mended else rows, x])

    infer(Function(collect), torch.ones(4, 1024))


PLANTED = [
    (optimizer, "optimizer", "AdamW(..., fused=True)", "AdamW("),
    (anomaly_mode, "anomaly_mode", "set_detect_anomaly(False)", "set_detect_anomaly"),
    (unused_gradients, "unused_gradients", "torch.no_grad()", "model(torch"),
    (double_precision, "double_precision", ".float()", "model(torch"),
    (tiny_operators, "tiny_operators", "opscope.trace(model)", "model(torch"),
    (attention, "attention", "scaled_dot_product_attention", "softmax"),
    (casts, "copies", ".to(dtype)", "float()"),
    (layouts, "copies", ".contiguous()", "contiguous()"),
    (growing_tensor, "growing_tensor", "append", "torch.cat"),
]


@pytest.mark.parametrize("level", ["ops", "shapes"])
@pytest.mark.parametrize(("program", "kind", "fix", "line"), PLANTED)
def test_a_mistake_is_found_and_its_mended_twin_is_not(record, program, kind, fix, line, level):
    with record(level=level) as planted:
        program(False)
    with record(level=level) as mended:
        program(True)
    finding = found(planted, kind)
    assert fix in finding["fix"] and finding["estimate"]
    step_ns = planted.report().facts["steady_step_ns"]
    assert finding["saving_ns"] == pytest.approx(finding["share"] * step_ns, rel=1e-3)
    # Without shapes, an operator's line is known only if Python was sampled in it.
    expected = line_of(program, line)
    assert finding["source"] in ([expected] if level == "shapes" else [expected, None])
    assert found(mended, kind) is None


def test_settings_are_enough_for_some_rules_at_level_modules(record):
    for program in (optimizer, anomaly_mode, unused_gradients, double_precision):
        with record(level="modules") as run:
            program(False)
        assert found(run, program.__name__)["saving_ns"] > 0


def test_a_budget_does_not_count_the_nodes_of_the_steps_between_its_samples(record):
    model, batch = layers(8, 10), torch.ones(1, 8)
    with record(budget=0.5) as run:
        for _ in range(3000):
            model(batch)
    # Each layer transposes its weight, and multiplies.
    assert "autograd makes 20 nodes a step" in found(run, "unused_gradients")["finding"]


def test_samples_give_the_line_where_operators_have_none(record):
    weight = torch.ones(2048, 2048, dtype=torch.float16)

    def cast(x):
        return weight.float()

    with record(python_rate=1000) as run:
        infer(Function(cast), None, steps=60)
    assert found(run, "copies")["source"] == line_of(cast, "float()")


def test_of_two_lines_in_a_module_the_costly_one_is_named(record):
    weight = torch.ones(2048, 2048, dtype=torch.float16)

    def cast(x):
        x.half()
        weight.float()
        x.double()

    with record(level="shapes") as run:
        infer(Function(cast), torch.ones(2))
    assert found(run, "copies")["source"] == line_of(cast, "weight.float()")


def test_attention_is_told_what_keeps_it_from_the_fused_kernel(record):
    x = torch.randn(2, 4, 512, 8)

    def blocks(**options):
        attend = functional.scaled_dot_product_attention
        return nn.Sequential(*(Function(lambda x: attend(x, x, x, **options)) for _ in range(3)))

    with record() as math, sdpa_kernel(SDPBackend.MATH):
        infer(blocks(), x, steps=5)
    assert "on the math backend in [0-2]." in found(math, "attention")["finding"]
    assert "sdpa_kernel" in found(math, "attention")["fix"]
    with record() as dropout:
        infer(blocks(dropout_p=0.1), x, steps=5)
    assert "dropout_p=0.0" in found(dropout, "attention")["fix"]
    layer = nn.MultiheadAttention(32, 4)
    model = Function(lambda x: layer(x, x, x))
    with record() as weights:
        infer(model, torch.randn(512, 2, 32), steps=5)
    assert "need_weights=False" in found(weights, "attention")["fix"]


def test_a_classifiers_softmax_between_two_layers_is_no_attention(record):
    model = nn.Sequential(nn.Linear(4, 4096), nn.Softmax(-1), nn.Linear(4096, 4))
    with record() as run:
        infer(model, torch.ones(8, 32, 4))
    assert found(run, "attention") is None


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_that_start_anew_in_every_epoch(record, persistent):
    model = layers(4, 1)
    with record() as run:
        loader = DataLoader(torch.ones(2, 4), num_workers=1, persistent_workers=persistent)
        for _ in range(8):
            for batch in loader:
                infer(model, batch, steps=1)
    del loader
    fix = (found(run, "data") or {}).get("fix")
    assert (fix == "DataLoader(..., persistent_workers=True)") is not persistent


def test_a_compiled_or_traced_model_is_not_told_to_compile(record):
    model = layers(4, 50)
    for fast in (torch.compile(model, backend="eager"), opscope.trace(model)):
        infer(fast, torch.ones(1, 4))
        with record() as run:
            infer(fast, torch.ones(1, 4), steps=50)
        assert found(run, "tiny_operators") is None


def test_settings_reach_a_finding_through_run_and_through_an_export():
    source = """
        import torch
        model = torch.nn.Linear(512, 512)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(12):
            model(torch.ones(512)).sum().backward()
            optimizer.step()
    """
    assert cli("run", "-o", "trace", script(source, "größe.py")).returncode == 0
    opscope.load("trace").export("trace.json")
    recorded, exported = (
        next(row for row in cli_json(it)["rows"] if row["kind"] == "optimizer")
        for it in ("trace", "trace.json")
    )
    assert recorded["source"].endswith("größe.py:4")
    assert exported == recorded


def test_reading_settings_runs_none_of_the_users_code(record):
    called = []

    class Watchful(nn.Linear):
        def parameters(self, *_):
            called.append("parameters")

        named_parameters = named_modules = parameters

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.append(function.__name__)
            return function(*args, **(kwargs or {}))

    model, x = Watchful(4, 4), torch.ones(4)
    with record() as run, Mode():
        model(x)
    assert called == ["linear"]
    assert not any("settings" in warning for warning in run.report().warnings)


ENDS_IN_A_STALL = """
    import os, sys, time, torch
    class Stall(torch.nn.Module):
        def forward(self, x):
            if step == 30:
                time.sleep(1.5)
                x = x.flip(0)
                if sys.argv[1] == "kill":
                    os.kill(os.getpid(), 9)
                if sys.argv[1] == "interrupt":
                    raise KeyboardInterrupt
            return x
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), Stall())
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for step in range(30):
        model(torch.ones(256, 256)).sum().backward()
        optimizer.step()
    step = 30
    with torch.set_grad_enabled(sys.argv[1] != "evaluate"):
        model(torch.ones(256, 256))
"""


@pytest.mark.any_torch
@pytest.mark.parametrize("ending", ["kill", "interrupt", "evaluate"])
def test_the_summary_leaves_out_a_step_that_did_not_finish_but_not_a_last_evaluation(ending):
    cli("run", "-o", "trace", "--", sys.executable, script(ENDS_IN_A_STALL), ending)
    assert cli("export", "trace", "-o", "trace.json").returncode == 0
    for trace in ("trace", "trace.json"):
        (top,) = (row for row in cli_json(trace)["rows"] if row["kind"] == "module")
        advice = re.search(r"Step 30 did not finish.* see (.*)", cli("report", trace).stdout)
        if ending == "evaluate":
            assert (top["subject"], advice) == ("1", None)
            continue
        assert top["subject"] == "0"
        last = {row["path"]: row for row in cli_json(trace, *advice[1].split())["rows"]}
        assert last["1"]["self_ns"] >= 1.5e9
