"""A traced call gives eager's result, or runs eagerly and says why."""

import contextlib
import copy
import ctypes
import random
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import opscope
import pytest
import torch
from opscope.tracing import GraphError, ReplayMismatch
from torch import nn
from tracing_support import assert_same, compare, line_of, mlp, operators, randoms


def signs(*numbers, **options):
    return [
        (torch.rand(4) * number).requires_grad_(options.get("grad", False)) for number in numbers
    ]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("grad", [False, True])
def test_a_branch_seen_both_ways_becomes_a_conditional(optimize, grad):
    def function(x):
        y = x * torch.tensor([1.0, 2, 3, 4])
        if x.sum() > 0:
            return y.sin() + 1
        if x.min() < -5:
            return y.exp(), y * y
        return [y.tanh() * 2]

    traced = compare(function, signs(*[1, -1, -99] * 4, grad=grad), optimize=optimize)
    assert traced.replays == 9
    assert [f.source for f in traced.fallbacks] == [
        line_of(function, "x.sum"),
        line_of(function, "x.min"),
    ]
    ops = operators(traced.graph_for(*signs(1, grad=grad)))
    assert (ops.count("prim::If"), ops.count("prim::Guard")) == (2, 0)
    assert ops.count("prim::FusionGroup") == (2 if optimize else 0)


def test_a_loop_on_a_tensors_value_stops_growing():
    def halve(x):
        while x.abs().max() > 1:
            x = x / 2
        return x

    traced = compare(halve, [torch.tensor([2.0**n]) for n in range(20)] * 2)
    assert traced.replays == 16


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x, read):
        self.seen += 1
        x[0].mul_(2)
        y = nn.functional.dropout(self.norm(x.clone()), 0.5) + torch.rand(4)
        return read(x, y) * self.seen


@pytest.mark.parametrize(
    ("read", "reason"),
    [
        (lambda x, y: y * x.sum().item(), ".item()"),
        (lambda x, y: y[x > 0], "mask"),
        (lambda x, y: y.sum() + x.gt(0).nonzero(), "size"),
        (lambda x, y: y[: x.gt(0).sum()], ".item()"),
        (lambda x, y: y if x.sum() > 0 else -y, "branch"),
    ],
)
def test_a_guard_that_fails_midway_first_restores_mutations_and_random_state(read, reason):
    batches = randoms(3, 4, count=5)
    with torch.no_grad():
        traced = compare(Stateful(), [(x, read) for x in [*batches, -batches[0], batches[0]]])
    (fallback,) = traced.fallbacks
    assert reason in fallback.reason and fallback.source == line_of(read, "lambda")
    assert traced.replays >= 1 and traced.replays + fallback.calls == 6


def assign_data(x):
    y = x.clone()
    y.data = x * 2
    return y + 1


def fill_by_address(make):
    """As a C++ extension does."""

    def function(x):
        y = make(x)
        ctypes.memmove(*(torch._C.TensorBase.data_ptr(t) for t in (y, x)), x.nbytes)
        return y + 1

    return function


def on_another_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.sin, x).result() + 1


def catching(x):
    with contextlib.suppress(torch.linalg.LinAlgError):
        return torch.linalg.cholesky(torch.diag(x))
    return x * 0


def reseeding(x):
    torch.manual_seed(0)
    return x + torch.rand(4)


def packed(x):
    lengths = x[:2].gt(0).long() + 1
    return nn.utils.rnn.pack_padded_sequence(x.view(2, 2, 1), lengths, enforce_sorted=False).data


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * x.tolist()[0], ".tolist()"),
        (lambda x: x * float(x.numpy().sum()), ".numpy()"),
        (lambda x: x * ctypes.c_float.from_address(x.data_ptr()).value, ".data_ptr()"),
        (lambda x: torch.from_dlpack(x * 2) + 1, "__dlpack__"),
        (lambda x: torch.tensor([x.sum(), x.max()]), "torch.stack"),
        (lambda x: torch.tensor_split(x, x[:1].gt(0).long() + 1)[0] + 1, "tensor_split"),
        (lambda x: copy.deepcopy(x) + 1, "outside the dispatcher"),
        (lambda x: x.to_sparse().to_dense(), "sparse"),
        (lambda x: x.unsqueeze_(0) + 1, "sizes"),
        (lambda x: torch.rand(4, generator=torch.Generator().manual_seed(1)) + x, "Generator"),
        (assign_data, ".data"),
        (fill_by_address(torch.empty_like), "no operator wrote"),
        (fill_by_address(torch.zeros_like), "no operator wrote"),
        (on_another_thread, "another thread"),
        (reseeding, "random state"),
        (packed, "_pack_padded_sequence"),
    ],
)
def test_what_escapes_the_dispatcher_runs_eagerly_with_its_reason_and_line(function, reason):
    traced = compare(function, signs(-1, 1, -2, 2))
    assert traced.replays == 0
    assert reason in traced.fallbacks[0].reason
    assert traced.fallbacks[0].source.rpartition(":")[2].isdigit()
    assert sum(fallback.calls for fallback in traced.fallbacks) == 4
    assert "tolist" not in vars(torch.Tensor) and "__getattribute__" not in vars(nn.Module)
    with pytest.raises(GraphError, match="has no graph"):
        traced.graph_for(*signs(-1))


def test_an_error_in_a_replay_reaches_the_functions_own_handler():
    assert compare(catching, signs(1, -1, 1)).replays == 1
    assert "raised an error" in compare(catching, signs(-1, 1, 1, -1)).fallbacks[0]


def test_pythons_random_numbers_are_not_baked_in():
    traced = opscope.trace(lambda x: x * random.random())
    assert len({traced(torch.ones(1)).item() for _ in range(5)}) == 5


@pytest.mark.parametrize("optimize", [False, True])
def test_inputs_that_alias_one_another(optimize):
    def function(a, b):
        before = b * 2 + 1
        a.add_(1)
        return before, b * 2 + 1, a

    pairs = [
        lambda x: (x[:3], x[3:].clone()),
        lambda x: (x[:3],) * 2,
        lambda x: (x[:3], x[1:4]),
        lambda x: (x[:3], x[3:]),
    ]
    traced = opscope.trace(function, optimize=optimize)
    for make in pairs * 6:
        ours = torch.randn(6)
        theirs = ours.clone()
        args = make(ours)
        result = traced(*args)
        assert_same((result, ours), (function(*make(theirs)), theirs))
        assert result[2] is args[0]
    assert traced.replays == 21


def test_results_are_fresh_and_views_stay_views():
    def function(x):
        return torch.zeros(2), torch.tensor([1.0]), x + 1, x + 1, x[1:]

    traced = opscope.trace(function)
    for _ in range(6):
        x = torch.zeros(2)
        for result in traced(x):
            result += 1
        assert (x.tolist(), x._version) == ([0, 1], 1)
        assert_same(traced(x), function(x))
        first, second = traced(x)[2:4]
        assert first.data_ptr() != second.data_ptr()


def test_an_argument_that_is_also_state_is_told_apart():
    layer, bias = nn.Linear(2, 2).requires_grad_(False), torch.ones(2, 2)

    def function(x):
        return layer(x) + bias

    for first in (layer.weight, bias):
        traced = opscope.trace(function)
        for x in (first, *randoms(2, 2)):
            assert_same(traced(x), function(x))
        assert traced.replays == 2


def test_an_offset_counts_only_where_an_operator_depends_on_it():
    data = torch.arange(12.0)
    for function, replays in [(lambda x: x + 1, 2), (lambda x: x.as_strided([2], [1], 1) + 1, 0)]:
        traced = opscope.trace(function)
        for part in data.split(4):
            assert_same(traced(part), function(part))
        assert traced.replays == replays


def test_a_buffer_that_forward_reassigns_runs_eagerly():
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(4))

        def forward(self, x):
            if self.training:
                self.mean = 0.9 * self.mean + 0.1 * x
            return x - self.mean

    traced = compare(Average(), randoms(4, count=6))
    assert traced.replays == 0 and "Average.mean" in traced.fallbacks[0]
    traced.eval()
    assert_same([traced(torch.zeros(4)) for _ in range(2)], [-traced.mean] * 2)
    assert traced.replays == 1


def test_a_cache_that_the_first_call_fills_does_not_stop_replays():
    class Lazy(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(4.0)
            return nn.MSELoss()(x, self.table)

    assert compare(Lazy(), randoms(4, count=4)).replays == 2
    traced = opscope.trace(nn.LazyLinear(3))
    assert_same(*[traced(torch.ones(2)) for _ in range(4)][::3])
    assert traced.replays == 2


class Tunable(nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.scale = mlp(), 1.0
        self.settings = types.SimpleNamespace(shifts=[0.0])

    def forward(self, x):
        return self.net(x) * self.scale + self.settings.shifts[0]


CHANGES = {
    "updated": lambda m: m.net[0].weight.data.mul_(2),
    "data": lambda m: setattr(m.net[0].weight, "data", torch.ones(16, 128)),
    "strides": lambda m: setattr(m.net[0].weight, "data", torch.randn(128, 16).t()),
    "replaced": lambda m: setattr(m.net[0], "weight", nn.Parameter(torch.ones(16, 128))),
    "assigned": lambda m: m.load_state_dict(Tunable().state_dict(), assign=True),
    "removed": lambda m: setattr(m.net[3], "bias", None),
    "frozen": lambda m: m.requires_grad_(False),
    "submodule": lambda m: m.net.__setitem__(1, nn.Tanh()),
    "appended": lambda m: m.net.append(nn.Tanh()),
    "train": lambda m: m.net[2].train(),
    "attribute": lambda m: setattr(m, "scale", 2.0),
    "setting": lambda m: m.settings.shifts.__setitem__(0, 5.0),
    "forward": lambda m: setattr(m.net[1], "forward", torch.sin),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("through_function", [False, True])
def test_changes_to_a_module_between_calls_are_followed(change, through_function):
    model, x = Tunable().eval(), torch.randn(2, 128)
    old_parameters = list(model.parameters())  # As an optimizer would keep them.
    traced = opscope.trace((lambda x: model(x)) if through_function else model, optimize=False)
    traced(x), traced(x)
    CHANGES[change](model)
    for seed in range(2):
        torch.manual_seed(seed)
        actual = traced(x)
        torch.manual_seed(seed)
        assert_same(actual, model(x))
        assert actual.requires_grad == old_parameters[0].requires_grad
    assert traced.replays == (3 if change in ("updated", "data") else 2)


def test_train_and_eval_keep_a_trace_each():
    traced = opscope.trace(mlp())
    for training in [True, False] * 3:
        traced.train(training)(torch.ones(128))
    assert (traced.replays, traced.cached_traces) == (4, 2)


def test_a_variable_that_is_bound_to_another_tensor_is_followed():
    weights, first = {"w": torch.ones(2)}, torch.ones(2)
    shift = first
    traced = opscope.trace(lambda x: x * weights["w"] + shift)
    assert [traced(torch.ones(2))[0] for _ in range(2)] == [2, 2]
    shift = first * 2
    assert traced(torch.ones(2))[0] == 3
    weights["w"] = first * 5
    assert traced(torch.ones(2))[0] == 7
    weights["unused"] = first * 6
    traced.clear_traces()
    for _ in range(3):
        weights["unused"] = traced(torch.ones(2))
    assert traced.replays == 3


def test_state_that_changes_before_every_call_stops_being_traced():
    model = Tunable().eval()
    traced, x = opscope.trace(model), torch.ones(128)
    for step in range(20):
        model.scale = float(step)
        assert_same(traced(x), model(x))
    assert "before every call" in traced.fallbacks[0]
    for _ in range(40):
        traced(x)
    assert traced.replays > 20


def test_a_hook_is_called_for_as_long_as_it_is_there():
    model, seen = mlp(), []
    traced, x = opscope.trace(model), torch.ones(128)
    traced(x)
    with model[1].register_forward_hook(lambda *_: seen.append(1)):
        traced(x), traced(x)
    traced(x)
    assert (len(seen), traced.replays) == (2, 1)
    assert "hook" in traced.fallbacks[0]


def test_transforms_and_modes_see_the_function_itself():
    def function(x):
        return (x.sin() * 2).sum()

    traced, x = opscope.trace(function), torch.randn(3, 2)
    traced(x[0]), traced(x)
    assert_same(torch.vmap(traced)(x), torch.vmap(function)(x))
    assert_same(torch.func.grad(traced)(x), torch.func.grad(function)(x))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, torch.ones_like(x))
        assert_same(*(torch.autograd.forward_ad.unpack_dual(f(dual)) for f in (traced, function)))
    assert traced.replays == 0


def test_torch_compile_works_inside_and_outside():
    model, x = mlp().eval(), torch.randn(128)
    inside = opscope.trace(torch.compile(model, backend="eager", fullgraph=True))
    outside = torch.compile(opscope.trace(model), backend="eager", fullgraph=True)
    assert_same([inside(x), inside(x), outside(x)], [model(x)] * 3)
    assert "torch.compile" in inside.fallbacks[0]


def test_check_finds_what_tracing_cannot_see():
    scale = 1.0

    def function(x):
        return x.add_(1) * scale + torch.rand(4)

    traced = compare(function, randoms(4), check=True)
    assert traced.replays == 2
    scale = 2.0
    with pytest.raises(ReplayMismatch, match="output 0 differs in 4 of 4 elements"):
        traced(torch.ones(4))
    traced.clear_traces()
    traced(torch.ones(4)), traced(torch.ones(4))
    assert traced.replays == 3


def test_calls_from_several_threads():
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Sigmoid(), nn.Linear(8, 1))

    def function(x):
        return model(x).sum() if x.sum() > 0 else model(-x).mean()

    traced, start = opscope.trace(function), threading.Barrier(4)
    inputs = [torch.randn(2 + i % 3, 8, requires_grad=True) for i in range(60)]

    def work(_):
        start.wait()
        for x in inputs:
            actual, expected = traced(x), function(x)
            assert_same(actual, expected, exact=False)
            assert_same(*(torch.autograd.grad(y, x) for y in (actual, expected)), exact=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert traced.replays >= 200
    assert "__getattribute__" not in vars(nn.Module)


@torch.library.custom_op("opscope_test::scaled_sine", mutates_args=())
def scaled_sine(x: torch.Tensor, scale: float, names: str) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy().copy()).sin() * scale * len(names)


def _keep_input(ctx, inputs, output):
    ctx.save_for_backward(inputs[0])


scaled_sine.register_autograd(
    lambda ctx, grad: (grad * ctx.saved_tensors[0].cos() * 6, None, None), setup_context=_keep_input
)


@torch.library.custom_op("opscope_test::count_positives", mutates_args=("count",))
def count_positives(x: torch.Tensor, count: torch.Tensor) -> list[torch.Tensor]:
    count += 1
    return [part.clone() for part in x[x > 0]]


@pytest.mark.parametrize("optimize", [False, True])
def test_custom_operators_need_no_extra_code(optimize):
    traced = compare(
        lambda x: scaled_sine(x, 2.0, "abc") + 1, signs(1, 2, 3, grad=True), optimize=optimize
    )
    assert traced.replays == 2
    node = traced.graph_for(*signs(1, grad=True)).nodes[0]
    assert (node.op, node.inputs["scale"]) == ("opscope_test::scaled_sine", 2.0)
    calls = [(torch.tensor([1.0, second]), torch.zeros(())) for second in (2, 3, -1, 4)]
    assert (
        compare(lambda x, n: torch.stack(count_positives(x, n)), calls, optimize=optimize).replays
        == 2
    )


def test_a_custom_operator_that_is_defined_anew_is_looked_up_anew():
    traced = opscope.trace(lambda x: torch.ops.opscope_scoped.shift(x))
    for amount in (1, 2, 3):
        with torch.library._scoped_library("opscope_scoped", "FRAGMENT") as library:
            library.define("shift(Tensor x) -> Tensor")
            library.impl("shift", lambda x, k=amount: x + k, "CompositeImplicitAutograd")
            assert traced(torch.zeros(1)) == amount
    assert traced.replays == 2
