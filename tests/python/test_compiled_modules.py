"""The module table inside torch.compile's graphs."""

import gc
import inspect
import json
import sys
from pathlib import Path

import opscope
import pytest
import torch
import transformers
from compiled_support import DELAYS, Block, Net, Sines, Waits
from support import OPSCOPE, Delay, calls, check, mlp, modules, script
from torch import nn

WRAPPERS = "<guards and wrappers>"
LEAVES = [f"blocks.{block}.{leaf}" for block in "01" for leaf in ("first", "second")]


@pytest.fixture(autouse=True)
def _fresh_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    torch.compiler.reset()
    gc.disable()  # A collection inside a kernel's call would be part of the call, but of no module.
    yield
    gc.enable()


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (i for i, line in enumerate(lines) if text in line)
    return f"{inspect.getsourcefile(inspect.unwrap(function))}:{first + offset}"


def compile_model(backend):
    return torch.compile(Net(), backend=backend, fullgraph=True)


def compile_blocks(backend):
    model = Net()
    for block in model.blocks:
        block.compile(backend=backend)
    return model


def compile_function(backend):
    holder = {"models": [Net()]}
    return torch.compile(lambda x: holder["models"][0](x), backend=backend)


def compile_with_break(backend):
    return torch.compile(Net(between=torch._dynamo.graph_break), backend=backend)


def step_of(model):
    return lambda: model(torch.ones(4, requires_grad=True)).backward(torch.ones(4))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize(
    "make", [compile_model, compile_blocks, compile_function, compile_with_break]
)
def test_each_planted_delay_is_in_its_own_row(record, timed, make, backend):
    step = step_of(make(backend))
    step()
    for level in ("modules", "ops"):
        with timed(*DELAYS[1:]) as timer, record(level=level) as run:
            for _ in range(2):
                step()
        report = run.report("modules")
        assert (report.warnings, report.lost, report.steps) == ([], {}, 2)
        rows = modules(run)
        assert [rows[path]["calls"] for path in ["", "blocks.0", *LEAVES]] == [2] * 6
        for path, key, delay in zip(
            LEAVES, ["forward_ns", "backward_ns"] * 2, DELAYS[1:], strict=True
        ):
            assert rows[path][key] >= 0.999 * delay.ns
            assert rows[path]["total_ns"] == timer.holding(delay)
            assert rows[path]["fused_ns"] == 0
        assert any(path.endswith(WRAPPERS) and row["total_ns"] > 0 for path, row in rows.items())


def test_a_compiled_training_step_is_one_step_with_one_call(record):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    @torch.compile(backend="aot_eager")
    def step(x):
        model(x).sum().backward()
        optimizer.step()

    with record() as run:
        for _ in range(3):
            step(torch.ones(2, 4))
    assert [row["kind"] for row in run.report("steps").rows[:3]] == ["train"] * 3
    assert (run.report().steps, modules(run)["0"]["calls"]) == (3, 3)
    assert all(row["forward_ns"] > 0 < row["backward_ns"] for row in run.report("steps").rows[:3])


def test_equal_blocks_do_share_their_code():
    torch._dynamo.utils.counters.clear()
    step_of(compile_blocks("eager"))()
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


def test_slow_guards_are_in_the_row_of_guards_and_wrappers(record, level):
    delay = Delay(0.02)
    model = torch.compile(nn.Sequential(Waits()), backend="eager")
    model(torch.ones(1))
    (entry,) = torch._dynamo.eval_frame._debug_get_cache_entry_list(
        torch._dynamo.external_utils.wrap_inline(int).__code__
    )
    stack = [None] if torch.__version__ >= "2.11" else []
    entry.guard_manager.root.add_lambda_guard(lambda _: delay() or True, [], *stack)
    with record(level=level) as run:
        model(torch.ones(1))
    assert modules(run)[WRAPPERS]["forward_ns"] >= 0.999 * delay.ns > 0


def test_what_autograd_does_after_a_compiled_backward_is_in_the_same_row(record, level):
    delay = Delay(0.02)
    model = torch.compile(mlp(), backend="aot_eager")
    model(torch.ones(4)).sum().backward()
    with record(level=level) as run:
        result = model(torch.ones(4))
        result.grad_fn.register_hook(delay)
        result.sum().backward()
    assert modules(run)[WRAPPERS]["backward_ns"] >= 0.999 * delay.ns > 0


def test_a_fused_kernel_is_split_by_its_operators_and_says_so(record):
    model = torch.compile(nn.Sequential(Sines(1), Sines(8), Sines(1)))
    with record(level="shapes") as run:
        for _ in range(5):
            model(torch.ones(100_000))
    rows = modules(run)
    assert rows["1"]["total_ns"] == pytest.approx(8 * rows["0"]["total_ns"], rel=1e-3)
    assert [rows[path]["fused_ns"] for path in "012"] == [rows[path]["total_ns"] for path in "012"]
    assert [rows[path]["calls"] for path in "012"] == [5] * 3
    assert rows[""]["fused_ns"] == 0
    (kernel,) = (row for row in run.report("ops").rows if row["operators"])
    assert (kernel["calls"], kernel["operators"]) == (5, ["aten::sin"])
    assert (kernel["modules"], kernel["sources"]) == (list("012"), [line_of(Sines.forward, ".sin")])
    assert kernel["total_ns"] == sum(rows[path]["total_ns"] for path in "012")
    (part,) = run.report("ops", module="0").rows
    assert (part["name"], part["calls"]) == (kernel["name"], 5)
    assert part["total_ns"] == pytest.approx(rows["0"]["total_ns"], abs=10)

    run.export("trace.json")
    exported = opscope.load("trace.json")
    for view in ("modules", "ops", "calls"):
        assert exported.report(view).rows == run.report(view).rows
    run.export("trace.folded")
    assert f"Sequential;1;{kernel['name']}" in Path("trace.folded").read_text().replace(
        "Torch-Compiled Region: 0/0;", ""
    )


def test_calls_have_the_users_lines_and_not_those_of_generated_code(record):
    step = step_of(compile_model("inductor"))
    with record(level="shapes") as run:
        step()
    rows = [row for row in run.report("calls").rows if row["name"] == "planted::wait"]
    assert {row["module"] for row in rows} == set(LEAVES)
    assert {row["source"] for row in rows} == {line_of(Waits.forward, "wait(")}


def test_a_product_that_takes_in_a_sum_and_its_gradients_hooks_stay_with_its_module(record, level):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (nn.Linear(4, 4, bias=False) for _ in range(2))

        def forward(self, x):
            return x + self.second(self.first(x))

    model, delay = Residual(), Delay(0.02)
    model.first.weight.register_post_accumulate_grad_hook(delay)
    compiled = torch.compile(model)
    compiled(torch.ones(4, 4))
    with record(level=level) as run:
        compiled(torch.ones(4, 4)).backward(torch.ones(4, 4))
    assert modules(run)["first"]["backward_ns"] >= 0.999 * delay.ns > 0
    if level == "ops":
        assert calls(run, module="second")["aten::addmm"] == 1


def test_a_graph_break_has_its_line_its_module_and_its_cost(record, timed, level):
    delay = Delay(0.01)
    model = nn.Sequential(Waits(), Block(1, 2, torch.compiler.disable(lambda: delay())))
    step = step_of(torch.compile(model, backend="aot_eager"))
    step()
    with record(level=level) as run:
        step()
        with timed(delay, *DELAYS[1:]) as timer:
            for _ in range(3):
                step()
    run.export("trace.json")
    for recording in (run, opscope.load("trace.json")):
        (row,) = recording.report("compiles").tables["graph_breaks"]
        assert (row["source"], row["module"]) == (line_of(Block.forward, "between()"), "1")
        assert 3 * row["step_ns"] == timer.holding(delay)


def test_diff_pairs_the_compiled_modules_with_the_eager_ones(record):
    model = Net()
    paths = []
    for step in (step_of(model), step_of(torch.compile(model, backend="aot_eager"))):
        step()
        with record(level="modules") as run:
            for _ in range(4):
                step()
        paths.append(run.path)
    rows = {row["name"]: row for row in opscope.diff(*paths).rows}
    assert json.loads(check(OPSCOPE, "diff", *paths, "--format", "json"))["machine_scale"] == 1
    assert all(rows[path]["before_ns"] > 0 < rows[path]["after_ns"] for path in LEAVES)


@pytest.mark.parametrize("name", ["GPT2", "Llama"])
def test_a_real_model_has_the_rows_and_calls_that_it_has_in_eager(record, name):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 32}
    config = getattr(transformers, f"{name}Config")(**sizes, intermediate_size=16)
    model = transformers.AutoModelForCausalLM.from_config(config)
    tokens = torch.randint(32, (1, 8))
    found = []
    for module in (model, torch.compile(model, backend="aot_eager")):
        with record() as run:
            module(tokens, labels=tokens).loss.backward()
        found.append({path: row["calls"] for path, row in modules(run).items() if "<" not in path})
    assert WRAPPERS in modules(run)
    assert found[1] == found[0]


def branch(block, x):
    return torch.cond(x.sum() > 0, block, block, (x,))


def checkpointed(block, x):
    return torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)


@pytest.mark.parametrize(
    ("call", "backend", "has_row"),
    [
        (checkpointed, "aot_eager", True),
        (checkpointed, "eager", False),
        (branch, "inductor", False),
    ],
)
def test_a_module_in_a_subgraph_has_its_time_or_else_no_row(record, call, backend, has_row):
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Waits(2)

        def forward(self, x):
            return call(self.inner, x)

    model = torch.compile(nn.Sequential(Outer()), backend=backend, fullgraph=True)
    model(torch.ones(1))
    with record() as run:
        model(torch.ones(1))
    rows = modules(run)
    assert ("0.inner" in rows) == has_row
    assert rows["0.inner" if has_row else "0"]["self_ns"] >= 0.999e9 * DELAYS[2].seconds


@pytest.mark.any_torch
def test_equal_parts_that_ddp_cuts_a_graph_into_keep_their_own_modules(record, tmp_path):
    class Layers(nn.Sequential):
        def forward(self, x):
            return super().forward(x)

    store = torch.distributed.FileStore(str(tmp_path / "store"))
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        model = Layers(*(nn.Linear(600, 600, bias=False) for _ in range(4)))
        compiled = torch.compile(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1))
        compiled(torch.ones(2, 600)).sum().backward()
        with record() as run:
            compiled(torch.ones(2, 600)).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert calls(run)["CompiledFunctionBackward"] > 1
    assert [calls(run, module=path)["aten::mm"] for path in "0123"] == [2, 3, 3, 3]


def test_the_partitions_that_cuda_graphs_would_capture_have_call_sites(record, monkeypatch):
    from torch._inductor import scheduler, utils

    captured = []
    monkeypatch.setattr(scheduler.Scheduler, "should_partition", lambda *_, **__: None)
    monkeypatch.setattr(
        utils._unstable_customized_partition_wrapper,
        "wrapper",
        lambda partition, _: captured.append(partition.__name__) or partition,
    )
    model = torch.compile(Net(), options={"graph_partition": True})
    model(torch.ones(1))
    with record() as run:
        model(torch.ones(1))
    assert captured == ["partition_0"]
    assert modules(run)["blocks.1.first"]["forward_ns"] >= 0.999e9 * DELAYS[3].seconds


@pytest.mark.any_torch
def test_importing_opscope_before_torch_is_enough_and_leaves_no_finder():
    printed = check(
        sys.executable,
        script("""\
        import sys
        import opscope
        import torch
        assert not any("opscope" in type(it).__module__ for it in sys.meta_path)
        model = torch.compile(torch.nn.Sequential(torch.nn.ReLU()), backend="aot_eager")
        model(torch.ones(1))
        with opscope.profile("trace") as run:
            model(torch.ones(1))
        print(run.report("modules").rows[1]["type"])
    """),
    )
    assert printed == "ReLU\n"


def test_another_backend_is_one_row_with_the_remedy(record):
    model = torch.compile(Net(), backend=lambda graph, _: torch.fx.Interpreter(graph).run)
    with record() as run:
        model(torch.ones(1))
    assert [row["path"] for row in run.report("modules").rows if row["root"]] == [""]
    assert "Compile with inductor, aot_eager or eager" in run.report("modules").warnings[0]


def test_an_exception_keeps_its_line_and_later_calls_their_rows(record):
    model = Net()
    compiled = torch.compile(model, backend="aot_eager")

    def lines_of_failure():
        model.blocks[1].first.delays[0] = 99
        with pytest.raises(IndexError) as raised:
            compiled(torch.ones(1))
        model.blocks[1].first.delays[0] = 0
        return [it.lineno for it in raised.traceback if "eval_with_key" in str(it.path)]

    compiled(torch.ones(1))
    unrecorded = lines_of_failure()
    with record() as run:
        assert lines_of_failure() == unrecorded != []
        compiled(torch.ones(1))
    assert modules(run)["blocks.1.first"]["calls"] == 2
    assert run.report().lost == {}


@pytest.mark.any_torch
def test_compilation_is_untouched_and_a_warm_cache_follows_the_new_names():
    script("""\
        import hashlib, json, os, pathlib, sys, torch
        from torch import nn
        torch.manual_seed(0)
        model = nn.Sequential()
        for name, layer in zip(sys.argv[1:], [nn.Linear(8, 8), nn.Tanh()]):
            model.add_module(name, layer)
        output = torch.compile(model)(torch.randn(4, 8))
        output.sum().backward()
        cache = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        patterns = ["fxgraph/*/*", "aotautograd/*"]
        counters = torch._dynamo.utils.counters
        print(json.dumps({
            "results": [output.tolist(), model[0].weight.grad.tolist()],
            "keys": sorted(it.name for pattern in patterns for it in cache.glob(pattern)),
            "code": sorted(it.read_text().replace(str(cache), "") for it in cache.glob("??/*.py")),
            "frames": counters["frames"],
            "hits": counters["inductor"]["fxgraph_cache_hit"],
        }))
    """)

    def run(cache, *names, trace=None, **variables):
        program = [OPSCOPE, "run", "-o", trace] if trace else [sys.executable]
        variables["TORCHINDUCTOR_CACHE_DIR"] = str(Path(cache).absolute())
        return json.loads(check(*program, "train.py", *names, env=variables))

    bare = run("bare", "a", "b")
    assert len(bare["keys"]) == 3
    assert run("own", "a", "b", trace="cold") == bare
    assert run("own", "c", "d", trace="warm")["hits"] == 2
    assert run("own", "e", "f", trace="inner", TORCHINDUCTOR_AUTOGRAD_CACHE="0")["hits"] == 2
    for trace, names in [("cold", "ab"), ("warm", "cd"), ("inner", "ef")]:
        rows = modules(opscope.load(trace))
        assert all(rows[name]["forward_ns"] > 0 < rows[name]["backward_ns"] for name in names)

    assert run("bare", "a", "b", trace="foreign")["hits"] == 2
    assert "a" not in modules(opscope.load("foreign"))
    assert "TORCHINDUCTOR_CACHE_DIR" in opscope.load("foreign").report().warnings[0]
