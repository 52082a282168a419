"""opscope.trace: what it wraps, its signatures, and its graphs."""

import collections
import copy
import dataclasses
import gc
import pickle
import re
import shutil
import sys
import weakref

import opscope
import pytest
import torch
from opscope.tracing import GraphError
from support import calls, execute, modules
from torch import nn
from tracing_support import (
    assert_same,
    bert,
    compare,
    gpt2,
    line_of,
    mlp,
    operators,
    randoms,
    resnet18,
)

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    values: torch.Tensor
    scale: float


@opscope.trace
def decorated(x):
    """Doubles."""
    return x * 2


def tokens(count=6):
    return [torch.randint(256, (2, 8)) for _ in range(count)]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("make", [gpt2, bert, resnet18])
def test_real_models_replay_forward_and_backward_as_eager_does(make, training, optimize):
    batches = randoms(2, 3, 64, 64, count=4) if make is resnet18 else tokens(4)
    traced = compare(make().train(training), batches, optimize=optimize, profile_runs=1)
    assert (traced.replays, traced.fallbacks) == (3, [])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.LSTM(4, 5, 2), (3, 2, 4)),
        (lambda: nn.GRU(4, 5), (2, 2, 4)),
        (lambda: nn.Sequential(nn.Conv1d(3, 3, 2), nn.MaxPool1d(2)), (2, 3, 5)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (2, 3, 8)),
        (lambda: nn.InstanceNorm1d(3, track_running_stats=True, affine=True), (2, 3, 5)),
        (lambda: nn.Sequential(nn.Conv1d(3, 4, 2), nn.GroupNorm(2, 4), nn.RReLU()), (2, 3, 5)),
        (lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)), (2, 4)),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), (2, 4)),
    ],
)
def test_torchs_own_layers_replay(make, shape):
    traced = compare(make(), randoms(*shape))
    assert (traced.replays, traced.fallbacks) == (2, [])
    with torch.no_grad():
        assert compare(make().eval(), randoms(*shape)).replays == 2


def test_a_training_loop_follows_eager_bit_for_bit():
    def train(model):
        torch.manual_seed(1)
        optimizer = torch.optim.AdamW(model.parameters())
        for batch in tokens():
            output = model(input_ids=batch, labels=batch)
            output.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return output, model.state_dict()

    model = gpt2()
    traced = opscope.trace(copy.deepcopy(model), optimize=False)
    actual, expected = train(traced), train(model)
    assert_same(actual, expected)
    assert type(actual[0]) is type(expected[0])
    assert (traced.replays, actual[0].past_key_values) == (5, None)


def test_nested_arguments_and_results_keep_their_structure():
    def function(pair, batch, *, options):
        total = pair.first + pair.second[0] * batch.scale
        return {
            "all": [total, total],
            3: Pair(batch.values.max(0), None),
            "b": Batch(-total, 2.0),
        }, options

    traced = opscope.trace(function)
    for x in randoms(3):
        args = Pair(x, [x + 1]), Batch(x * 2, 0.5)
        result, options = traced(*args, options={"dtype": torch.int8, "name": "ü"})
        expected = function(*args, options=None)[0]
        assert_same(result["all"], expected["all"])
        assert result["all"][0] is result["all"][1]
        assert_same(result[3].first.values, expected[3].first.values)
        assert_same(result["b"].values, expected["b"].values)
        assert options == {"dtype": torch.int8, "name": "ü"}
    assert traced.replays == 2
    names = [value.name for value in traced.graph_for(*args, options=options).inputs]
    assert names == ["pair.first", "pair.second.0", "batch.values"]


def test_it_decorates_functions_and_methods():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 2)

        @opscope.trace(optimize=False)
        def forward(self, x):
            return self.layer(x)

    x = torch.randn(2)
    for net in [Net(), Net()] * 2:
        assert_same(net(x), net.layer(x))
    assert net.forward.replays == 2
    assert "layer.weight" in str(net.forward.graph_for(x))
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Doubles.")
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_a_traced_module_stands_in_for_the_original():
    model = mlp()
    traced = opscope.trace(model)
    assert traced.eval() is traced and not model[2].training
    outer = nn.Sequential(traced)
    assert list(outer.state_dict()) == list(nn.Sequential(model).state_dict())
    x = torch.randn(128, dtype=torch.float64)
    outer.double()
    for twin in (outer, copy.deepcopy(outer), pickle.loads(pickle.dumps(outer))):
        assert_same([twin(x), twin(x)], [model(x)] * 2)
        assert twin[0].replays == 1
    assert compare(outer, randoms(128, dtype=torch.float64)).replays == 2  # A trace in a trace.


def test_disabled_calls_straight_through():
    seen = []
    traced = opscope.trace(seen.append, enabled=False)
    traced(1), traced(1)
    assert (seen, traced.replays, traced.fallbacks) == ([1, 1], 0, [])


@pytest.mark.parametrize(
    ("args", "options", "error"),
    [
        ((3,), {}, TypeError),
        ((nn.Linear,), {}, TypeError),
        ((abs, torch.ones(2)), {}, TypeError),
        ((abs,), {"nderivs": -1}, ValueError),
        ((abs,), {"cache_size": 0}, ValueError),
        ((abs,), {"profile_runs": 1.5}, TypeError),
    ],
)
def test_wrong_usage_is_refused_at_once(args, options, error):
    with pytest.raises(error):
        opscope.trace(*args, **options)


def test_each_signature_has_its_own_trace():
    def function(x, k=1):
        return (x @ x.t()).reshape(-1) * k * (2 if torch.is_grad_enabled() else 3) + x.reshape(-1)[
            0
        ]

    x = torch.randn(3, 3)
    traced = opscope.trace(function)
    variants = [
        (x,),
        (x.t(),),
        (x[:2],),
        (x.double(),),
        (x.long(), 1),
        (x.long(), 1.0),
        (x, 0.0),
        (x, -0.0),
    ]
    modes = [torch.enable_grad, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
    for _ in range(2):
        for mode in modes:
            for args in variants:
                with mode():
                    assert_same(traced(*args), function(*args))
    assert traced.replays == traced.cached_traces == len(modes) * len(variants)


def test_the_cache_is_bounded_and_stops_tracing_what_never_repeats():
    traced = opscope.trace(lambda x: x + 1, cache_size=4)
    for size in range(80):
        traced(torch.ones(size))
        traced(torch.ones(99))
    assert (traced.cached_traces, traced.replays) == (4, 79)
    assert "new signature" in traced.fallbacks[0]
    for _ in range(3):
        traced(torch.ones(100))
    assert traced.replays == 80


def test_a_trace_keeps_neither_its_model_nor_its_inputs_alive():
    model, x = mlp(), torch.randn(128)
    model.forward = opscope.trace(model.forward)
    model(x), model(x)
    references = [weakref.ref(thing) for thing in (x, model, model[0].weight)]
    del x, model
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_nodes_have_their_schema_names_module_and_line():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = nn.Sequential(nn.Linear(3, 2))

        def forward(self, x):
            hidden = self.block(x)
            return torch.add(hidden, 1, alpha=2)

    x = torch.randn(4, 3)
    graph = opscope.trace(Net()).graph_for(x)
    _, product, total = graph.nodes
    assert (product.op, product.module) == ("aten::addmm", "block.0")
    assert list(product.inputs) == ["self", "mat1", "mat2", "beta", "alpha"]
    assert product.inputs["self"].name == "block.0.bias"
    assert product.source == line_of(Net.forward, "self.block")
    assert (total.op, total.module, total.inputs["alpha"]) == ("aten::add.Tensor", "", 2)
    assert total.source == line_of(Net.forward, "torch.add")
    assert total.outputs[0].type == "float32[4, 2]{grad}"


def test_a_real_graph_copies_parses_back_lints_and_draws(tmp_path):
    traced, batch = opscope.trace(gpt2(), profile_runs=0), tokens(1)[0]
    graph = traced.graph_for(batch)
    assert "prim::FusionGroup" in operators(graph)
    parsed = opscope.Graph.parse(str(graph))
    parsed.lint()
    assert parsed == graph == graph.copy() == copy.deepcopy(graph)
    lines = str(graph).splitlines()
    lines[70] = lines[70].replace("(", "(!", 1)
    with pytest.raises(GraphError, match=r"^line 71: expected"):
        opscope.Graph.parse("\n".join(lines))
    dot = graph.to_dot()
    assert dot.count("subgraph cluster") == operators(graph).count("prim::FusionGroup")
    if shutil.which("dot"):
        (tmp_path / "graph.dot").write_text(dot)
        assert execute("dot", "-Tcanon", "graph.dot").returncode == 0


def test_parsing_needs_no_torch():
    text = "graph(%x : float32[*]) { return (%x) }"
    code = (
        f"import opscope, sys; opscope.Graph.parse({text!r}).lint(); print('torch' in sys.modules)"
    )
    assert execute(sys.executable, "-c", code).stdout == "False\n"


def test_traces_that_differ_in_sizes_show_merged_types():
    traced = opscope.trace(mlp().eval())
    for size in (2, 5, 5, 5, 5, 5):
        x = torch.randn(size, 128)
        traced(x)
    graph = traced.graph_for(x)
    assert "%input : float32[*, 128]" in str(graph)
    assert graph.nodes[-1].outputs[0].type == "float32[*, 4]{grad}"
    assert graph.varying_dimensions == {"input": [0]}


def test_profile_nodes_come_and_go_and_every_stage_is_dumped(tmp_path):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / "0001-chain-start.txt").write_text("mine")

    def chain(x):
        x.cos()
        return (x.sin() + x.sin()) * torch.arange(3.0).exp()

    traced, x = opscope.trace(chain, dump="dump", profile_runs=2), torch.randn(3)
    fused = []
    for _ in range(4):
        assert_same(traced(x), chain(x), exact=False)
        fused.append("prim::FusionGroup" in operators(traced.graph_for(x)))
    assert fused == [False, False, True, True]
    mine, *files = sorted((tmp_path / "dump").iterdir())
    assert mine.read_text() == "mine"
    stages = [
        (f.stem.split("-", 2)[2], operators(opscope.Graph.parse(f.read_text()))) for f in files
    ]
    assert [(name, len(ops), ops.count("prim::Profile")) for name, ops in stages] == [
        ("start", 7, 0),
        ("dead-code", 6, 0),
        ("common-subexpressions", 5, 0),
        ("constant-folding", 5, 0),
        ("dead-code", 4, 0),
        ("insert-profile", 10, 6),
        ("end", 10, 6),
        ("start", 10, 6),
        ("remove-profile", 4, 0),
        ("fusion", 5, 0),
        ("end", 5, 0),
    ]


def times(capsys):
    return re.findall(r"^(.*) time: \d+\.\d+ ms", capsys.readouterr().out, re.M)


def test_times_are_printed_even_when_the_model_or_a_pass_throws(capsys, tmp_path):
    def pick(x, i):
        return x[i].lgamma()

    traced, x = opscope.trace(pick, time=True, optimize=False), torch.randn(3)
    with pytest.raises(IndexError):
        traced(x, torch.tensor([7]))
    assert times(capsys) == ["pick tracing"]
    for _ in range(2):
        traced(x, torch.tensor([1]))
    assert times(capsys) == [
        "pick tracing",
        "pick compiling",
        "  dead-code",
        "  insert-profile",
        "pick run",
    ]
    with pytest.raises(IndexError):
        traced(x, torch.tensor([7]))
    assert times(capsys) == ["pick run", "pick eager run"]
    with pytest.raises(GraphError, match=re.escape(f"aten::lgamma at {line_of(pick, 'lgamma')}")):
        traced.graph_for(x, torch.tensor([1])).to_onnx("never.onnx")
    assert times(capsys) == ["pick compiling", "  dead-code", "  onnx"]
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        opscope.trace(pick, time=True, dump="file")(x, 0)
    assert times(capsys) == ["pick tracing", "pick compiling"]


def test_a_recording_has_the_compilations_and_replayed_operators_keep_their_module(record):
    traced, x = opscope.trace(mlp().eval()), torch.randn(2, 128)
    with record() as run:
        for _ in range(3):
            traced(x).sum().backward()
    first, backward = sorted(run.report("compiles").rows, key=lambda row: row["function"])
    assert (first["function"], backward["function"]) == ("Sequential", "Sequential.backward")
    assert "tracing" in str(first["phases"]) and "dead-code" in str(first["phases"])
    with record() as run:
        for _ in range(3):
            traced(x).sum().backward()
    rows = modules(run)
    assert [rows[path]["calls"] for path in ("", "0", "1", "3")] == [3] * 4
    assert calls(run, module="0")["aten::addmm"] == calls(run, module="1")["aten::relu"] == 3
    assert calls(run, module="1")["aten::threshold_backward"] == 3
    assert run.report().steps == 3


def test_a_traced_part_of_an_eager_model_keeps_its_name(record):
    model = nn.Sequential(nn.Linear(128, 128), opscope.trace(nn.Sequential(nn.Linear(128, 4))))
    x = torch.randn(2, 128)
    model(x).sum().backward()
    with record() as run:
        for _ in range(3):
            model(x).sum().backward()
    rows = [row for row in run.report("modules").rows if row["root"]]
    assert [(row["path"], row["type"], row["calls"], row["shared"]) for row in rows] == [
        ("", "Sequential", 3, False),
        ("0", "Linear", 3, False),
        ("1", "Sequential", 3, False),
        ("1.0", "Linear", 3, False),
    ]


def test_without_a_compiler_it_runs_eagerly_and_says_why(tmp_path):
    code = (
        "import opscope, torch; f = opscope.trace(torch.neg); "
        "print(f(torch.ones(1)).item(), f.replays, f.fallbacks)"
    )
    settings = ("CXX=no-such-compiler", f"OPSCOPE_CACHE={tmp_path}")
    result = execute("env", *settings, sys.executable, "-c", code)
    assert result.stdout.startswith("-1.0 0 ['the C++ compiler that CXX names")
    assert "runs neg eagerly" in result.stderr
