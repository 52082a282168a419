"""Objects as arguments and results, a module's other methods, and streams of many sizes."""

import collections
import copy
import pickle
import random
import sys
import threading

import opscope
import pytest
import torch
from support import calls, check, modules, script
from torch import nn
from torch.utils._pytree import register_pytree_node
from tracing_support import assert_same, compare, decoder, randoms, t5, whisper


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("total", "unset")


class Locked:
    def __init__(self, x):
        self.x, self.lock = x, threading.Lock()


register_pytree_node(Locked, lambda it: ([it.x], None), lambda parts, _: Locked(*parts))


def contents(obj, seen):
    """As plain data, with a number for what has come before."""
    if isinstance(obj, (int, str, type(None))):
        return repr(obj)
    if id(obj) in seen:
        return f"number {list(seen).index(id(obj))}"
    seen[id(obj)] = obj
    if isinstance(obj, torch.Tensor):
        return obj.tolist()
    if isinstance(obj, (list, tuple)):
        return [type(obj), *(contents(it, seen) for it in obj)]
    items = obj if isinstance(obj, dict) else getattr(obj, "__dict__", None)
    items = {"total": obj.total} if items is None else items
    return [type(obj), *((key, contents(it, seen)) for key, it in items.items())]


def state():
    slotted, shared = Slotted(), [torch.rand(2)]
    slotted.total = torch.rand(2)
    box = Box(a=torch.rand(2), rows=shared, again=shared, named={"k": 1}, slotted=slotted, old=0)
    box.itself = box
    return box


CHANGES = [
    lambda box, x: setattr(box, "a", box.a + x),
    lambda box, x: box.a.add_(x),
    lambda box, x: box.rows.append(x * 2),
    lambda box, x: box.again.insert(0, Box(made=x.sin(), owner=box)),
    lambda box, x: box.named.update(new=x, k=box.named.pop("k") + 1),
    lambda box, x: setattr(box.slotted, "total", box.slotted.total * x),
    lambda box, x: vars(box).pop("old", None),
    lambda box, x: setattr(box, "rows", list(box.rows)),
    lambda box, x: setattr(box, "b", box.a),
]


@pytest.mark.parametrize("seed", range(20))
def test_random_changes_to_objects_are_repeated(seed):
    changes = random.Random(seed).choices(CHANGES, k=4)

    def change(box, x):
        results = [it(box, x) for it in changes]
        made = Box(rows=box.rows, y=x.cos())
        return made, made, box, results

    traced = opscope.trace(change, optimize=False, check=seed % 2)
    for _ in range(3):
        ours, x = state(), torch.rand(2)
        theirs = copy.deepcopy(ours)
        assert contents([traced(ours, x), ours], {}) == contents([change(theirs, x), theirs], {})
    assert (traced.replays, traced.fallbacks) == (2, [])


def test_objects_that_are_one_in_a_call_and_two_in_the_next():
    traced = opscope.trace(lambda a, b: a.append(torch.ones(1)) or len(b))
    assert [traced(*[[]] * 2), traced([], []), traced(*[[]] * 2), traced([], [])] == [1, 0, 1, 0]


def test_a_pytree_is_its_leaves_unless_it_is_changed():
    traced = opscope.trace(lambda it, rest: Locked(it.x + rest[0]))
    for x in randoms(2):
        assert_same(traced(Locked(x), collections.deque([x])).x, x + x)
    assert traced.replays == 2
    changing, queues = opscope.trace(lambda it: it.append(it[0] * 2)), []
    for x in randoms(2):
        queues.append(collections.deque([x]))
        changing(queues[-1])
    assert [len(it) for it in queues] == [2] * 3 and "pytree" in changing.fallbacks[0]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Box(lock=threading.Lock()), "_thread.lock"),
        (lambda: Box(generator=random.Random(0)), "random.Random"),
        (lambda: Box(data=list(range(20_000))), "10,000 values"),
    ],
)
def test_an_object_with_other_state_runs_eagerly(make, reason):
    traced = opscope.trace(lambda box, x: x + 1)
    for x in randoms(2):
        traced(make(), x)
    assert traced.replays == 0 and reason in traced.fallbacks[0]


def test_an_object_that_others_hold_is_never_replaced_by_a_copy():
    kept, model = [], nn.Linear(2, 2)
    model.settings = Box(size=2)
    leaking = opscope.trace(lambda x: kept.append(Box(x=x)) or kept[-1])
    with_state = opscope.trace(lambda x: (model(x), model.settings))
    for x in randoms(2):
        assert leaking(x) is kept[-1] and with_state(x)[1] is model.settings
    assert "something else holds" in leaking.fallbacks[0] and with_state.replays == 2


def tokens(length=8):
    return torch.randint(3, 256, (2, length))


@pytest.mark.parametrize(
    ("make", "make_inputs"),
    [
        (lambda: decoder("Llama"), lambda: {"input_ids": tokens()}),
        (lambda: decoder("Mixtral"), lambda: {"input_ids": tokens()}),
        (t5, lambda: {"input_ids": tokens(), "decoder_input_ids": tokens()}),
        (whisper, lambda: {"input_features": torch.rand(2, 80, 40), "decoder_input_ids": tokens()}),
    ],
    ids=["llama", "mixtral", "t5", "whisper"],
)
@torch.no_grad()
def test_models_that_return_a_cache_replay(make, make_inputs):
    model = make()
    traced = opscope.trace(model, optimize=False)
    for _ in range(3):
        inputs = make_inputs()
        ours, theirs = traced(**inputs), model(**inputs)
        assert type(ours.past_key_values) is type(theirs.past_key_values)
        assert_same([ours.logits, *ours.past_key_values], [theirs.logits, *theirs.past_key_values])
    assert (traced.replays, traced.fallbacks) == (2, [])


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("search", [{}, {"do_sample": True}, {"num_beams": 2}], ids=str)
def test_generate_replays_and_gives_eagers_tokens(cache, search):
    model = decoder("Llama", eos_token_id=None, pad_token_id=0)
    traced, options = opscope.trace(model), {"max_new_tokens": 5, "cache_implementation": cache}
    for seed in range(4):
        prompt, before = tokens(), traced.replays
        torch.manual_seed(seed)
        ours = traced.generate(prompt, **options, **search)
        torch.manual_seed(seed)
        assert_same(ours, model.generate(prompt, **options, **search))
    assert traced.replays - before == 5, traced.fallbacks


class Base(nn.Linear):
    def twice(self, x):
        return self.forward(self(x))


class Derived(Base):
    def twice(self, x):
        self.last = type(self)(2, 2), copy.deepcopy(self), pickle.loads(pickle.dumps(self))
        return super().twice(x), isinstance(self, Derived), self.__class__


def test_a_method_uses_the_traced_forward_and_still_sees_its_own_module():
    model, x = Derived(2, 2), torch.rand(2)
    traced, model.last = opscope.trace(model), None
    for _ in range(2):
        result, *seen = traced.twice(x)
        assert seen == [True, Derived] and {type(it) for it in model.last} == {Derived}
        assert_same(result, model(model(x)))
    assert traced.replays == 2


def test_a_recording_says_what_replayed_and_what_the_rest_cost(record):
    model = nn.Sequential(Base(2, 2))
    lock = threading.Lock()
    function = opscope.trace(lambda x, _: model(x))
    with record() as run:
        for step in range(13):
            function(torch.rand(2), lock if step % 3 == 2 else None)
            run.step()
    assert calls(run)["opscope.trace replays <lambda>"] == function.replays == 8
    (found,) = (row for row in run.report().rows if row["kind"] == "trace_fallbacks")
    assert "eagerly" in found["finding"] and "_thread.lock" in found["finding"]


def test_a_methods_calls_are_the_modules_own_in_a_recording(record):
    traced, x = opscope.trace(Base(2, 2)), torch.rand(2)
    traced.twice(x)
    with record() as run:
        for _ in range(3):
            traced.twice(x)
    assert (modules(run)[""]["root"], modules(run)[""]["calls"]) == ("Base", 6)


def test_new_sizes_are_traced_only_as_fast_as_replays_pay_for_them():
    traced = opscope.trace(lambda tokens: tokens + 1)
    for length in list(range(1, 301)) * 2:
        traced(torch.ones(2, length))
    (fallback,) = traced.fallbacks
    assert "pad dimension 1 of tokens" in fallback and traced.cached_traces < 60
    traced.clear_traces()
    for _ in range(16):
        before = traced.replays
        for length in range(1, 101):
            traced(torch.ones(2, length))
    assert traced.cached_traces == traced.replays - before == 100


def test_traces_of_other_sizes_notice_what_they_alone_read_or_change():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale, self.count, self.extra = 2, 0, nn.Linear(1, 1)

        def forward(self, x):
            if len(x) == 3:
                self.count = object()
            return self.extra(x) * self.scale if len(x) == 2 else x + 1

    model = Net()
    traced = opscope.trace(model)
    for scale in (2, 2, 5):
        model.scale = scale
        for length in (1, 2, 4, 3):
            before, x = model.count, torch.rand(length, 1)
            assert_same(traced(x), model.extra(x) * scale if length == 2 else x + 1)
            assert (model.count is before) == (length != 3)


def test_traces_of_other_sizes_name_the_modules_and_tensors_that_they_use():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(1, 1)

        def forward(self, x):
            x = self.first(x)
            return nn.Tanh()(self.late(x)) if len(x) > 2 else x

    model = Net()
    traced = opscope.trace(model)
    texts = [str(traced.graph_for(torch.rand(length, 1))) for length in (1, 2)]
    model.late = nn.Linear(1, 1)
    texts += [str(traced.graph_for(torch.rand(length, 1))) for length in (3, 4)]
    assert ["first.weight" in text for text in texts] == [True] * 4
    assert ["late.weight" in text for text in texts] == [False, False, True, True]
    assert ["Tanh" in text for text in texts] == [False, False, True, True]


@pytest.mark.any_torch
def test_a_first_recording_that_starts_during_a_trace_sees_later_calls():
    source = """
        import opscope, torch
        def start(x):
            with opscope.profile("first"):
                return x + 1
        opscope.trace(start)(torch.ones(1))
        model = torch.nn.ReLU()
        with opscope.profile("second") as run:
            for _ in range(100):
                model.__call__(torch.ones(1))
        print(run.report("modules").rows[0]["calls"])
    """
    assert check(sys.executable, script(source)) == "100\n"


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, gradient: -gradient)


@pytest.mark.parametrize(
    ("function", "replays"),
    [
        (lambda x: (x.t()[1:], x.sin()), 2),
        (lambda x: (*x.split(1), x.diagonal().expand(2, 3)), 2),
        (lambda x: Reversed.apply(x).split(1), 0),
        (lambda x: ((view := x.t()), view * 2), 0),
    ],
)
@pytest.mark.parametrize("check", [False, True])
def test_a_view_of_an_input_keeps_its_gradient(function, replays, check):
    assert compare(function, randoms(3, 3, requires_grad=True), check=check).replays == replays
