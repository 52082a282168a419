"""A traced call raises what eager raises and nothing else, and check=True sees gradients."""

import itertools
import sys

import opscope
import pytest
import torch
from opscope.tracing import ReplayMismatch
from support import check, script
from torch import nn
from tracing_support import assert_same, compare, gpt2, randoms


@pytest.mark.parametrize(
    "other", [lambda x: torch.cat([x, x]), lambda x: x.double(), lambda x: x.sum(), lambda x: None]
)
def test_branches_of_unlike_types_in_every_order(other):
    def function(x):
        return x.sin() + 1 if x.sum() > 0 else other(x)

    for signs in itertools.product([-1.0, 1.0], repeat=5):
        calls = [torch.full((2,), sign, requires_grad=True) for sign in (*signs, -signs[0])]
        traced = compare(function, calls, optimize=True, profile_runs=2)
        assert traced.replays == 4


def test_generate_with_sequences_that_end_at_different_steps():
    model = gpt2(n_layer=1, vocab_size=6, initializer_range=1.0).eval()

    def generate(prompt):
        options = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 1, "use_cache": False}
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)

    prompts = {}
    for prompt in torch.randint(2, 6, (40, 1, 3)):
        prompts.setdefault(generate(prompt).shape, prompt)
    rare, usual = list(prompts.values())[:2]
    traced = opscope.trace(generate)
    for prompt in [rare, *[usual] * 8, rare]:
        assert_same(traced(prompt), generate(prompt))
    assert traced.replays >= 4


@pytest.fixture
def failing_constants():
    """Has tril_indices, which constant folding evaluates, fail at its second call alone."""
    library, count = torch.library.Library("aten", "IMPL"), itertools.count(1)

    def tril_indices(*_, **__):
        if next(count) == 2:
            raise ValueError("planted")
        return torch.ones(2)

    library.impl("tril_indices", tril_indices, "CPU")
    yield
    library._destroy()


class ScaledInBackward(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: grad * torch.tril_indices(1, 1))


@pytest.mark.filterwarnings("ignore:(?s).*verrid")
@pytest.mark.usefixtures("failing_constants")
@pytest.mark.parametrize(
    ("function", "replays"),
    [(lambda x: x + torch.tril_indices(1, 1), 0), (ScaledInBackward.apply, 1)],
)
def test_a_pass_that_fails_means_eager_calls_and_a_reason(function, replays):
    traced = opscope.trace(function)
    x = torch.ones(2, requires_grad=True)
    traced(x)
    for _ in range(3):
        assert torch.autograd.grad(traced(x).sum(), x)[0].tolist() == [1, 1]
    [fallback] = traced.fallbacks
    assert (traced.replays, fallback.calls) == (replays, 4 if replays == 0 else 2)
    assert fallback.reason == "opscope failed to compile it: ValueError: planted"


class Touchy:
    def __getattribute__(self, name):
        raise KeyError("planted")


def test_objects_that_raise_when_they_are_inspected_mean_an_eager_call():
    touchy, x, model = Touchy(), torch.ones(2), nn.Identity()
    vars(model)["setting"] = touchy
    model.forward = lambda x: x + (model.setting is None)
    for function, argument in [
        (lambda _: x + 1, touchy),
        (lambda x: x + (touchy is None), x),
        (lambda x: [x, touchy], x),
        (model, x),
    ]:
        traced = opscope.trace(function)
        for _ in range(2):
            assert_same(traced(argument)[0], function(argument)[0])
        assert "planted" in traced.fallbacks[0].reason


@torch.library.custom_op("errors::checked", mutates_args=())
def checked(x: torch.Tensor) -> torch.Tensor:
    if x[0] < 0:
        raise KeyboardInterrupt if x[0] < -1 else ValueError
    return x + 1


def test_an_error_that_the_function_catches_is_caught_but_an_interrupt_is_not_tried_again():
    ran = []

    def function(x):
        ran.append(1)
        try:
            return checked(x)
        except ValueError:
            return x

    traced = compare(function, [torch.full((2,), value) for value in (1.0, 2.0, -1.0)])
    assert (traced.replays, "raised an error" in traced.fallbacks[0]) == (1, True)
    ran.clear()
    with pytest.raises(KeyboardInterrupt):
        traced(torch.full((2,), -2.0))
    assert ran == []


def test_a_failed_factorization_is_caught_after_a_write_to_an_input():
    def function(matrix, count):
        count += 1
        try:
            return torch.linalg.cholesky(matrix)
        except torch.linalg.LinAlgError:
            return matrix

    calls = [(torch.eye(2) * sign, torch.zeros(())) for sign in (1, 1, -1)]
    assert compare(function, calls).replays == 1


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("size", [(), (1, 1), (2, 1)])
def test_the_call_that_traces_rejects_what_eager_rejects(size, grad):
    def function(x, a, b):
        return (x * 1).addr_(a, b)

    arguments = torch.ones(size, requires_grad=grad), torch.ones(2), torch.ones(3)
    with pytest.raises(RuntimeError) as eager:
        function(*arguments)
    with pytest.raises(RuntimeError) as traced:
        opscope.trace(function)(*arguments)
    assert str(traced.value) == str(eager.value)


@pytest.mark.any_torch
def test_what_a_custom_operators_first_call_imports_is_no_draw_and_sees_no_patch():
    source = """
        import sys, torch, opscope
        @torch.library.custom_op("demo::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x * 2
        traced = opscope.trace(eval(sys.argv[1]))
        for _ in range(3):
            traced(torch.ones(3))
        print(traced.replays, len(traced.fallbacks))
        torch.compile(lambda x: x.data + 1, backend="eager", fullgraph=True)(torch.ones(1))
    """
    drawing = "lambda x: x * sys.modules['numpy'].random.rand()"
    assert check(sys.executable, script(source), "lambda x: twice(x).sin()") == "2 0\n"
    assert check(sys.executable, script(source), drawing) == "0 1\n"
    assert check(sys.executable, script(source), "lambda x: twice(x) * x.tolist()[0]") == "0 1\n"


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda first, second: first + second * 2, "gradient of x differs in 4 of 4"),
        (lambda first, second: first + second * float("nan"), "gradient of x differs"),
        (lambda first, second: None, "gradient of x is None in one"),
        (lambda first, second: (first + second) * 1e-9 + 1e-9, "gradient of x differs"),
        (lambda first, second: first + second + (not second.any()), "x from output 0 differs"),
    ],
)
def test_check_compares_gradients_from_all_outputs_and_from_each(later, message):
    formulas = [lambda first, second: first + second]

    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: (x * 1, x * 1))
        backward = staticmethod(lambda ctx, *gradients: formulas[-1](*gradients))

    traced = opscope.trace(lambda x: Twice.apply(x), check=True)
    x = torch.ones(4, requires_grad=True)
    traced(x), traced(x)
    formulas.append(later)
    with pytest.raises(ReplayMismatch, match=message):
        traced(x)


@pytest.mark.parametrize("optimize", [False, True])
def test_check_leaves_no_gradient_runs_no_hook_and_draws_nothing(optimize):
    layers = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.GELU(), nn.Linear(4, 4)
    model, hooked = nn.Sequential(*layers), []
    model[0].weight.register_hook(hooked.append)
    traced = compare(model, randoms(3, 4, count=6), check=True, optimize=optimize)
    assert (traced.replays, len(hooked)) == (5, 6)
