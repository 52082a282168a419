import collections
import json
import threading

import opscope
import pytest
import torch
import transformers
from support import Delay, calls, mlp, modules, train


def architecture(name):
    tokens, pixels, labels = (
        torch.randint(64, (2, 8)),
        torch.randn(2, 3, 32, 32),
        torch.tensor([0, 1]),
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    if name == "gpt2":
        config = transformers.GPT2Config(vocab_size=64, **sizes)
        return transformers.GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}
    if name == "bert":
        config = transformers.BertConfig(vocab_size=64, intermediate_size=32, **sizes)
        return transformers.BertForMaskedLM(config), {"input_ids": tokens, "labels": tokens}
    batch = {"pixel_values": pixels, "labels": labels}
    if name == "vit":
        config = transformers.ViTConfig(image_size=32, patch_size=8, intermediate_size=32, **sizes)
        return transformers.ViTForImageClassification(config), batch
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    return transformers.ResNetForImageClassification(config), batch


def torch_profiler_calls(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        work()
    profiler.export_chrome_trace("torch.json")
    with open("torch.json") as file:
        events = json.load(file)["traceEvents"]
    return collections.Counter(event["name"] for event in events if event.get("cat") == "cpu_op")


def operators_and_nodes(counts):
    return {
        name: count
        for name, count in counts.items()
        if name.startswith(("aten::", "torch::autograd::"))
        or name.endswith(("Backward0", "Backward1"))
        if not name.startswith("autograd::engine")
    }


@pytest.mark.parametrize("name", ["gpt2", "bert", "vit", "resnet"])
def test_calls_equal_torch_profilers_and_forward_hooks(record, name):
    model, batch = architecture(name)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    expected = operators_and_nodes(torch_profiler_calls(step))
    hooked = collections.Counter()
    for path, module in model.named_modules():
        module.register_forward_hook(lambda *_, path=path: hooked.update([path]))
    with record() as run:
        step()
    assert len(expected) > 30
    assert operators_and_nodes(calls(run)) == expected
    seen = {path: row["calls"] for path, row in modules(run).items() if "<" not in path}
    assert {path: count for path, count in seen.items() if count} == hooked
    assert run.report().lost == {}


def test_nodes_that_autograd_grad_skips_are_not_counted(record):
    x = torch.ones(3, requires_grad=True)

    def work():
        torch.autograd.grad((x * x).sum(), x)

    with record() as run:
        work()
    assert operators_and_nodes(calls(run)) == operators_and_nodes(torch_profiler_calls(work))


def test_scopes_have_total_self_min_and_max(record, timed, level):
    short, long, own = Delay(0.05), Delay(0.15), Delay(0.1)
    with timed(short, long, own) as timer, record(level=level) as run, opscope.scope("outer"):
        own()
        for delay in (short, long):
            with torch.profiler.record_function("inner"):
                delay()
    rows = {row["name"]: row for row in run.report("ops").rows}
    assert rows["outer"]["self_ns"] == timer.holding(own)
    assert rows["outer"]["total_ns"] == rows["outer"]["self_ns"] + rows["inner"]["total_ns"]
    short, long = sorted((short, long), key=lambda delay: delay.ns)  # A stall can swap them.
    assert rows["inner"]["min_ns"] == timer.holding(short)
    assert rows["inner"]["max_ns"] == timer.holding(long)
    assert rows["inner"]["mean_ns"] == rows["inner"]["total_ns"] // 2


def test_scopes_may_overlap_and_end_on_another_thread(record):
    first, second = torch.profiler.record_function("first"), opscope.scope("second")
    with record() as run:
        first.__enter__()
        second.__enter__()
        thread = threading.Thread(target=first.__exit__, args=(None, None, None))
        thread.start()
        thread.join()
        second.__exit__(None, None, None)
    assert (calls(run)["first"], calls(run)["second"], run.report().lost) == (1, 1, {})


def test_every_thread_is_recorded_even_one_that_began_earlier(record):
    go = threading.Event()
    threads = [threading.Thread(target=lambda: go.wait() and torch.ones(2).cos()) for _ in range(4)]
    for thread in threads:
        thread.start()
    with record() as run:
        go.set()
        for thread in threads:
            thread.join()
    assert calls(run)["aten::cos"] == 4


def define(name):
    @torch.library.custom_op(f"opscope_test::{name}", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    return operator


def test_custom_operators_defined_before_and_during_a_recording(record):
    early = define("early")
    with record() as run:
        define("late")(early(torch.ones(1)))
    assert (calls(run)["opscope_test::early"], calls(run)["opscope_test::late"]) == (1, 1)


@pytest.mark.skipif(
    not hasattr(torch._ops.OpOverload, "_enable_pyobj_dispatch"), reason="torch has no fast path"
)
def test_custom_operators_get_their_own_fast_path_back(record):
    early, slow = define("fast_early"), define("slow")
    dispatcher = early._opoverload._pyobj_dispatcher
    with record():
        late = define("fast_late")
        slow._opoverload._enable_pyobj_dispatch(False)
    assert early._opoverload._pyobj_dispatcher is dispatcher
    are_fast = [it._opoverload._is_pyobj_dispatcher_enabled() for it in (early, late, slow)]
    assert are_fast == [True, True, False]
    assert slow(late(early(torch.zeros(1)))) == 3


def test_an_unloaded_operators_address_does_not_name_its_successor(record):
    with record() as run:
        for number in range(20):
            library = torch.library.Library("opscope_unloaded", "FRAGMENT")
            library.define(f"op{number}(Tensor x) -> Tensor")
            library.impl(f"op{number}", torch.clone, "CPU")
            getattr(torch.ops.opscope_unloaded, f"op{number}")(torch.ones(1))
            library._destroy()
    counts = calls(run)
    assert [counts.get(f"opscope_unloaded::op{number}") for number in range(20)] == [1] * 20


def test_one_modules_operators_forward_and_backward(record):
    with record() as run:
        train(mlp(), 2)
    relu = calls(run, module="1")
    assert relu["aten::relu"] == relu["ReluBackward0"] == relu["aten::threshold_backward"] == 2
    assert "aten::linear" not in relu
    assert calls(run, module="2")["torch::autograd::AccumulateGrad"] == 4
    with pytest.raises(ValueError, match="no module 'nope'"):
        run.report("ops", module="nope")
