import pickle
import re

import opscope
import pytest
import torch
from support import Delay, Slow, mlp, train
from torch import nn


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)

    def forward(self, x):
        return self.body(x)

    def generate(self, x):
        return self(self(x))


@pytest.fixture
def lines(capsys):
    """What print_modules writes: the words after each method, by module and method."""

    def read(model, **options):
        opscope.print_modules(model, **options)
        found = re.findall(
            r"^ *(\S+).* (forward|backward|generate) +(.*)$", capsys.readouterr().out, re.M
        )
        return {(module, method): rest.split() for module, method, rest in found}

    return read


def test_forward_and_backward_accumulate_with_time_a_sample(lines, timed):
    forward, backward = Delay(), Delay(0.1)
    model = opscope.decorate(nn.Sequential(Slow(forward=forward), Slow(backward=backward)))
    with timed(forward, backward) as timer:
        train(model, 2)
        assert lines(model)["0", "forward"][0] == "2"
        train(model, 2)
    table = lines(model, samples=10)
    ns = {line: float(words[3]) * 10e3 for line, words in table.items()}
    assert ns["0", "forward"] == timer.holding(forward)
    assert ns["1", "backward"] == timer.holding(backward)
    total_ns = ns["Sequential", "forward"] + ns["Sequential", "backward"]
    share = float(table["1", "backward"][4].rstrip("%"))
    assert share == pytest.approx(100 * ns["1", "backward"] / total_ns, abs=1)


def test_named_methods_again_other_instances_and_undo(lines):
    original = dict(vars(Generator))
    model, other, x = Generator(), Generator(), torch.ones(4)
    for _ in range(2):
        opscope.decorate(model, ["forward", "generate"])
        model.generate(x)
        model.forward(x)
        other.generate(x)
    assert {key: words[0] for key, words in lines(model).items()} == {
        ("Generator", "forward"): "3",
        ("Generator", "generate"): "1",
        ("body", "forward"): "3",
    }
    assert vars(model).keys() == vars(other).keys()
    assert b"opscope" not in pickle.dumps(model)
    opscope.undecorate(model)
    assert all(vars(Generator)[name] is original[name] for name in ("forward", "generate"))
    with pytest.raises(ValueError, match=r"call opscope\.decorate"):
        opscope.print_modules(model)


def test_leaves_are_red_or_starred(capsys):
    model = opscope.decorate(mlp(), "forward")
    model(torch.ones(4))
    opscope.print_modules(model)
    assert capsys.readouterr().out.count(" *") == 3
    opscope.print_modules(model, color=True)
    coloured = capsys.readouterr().out
    assert (coloured.count("\x1b[31m"), coloured.count("*")) == (3, 0)


def test_errors_name_the_module_and_the_method():
    model = Generator()
    with pytest.raises(ValueError, match="has a method 'sample'"):
        opscope.decorate(model, ["sample"])
    model.body.forward = lambda x: x
    with pytest.raises(ValueError, match=r"'body'.*'forward'"):
        opscope.decorate(model)


def test_a_traced_model_is_unwrapped_and_still_replays(lines):
    traced = opscope.trace(mlp())
    train(traced, 1)
    opscope.decorate(traced)
    train(traced, 3)
    assert lines(traced)["Sequential", "forward"][0] == "3"
    assert traced.replays == 3
    opscope.undecorate(traced)


def test_a_compiled_model_is_unwrapped_and_still_one_graph(lines):
    torch._dynamo.reset()
    compiled = opscope.decorate(torch.compile(Generator(), fullgraph=True, backend="eager"))
    train(compiled, 2)
    assert lines(compiled)["Generator", "forward"][0] == "2"
    opscope.undecorate(compiled)
