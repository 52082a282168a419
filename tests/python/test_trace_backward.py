"""A replay as an autograd node."""

import opscope
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from tracing_support import assert_same, compare, gpt2, mlp, randoms


def leaves(count=3):
    return randoms(3, 4, count=count, requires_grad=True)


def replaying(function, *args, **options):
    traced = opscope.trace(function, **options)
    traced(*args)
    return traced


def in_place(x):
    y = x * 2
    y.mul_(x)
    y[0] = x[1].exp()
    y[:, 1].add_(x[:, 2]).neg_()
    return y.t_().relu_()


def without_grad(x):
    with torch.no_grad():
        scale = x.abs().max()
    return x / scale + x.detach() * x.data


def mixed_precision(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = nn.functional.bilinear(x, x, (x.t() @ x).float().expand(2, 4, 4))
    return y.float() @ x[:2]


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return -grad * ctx.saved_tensors[0] + torch.rand(4)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        in_place,
        without_grad,
        mixed_precision,
        lambda x: Reversed.apply(x * 2).sin(),
        lambda x: (x * 2).chunk(2),
        lambda x: (x, x.exp(), x.argmax(), x.exp().sum()),
        lambda x: x[[0, 2]].masked_fill(x[:2] > 0, -1.5) + torch.where(x[:2] > 0, 1, x[1:]),
        lambda x: torch.fft.rfft(x).conj().mul(2j).imag.clone(),
        lambda x: nn.functional.cross_entropy(x, nn.functional.one_hot(x.argmax(1), 4).float()),
    ],
)
def test_gradients_are_eagers(function, optimize):
    traced = compare(function, leaves(6), optimize=optimize)
    assert (traced.replays, traced.fallbacks) == (5, [])


def test_a_branch_in_backward_is_guarded_in_forward():
    calls = [
        torch.tensor(numbers, requires_grad=True)
        for numbers in ([1.0, 2], [0.0, 2], [3.0, 4], [5.0, 0])
    ]
    assert compare(lambda x: x.max() + x.prod(), calls).replays >= 1
    assert compare(lambda x: x / x.abs().max(), leaves()).replays == 2


def test_autocast_around_a_real_model():
    model = gpt2(n_layer=1).eval()
    traced = opscope.trace(model, optimize=False)
    batch = torch.randint(256, (1, 8))
    outcomes = []
    for call in (traced, traced, model):
        with torch.autocast("cpu", torch.bfloat16):
            loss = call(batch, labels=batch).loss
        outcomes.append((loss, torch.autograd.grad(loss, list(model.parameters()))))
    assert_same(outcomes[1], outcomes[2])
    assert traced.replays == 1


def test_an_output_without_a_gradient_adds_nothing_not_even_nan():
    a, b = torch.zeros(2, requires_grad=True), torch.ones(2, requires_grad=True)

    def function(a, b):
        shared = a * 2
        return shared.exp(), shared.log() * b

    replaying(function, a, b)(a, b)[0].sum().backward()
    assert (a.grad.tolist(), b.grad) == ([2, 2], None)


def test_an_output_that_feeds_another_gets_its_whole_gradient():
    def function(x):
        hidden = x.sin()
        return hidden, (hidden * x).sum()

    x = leaves()[0]
    gradients = []
    for call in (replaying(function, x), function):
        hidden, loss = call(x)
        hidden.retain_grad()
        hidden.register_hook(lambda grad: grad * 3)
        gradients.append((torch.autograd.grad(loss + hidden.sum(), [x, hidden]), hidden.grad))
    assert_same(*gradients)


def test_independent_outputs_go_backward_one_after_the_other():
    x = leaves()[0]
    for output in replaying(lambda x: (x.sin(), x.exp()), x)(x):
        output.sum().backward()
    assert_same(x.grad, (x.cos() + x.exp()).detach())


def test_hooks_on_parameters_run_once_and_tracing_leaves_no_gradient():
    model, seen = mlp(), []
    model[0].weight.register_hook(lambda grad: seen.append(1))
    traced = replaying(model, torch.ones(128))
    assert (seen, model[0].weight.grad) == ([], None)
    traced(torch.ones(128)).sum().backward()
    assert seen == [1]


def test_autograds_errors_are_kept():
    x = leaves()[0]
    traced = replaying(lambda x: (x * x).exp(), x * 1)
    y = traced(x * 1)
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.sum().backward()
    for changed in (0, 1):
        argument = x * 1
        y = traced(argument)
        (argument, y)[changed].add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
    assert traced.replays == 3


def test_higher_derivatives_raise_a_clear_error_or_run_eagerly():
    x = leaves()[0]
    with pytest.raises(RuntimeError, match="nderivs=2"):
        torch.autograd.grad(replaying(torch.sin, x)(x).sum(), x, create_graph=True)
    (first,) = torch.autograd.grad(
        replaying(torch.sin, x, nderivs=2)(x).sum(), x, create_graph=True
    )
    assert_same(torch.autograd.grad(first.sum(), x)[0], -x.sin())


def test_nderivs_0_replays_and_never_drops_a_gradient_silently():
    x = leaves()[0]
    traced = replaying(torch.sin, x, nderivs=0)
    with pytest.raises(RuntimeError, match="nderivs=0"):
        (traced(x) + x).sum().backward()
    assert traced.replays == 1


def hooked(x):
    y = x * 2
    y.register_hook(lambda grad: grad * 3)
    return y.sin()


def differentiating(x):
    return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (hooked, "register_hook"),
        (differentiating, "call backward outside"),
        (
            lambda x: checkpoint(torch.sin, x, use_reentrant=False, preserve_rng_state=False) * 2,
            "checkpoint",
        ),
        (
            lambda x: checkpoint(
                lambda y: y.sin(), x, use_reentrant=True, preserve_rng_state=False
            ),
            "checkpoint",
        ),
        (lambda x: x.clone().index_put_((x > 0,), x.sum()), "which operators backward runs"),
        (lambda x: ((view := x.t()), view * 2), "view"),
        (lambda x: x * torch.ones(4, requires_grad=True), "a tensor that it made"),
    ],
)
def test_what_a_replayed_backward_would_get_wrong_runs_eagerly(function, reason):
    traced = compare(function, leaves())
    assert traced.replays == 0
    assert reason in traced.fallbacks[0].reason


def test_changing_an_input_that_has_a_history_runs_eagerly():
    traced = opscope.trace(lambda y: y.mul_(2) + 1)
    for x in leaves():
        y = x * 1
        (traced(y) + y).sum().backward()
        assert_same(x.grad, torch.full((3, 4), 4.0))
    assert "in place" in traced.fallbacks[0]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_a_traced_function(reentrant):
    traced = opscope.trace(lambda x: x.sin() * x)
    for x in leaves():
        checkpoint(traced, x, use_reentrant=reentrant).sum().backward()
        assert_same(x.grad, (x.cos() * x + x.sin()).detach())
