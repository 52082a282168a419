"""The passes and the fused kernel against eager, on chosen and on random programs."""

import os
import random

import opscope
import pytest
import torch
from torch.nn import functional
from tracing_support import assert_same, compare, operators

FUSIBLE = [
    *(
        getattr(torch, name)
        for name in [
            "neg",
            "abs",
            "relu",
            "sigmoid",
            "tanh",
            "exp",
            "log",
            "erf",
            "sin",
            "cos",
            "sqrt",
            "rsqrt",
            "reciprocal",
        ]
    ),
    functional.silu,
    functional.relu6,
    *(lambda a, k=k: a**k for k in (2, 3, 0.5, -0.5, -1)),
    lambda a: a.clamp(min=0.25),
    lambda a: a.clamp(max=0.25),
    lambda a: 2 - a,
    lambda a: a / 3,
    lambda a: torch.sub(a, a.flip(0), alpha=3),
    lambda a: torch.maximum(a, a.flip(0)),
    lambda a: torch.minimum(a, a.flip(0)),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_fused_operator_matches_eager_on_awkward_numbers(dtype):
    awkward = [0.0, -0.0, 1e-40, 1e30, -1e30, 100, -100, float("inf"), -float("inf"), float("nan")]
    x = torch.cat([torch.tensor(awkward, dtype=dtype), torch.randn(1021, dtype=dtype)])
    for operator in FUSIBLE:
        traced = compare(lambda a, f=operator: f(a * 1) * 1, [x, x], optimize=True, profile_runs=0)
        body = traced.graph_for(x).body
        assert len(body.nodes[-1].blocks[0].nodes) >= 2 and traced.replays == 1
        finite = x[10:].abs().add(0.5).requires_grad_()
        compare(lambda a, f=operator: f(a * 1), [finite] * 2, optimize=True, profile_runs=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("dims", [-1, (0, 2), None])
def test_a_mean_whose_division_is_fused_gives_eagers_bits(dims, dtype):
    def function(x):
        return x.mean(dims, keepdim=True) + 0.5

    traced = opscope.trace(function, profile_runs=1)
    for x in torch.randn(4, 19, 3, 37, dtype=dtype):
        assert_same(traced(x), function(x))
    assert operators(traced.graph_for(x))[:2] == ["aten::sum.dim_IntList", "prim::FusionGroup"]


def test_strides_of_dimensions_of_size_one_split_no_group_and_stay_eagers():
    def function(x, y):
        first = x.transpose(1, 2) * 2
        return first, y * 3 + first

    traced = opscope.trace(function, profile_runs=1)
    for _ in range(4):
        inputs = torch.randn(3, 1, 4, 16), torch.randn(3, 4, 1, 16)
        results, expected = traced(*inputs), function(*inputs)
        assert_same(results, expected)
        assert [it.stride() for it in results] == [it.stride() for it in expected]
    assert expected[0].stride() != expected[1].stride()
    assert operators(traced.graph_for(*inputs))[:2] == ["aten::transpose.int", "prim::FusionGroup"]


@pytest.mark.parametrize("seed", range(10))
def test_repeated_views_have_eagers_layout_at_any_offset(seed):
    chance = random.Random(seed)
    views = chance.choices(
        [
            lambda x: x.transpose(0, -1),
            lambda x: x.unsqueeze(1),
            lambda x: x.squeeze()[None],
            lambda x: x[..., 1::2],
            lambda x: x.expand(2, *x.shape),
            lambda x: x[None].select(0, 0),
            lambda x: x.movedim(0, -1),
        ],
        k=5,
    )

    def function(x):
        x = x[-1].view(4, -1).t()
        for view in views:
            x = view(x)
        return x

    traced, memory = opscope.trace(function), torch.randn(200)
    for offset in range(8):
        x = memory[offset : offset + 96].view(3, 4, 8)
        result, expected = traced(x), function(x)
        assert_same(result, expected)
        assert result.stride() == expected.stride()
        assert result.storage_offset() == expected.storage_offset()
    assert traced.replays == 7


def test_the_quick_tanh_is_for_a_last_node_alone_and_is_within_two_last_places():
    magnitudes = torch.cat([torch.logspace(-45, 38, 50_000), torch.linspace(0, 12, 200_000)])
    x = torch.cat([magnitudes, -magnitudes, torch.tensor([float("inf"), float("nan")])])
    last = opscope.trace(lambda x: (x * 1).tanh(), profile_runs=0)
    inner = opscope.trace(lambda x: (x * 1).tanh().flip(0), profile_runs=0)
    last(x), inner(x)
    places = last(x).view(torch.int32) - x.tanh().view(torch.int32)
    assert places[:-1].abs().max() <= 2 and last(x)[-1].isnan()
    assert_same(inner(x), x.tanh().flip(0), exact=torch.backends.mkl.is_available())


@pytest.mark.parametrize("threads", [1, 3])
def test_fusion_broadcasts_and_keeps_eagers_layout(threads):
    def function(x, channel, row, single):
        scaled = x * channel + row
        return scaled, (scaled - single).relu()

    x = torch.randn(5, 7, 33, 67)
    traced = opscope.trace(function, profile_runs=0)
    torch.set_num_threads(threads)
    for image in (
        x,
        x.contiguous(memory_format=torch.channels_last),
        x.repeat(1, 1, 1, 2)[..., ::2],
    ):
        args = image, torch.randn(7, 1, 1), torch.randn(67), torch.tensor(0.5)
        assert operators(traced.graph_for(*args))[0] == "prim::FusionGroup"
        torch.testing.assert_close(traced(*args), function(*args), check_stride=True)
    assert traced.replays == 3


def test_a_fusion_group_runs_unfused_when_its_guard_fails():
    x = torch.randn(4, requires_grad=True)
    traced = opscope.trace(lambda x: x.tanh() * 2, profile_runs=0)
    traced(x)
    (batched,) = torch.autograd.grad(traced(x), x, torch.eye(4), is_grads_batched=True)
    assert_same(batched, torch.diag(2 - 2 * x.tanh() ** 2), exact=False)


def test_random_draws_are_neither_merged_nor_dropped_nor_folded():
    def function(x):
        torch.rand(3)
        return x + torch.rand(3) - torch.rand(3)

    traced = compare(function, [torch.zeros(3)] * 6, optimize=True)
    assert operators(traced.graph_for(torch.zeros(3))).count("aten::rand") == 3


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b * 0.5,
    lambda a, b: a - b[0],
    lambda a, b: a / (b.abs() + 1),
    lambda a, b: a.tanh(),
    lambda a, b: a.sigmoid() * 2,
    lambda a, b: torch.maximum(a, b).relu(),
    lambda a, b: (a @ b).sin(),
    lambda a, b: a.softmax(0) + b.mean(),
    lambda a, b: a.t(),
    lambda a, b: a.reshape(-1).view(4, 4),
    lambda a, b: a.contiguous(),
    lambda a, b: a.detach(),
    lambda a, b: torch.cat([a[:1], b[1:]]),
    lambda a, b: torch.ones(4, 4) * 2,
    lambda a, b: torch.arange(16.0).view(4, 4).cos(),
    lambda a, b: torch.rand(4, 4),
    lambda a, b: functional.dropout(a),
    lambda a, b: a.add_(1),
    lambda a, b: a.mul_(b.sigmoid()),
    lambda a, b: (a[1].zero_(), a)[1],
    lambda a, b: a.copy_(b.cos()),
    lambda a, b: a.uniform_(),
    lambda a, b: a.neg() if b[0, 0] > 0 else a.clamp(-1, 1),
]


def random_program(seed):
    choose = random.Random(seed)
    steps = []
    for count in range(2, choose.randint(5, 20)):
        new = (
            choose.choice(STEPS),
            choose.randrange(max(0, count - 3), count),
            choose.randrange(count),
        )
        steps.append(choose.choice(steps) if steps and choose.random() < 0.2 else new)
    results = [-1, *choose.sample(range(len(steps) + 2), 2)]

    def program(x, y):
        values = [x * 1 if x.requires_grad else x, y]
        for step, a, b in steps:
            values.append(step(values[a], values[b]))
        return [values[i] for i in results]

    return program


PASSES = ["dead-code", "common-subexpressions", "constant-folding", "insert-profile", "fusion"]


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("last_pass", [None, *PASSES])
def test_random_programs_match_eager_before_and_after_each_pass(last_pass, grad, monkeypatch):
    skipped = PASSES[PASSES.index(last_pass) + 1 :] if last_pass else PASSES
    monkeypatch.setenv("OPSCOPE_SKIP_PASSES", ",".join(skipped))
    seeds = range(int(os.environ.get("OPSCOPE_FUZZ_ROUNDS", 30)))
    replays = fused = 0
    for seed in seeds:
        program = random_program(seed)
        torch.manual_seed(seed)
        calls = [(torch.randn(4, 4, requires_grad=grad), torch.randn(4, 4)) for _ in range(5)]
        try:
            compare(program, calls, enabled=False)
        except RuntimeError:  # Autograd does not allow one of its writes.
            continue
        print("seed", seed)
        traced = compare(program, calls, optimize=True, profile_runs=1)
        replays += traced.replays
        if traced.replays == 4:
            x, y = calls[0]
            fused += "prim::FusionGroup" in operators(traced.graph_for(x, y.clone()))
    assert replays > len(seeds) * (0.5 if grad else 3)
    assert (fused > 0) == (last_pass == "fusion")
