"""What a program does with a replay's outputs: uses some, writes through them, goes back twice."""

import functools
import itertools
import os
import random

import opscope
import pytest
import torch
from torch import nn
from tracing_support import assert_same


def outcome(program, function):
    try:
        return program(function)
    except RuntimeError as error:
        return str(error)


def compare_uses(function, program, replays=2, **options):
    """`program(function)` must give eager's result when it traces, and when it replays."""
    expected = outcome(program, function)
    traced = opscope.trace(function, **{"optimize": False, **options})
    for _ in range(3):
        found = outcome(program, traced)
        if isinstance(expected, str):
            assert isinstance(found, str), expected
        else:
            assert_same(found, expected)
    assert traced.replays == replays, traced.fallbacks
    return expected


class Unmaterialized(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x)
        return x * 2, x.sqrt() * y

    @staticmethod
    def backward(ctx, first, second):
        if second is None:
            return None if first is None else first * 2, None
        root = ctx.saved_tensors[0].sqrt()
        return second / root + (0 if first is None else first * 2), second * root


class Materialized(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        return x * 2, y * 3

    @staticmethod
    def backward(ctx, first, second):
        return first * 2 + 1, second * 3


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x, y: torch.linalg.eigh(x * y), torch.eye(3)),
        (lambda x, y: torch.linalg.svd(x * y), torch.ones(3, 3).triu(2)),
        (lambda x, y: torch.linalg.slogdet(x * y)[1:] + torch.linalg.qr(x), torch.eye(3)),
        (lambda x, y: torch.var_mean(x * y, 0), torch.ones(1, 3)),
        (lambda x, y: torch.std_mean(x * y, 0), torch.ones(2, 3)),
        (lambda x, y: [part.log() for part in (x * y).unbind()], torch.eye(3)),
        (lambda x, y: Unmaterialized.apply(x, y.exp()), torch.arange(3.0)),
        (Materialized.apply, torch.ones(3)),
    ],
)
@pytest.mark.filterwarnings("ignore:var_mean")
def test_any_choice_of_outputs_gives_eagers_gradients(function, x, optimize):
    def program(call):
        leaves = x.clone().requires_grad_(), torch.ones(3, requires_grad=True)
        outputs = call(*leaves)
        return [
            torch.autograd.grad(
                sum(it.sum() for it in used), leaves, retain_graph=True, allow_unused=True
            )
            for count in range(len(outputs))
            for used in itertools.combinations(outputs, count + 1)
        ]

    assert not isinstance(compare_uses(function, program, optimize=optimize), str)


def test_an_lstm_whose_state_is_returned_and_not_used():
    model = nn.LSTM(4, 4, 2)

    def program(call):
        output, (hidden, cell) = call(torch.ones(3, 1, 4))
        parameters = list(model.parameters())
        return [
            torch.autograd.grad(it.sum(), parameters, retain_graph=True)
            for it in (output, hidden, cell)
        ]

    assert not isinstance(compare_uses(model, program), str)


class Stop(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: None)


class Six(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: tuple(x * k for k in range(6)))
    backward = staticmethod(lambda ctx, *grads: sum(grads))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: [Stop.apply(Materialized.apply(x, x)[0])], "even when it gets none"),
        (Six.apply, "combinations"),
    ],
)
def test_gradients_that_cannot_be_foreseen_are_left_to_eager(function, reason):
    traced = opscope.trace(function)
    for _ in range(2):
        x = torch.ones(2, requires_grad=True)
        assert_same(*(torch.autograd.grad(call(x)[0].sum(), x) for call in (traced, function)))
    assert (traced.replays, reason in traced.fallbacks[0].reason) == (0, True)


@pytest.mark.parametrize(
    "function",
    [
        lambda buffer: buffer[:2],
        lambda buffer: buffer.view(2, 2).t()[0],
        lambda buffer: buffer.chunk(2)[1],
        lambda buffer: buffer.detach()[:2],
        lambda buffer: buffer.data[:2],
        lambda buffer: buffer.add_(1)[1:3],
        lambda buffer: torch.view_as_complex(buffer.view(2, 2)),
    ],
)
@pytest.mark.parametrize("part", [lambda whole: whole, lambda whole: whole[2:]])
def test_a_write_through_a_view_of_an_input_reaches_its_gradient(function, part):
    def program(call):
        whole = torch.zeros(4 + 6 - len(part(torch.zeros(6))))
        w = torch.ones(2, requires_grad=True)
        view = call(part(whole))
        is_view = view._base is whole
        view.add_(w * 3)
        (whole.sum() + w.sum()).backward()
        return w.grad, whole.detach(), whole._version, is_view

    has_inverse = function(torch.zeros(4)).is_complex() and part(torch.zeros(4))._is_view()
    compare_uses(function, program, replays=0 if has_inverse else 2)


def test_a_view_follows_the_input_that_it_was_taken_from():
    traced, whole = opscope.trace(lambda a, b: b[:1]), torch.zeros(4)
    traced(whole[:2], whole[2:])
    other = whole[2:].detach()
    assert traced(whole[:2], other)._base is other
    traced(*whole.chunk(2))  # What is viewed here may not be written; that is not remembered.
    traced(whole[:2], whole[2:]).add_(torch.ones(1, requires_grad=True))
    assert (traced.replays, whole.requires_grad) == (2, True)


def halves(x):
    y = x * 2
    return y[:2], y[2:]


def pooled(x):
    hidden = x.view(2, 2) * 2
    return hidden, hidden[:, 0]


def view_used_inside(x):
    y = x * 2
    part = y[1:]
    return part, (part * 3).sum() + y


@pytest.mark.parametrize("written", [0, 1])
@pytest.mark.parametrize(
    "function",
    [
        halves,
        pooled,
        view_used_inside,
        lambda x: (x * 2).chunk(2),
        lambda x: (y := x * 2, y.detach()),
        lambda x: (y := x.exp(), y[:2]),
        lambda x: (y := x * 1j, y.imag),
    ],
)
def test_outputs_that_share_memory_are_views_of_one_base(function, written):
    def program(call):
        x = torch.arange(4.0, requires_grad=True)
        outputs = call(x)
        bases = [it if it._base is None else it._base for it in outputs]
        outputs[written].mul_(3)
        sum(it.abs().sum() for it in outputs).backward()
        return x.grad, outputs, bases, bases[0] is bases[1], [it._version for it in outputs]

    compare_uses(function, program)


def interleaved(a, b):
    first, second = a.sin(), b.exp()
    return first.cos(), second.cos()


def test_backward_from_one_output_leaves_the_others_part_alone():
    def program(call):
        x, y, hooked = *torch.ones(2, 3, requires_grad=True).detach(), []
        x.requires_grad_().register_hook(hooked.append), y.requires_grad_()
        a, b = x.exp(), y * 1
        first, second = call(a, b)
        second.sum().backward()
        b.add_(1)
        first.sum().backward()
        return x.grad, y.grad, len(hooked)

    assert compare_uses(interleaved, program)[2] == 1


def test_asking_for_one_inputs_gradient_needs_and_frees_only_its_part():
    def program(call):
        a, b = (torch.ones(3, requires_grad=True) * 1 for _ in range(2))
        total = call(a, b).sum()
        first = torch.autograd.grad(total, a)
        a.detach().add_(1)
        return first, torch.autograd.grad(total, b)

    assert not isinstance(compare_uses(lambda a, b: a.sin() + b.cos(), program), str)


def test_an_input_that_is_used_often_gets_its_gradients_in_eagers_order():
    def function(x, w):
        for _ in range(23):
            x = (x @ w).tanh()
        return x

    x, w = torch.randn(8, 8), torch.randn(8, 8, requires_grad=True)
    compare_uses(function, lambda call: torch.autograd.grad((call(x, w) @ w).sum(), w))


OPERATORS = [
    lambda a, b: [a * b],
    lambda a, b: [a + b],
    lambda a, b: [a.sin()],
    lambda a, b: [a.exp().log()],
    lambda a, b: [a * 2],
    lambda a, b: [a.t()],
    lambda a, b: [a[:2].repeat(2, 1)],
    lambda a, b: [a.view(-1).view(4, 4) if a.is_contiguous() else a.contiguous()],
    lambda a, b: [a.detach()],
    lambda a, b: [(a * 1).mul_(b)],
    lambda a, b: [it.expand(4, 4) * 1 for it in torch.std_mean(a * 0, 0)],
    lambda a, b: [it.repeat(2, 1) for it in a.chunk(2)],
    lambda a, b: Unmaterialized.apply(a.relu(), b),
]
ENDINGS = [
    lambda a: a,
    lambda a: a,
    lambda a: a[0],
    lambda a: a[1:, :2],
    lambda a: a.chunk(2)[1],
    lambda a: a.sum(),
    lambda a: a.double(),
    lambda a: torch.cat([a, a]),
    lambda a: a > 0,
]


def random_function(choose):
    steps = [(choose.choice(OPERATORS), choose.random(), choose.random()) for _ in range(7)]
    branches = [
        [(choose.choice(ENDINGS), choose.random()) for _ in range(choose.randint(1, 4))]
        for _ in range(2)
    ]

    def function(x, y, buffer, flag):
        values = [x * 1, y * 1, buffer]
        for operator, a, b in steps:
            values += operator(values[int(a * len(values))], values[int(b * len(values))])
        results = branches[0] if flag > 0 else branches[1]
        return [ending(values[int(place * len(values))]) for ending, place in results]

    return function


def use_at_random(function, seed):
    """What is left after the call, some writes through its outputs, and backward from some."""
    choose, numbers = random.Random(seed), torch.Generator().manual_seed(seed)
    x, y, buffer = (torch.randn(4, 4, generator=numbers) for _ in range(3))
    leaves = x.requires_grad_(), y.requires_grad_(), torch.tensor(1.5, requires_grad=True)
    outputs = function(x, y, buffer, torch.tensor(choose.choice([-1, 1, 1])))
    for output in outputs:
        if output.is_floating_point() and choose.random() < 0.3:
            output.add_(leaves[2]) if choose.random() < 0.5 else output.mul_(3)
    ends = [it for it in (*outputs, buffer) if it.requires_grad]
    for retains in (True, False):
        used = [it for it in ends if choose.random() < 0.6]
        gradients = [torch.rand(it.shape, dtype=it.dtype, generator=numbers) for it in used]
        torch.autograd.backward(used, gradients, retain_graph=retains)
    facts = [(it.requires_grad, it._is_view(), it._base is buffer) for it in outputs]
    return [it.detach() for it in (*outputs, buffer)], [leaf.grad for leaf in leaves], facts


@pytest.mark.parametrize("options", [{"optimize": False}, {"optimize": True}, {"check": True}])
def test_random_uses_of_random_functions_match_eager(options):
    seeds = range(int(os.environ.get("OPSCOPE_FUZZ_ROUNDS", 60)))
    compared = 0
    for seed in seeds:
        function = random_function(random.Random(seed))
        traced = opscope.trace(function, profile_runs=2, **options)
        for use in range(seed * 8, seed * 8 + 8):
            print("seed", seed, "use", use)
            program = functools.partial(use_at_random, seed=use)
            before = traced.replays
            expected, found = outcome(program, function), outcome(program, traced)
            if isinstance(expected, str) and not isinstance(found, str):
                # Eager also objects to a change of a saved tensor that it would not have read.
                with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
                    expected = program(function)
            if isinstance(expected, str):
                assert "inplace" in found.replace("-", "")
            else:
                assert_same(found, expected, exact=False)
                compared += traced.replays - before
        assert [it for it in traced.fallbacks if "fail" in it.reason] == []
    assert compared > 3 * len(seeds)
