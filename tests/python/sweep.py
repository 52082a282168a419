"""Replays torch's own samples of its operators (OpInfo) and modules (ModuleInfo), forward and
backward and with fresh values, and compares them with eager. Usage: sweep.py [NAME...]

An entry is replayed if all the samples tried were, and wrong if any differed.
"""

import collections
import copy
import itertools
import sys
import warnings

import opscope
import torch
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES = 3
UNINITIALIZED = ("empty", "new_empty")

# torch's samples of random operators seed it inside the call. Here it is seeded outside.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


def fresh(tree, seed):
    """The same tensors, with their floats moved a little. Sharing and layouts are kept."""
    generator, made = torch.Generator().manual_seed(seed), {}

    def move(tensor):
        if id(tensor) not in made:
            moved = tensor.detach().clone()
            if moved.is_floating_point() and moved.layout == torch.strided:
                moved *= 1 - 0.01 * torch.rand((), generator=generator).item()
            made[id(tensor)] = moved.requires_grad_(tensor.requires_grad)
        return made[id(tensor)]

    return tree_map_only(torch.Tensor, move, tree)


def outcome(function, args, kwargs, parameters, seed):
    args, kwargs = fresh((args, kwargs), seed)
    torch.manual_seed(seed)
    result = function(*args, **kwargs)
    tensors = [it for it in tree_leaves((args, kwargs)) if isinstance(it, torch.Tensor)]
    inputs = [it for it in (*tensors, *parameters) if it.requires_grad]
    outputs = [it for it in tree_leaves(result) if getattr(it, "requires_grad", False)]
    gradients = None
    if inputs and outputs:
        weights = [torch.randn_like(it) if it.layout == torch.strided else it for it in outputs]
        gradients = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
    return result, tensors, gradients


def verdict_of(function, args, kwargs, is_compared=True):
    """None if eager fails."""
    is_module = isinstance(function, torch.nn.Module)
    eager = copy.deepcopy(function) if is_module else function
    traced = opscope.trace(function, optimize=False)
    for seed in range(3):
        try:
            expected = outcome(eager, args, kwargs, eager.parameters() if is_module else (), seed)
        except Exception:
            return None
        try:
            actual = outcome(traced, args, kwargs, traced.parameters() if is_module else (), seed)
            if is_compared:
                torch.testing.assert_close(actual, expected, equal_nan=True)
        except Exception as error:
            return "wrong: " + " ".join(str(error).split())[:150]
    return "eager: " + traced.fallbacks[0].reason if traced.fallbacks else "replayed"


def operator_verdicts(info):
    if torch.float32 not in info.supported_dtypes("cpu"):
        return
    samples = info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd)
    for it in itertools.islice(samples, SAMPLES):
        yield verdict_of(
            info.op, (it.input, *it.args), it.kwargs, not info.name.startswith(UNINITIALIZED)
        )


def module_verdicts(info):
    for training in (False, True):
        samples = info.module_inputs_func(info, "cpu", torch.float32, True, training)
        for it in samples[:SAMPLES]:
            if it.forward_input is not None and not info.is_lazy:
                made = info.module_cls(*it.constructor_input.args, **it.constructor_input.kwargs)
                yield verdict_of(
                    made.train(training), it.forward_input.args, it.forward_input.kwargs
                )


OPERATORS = {
    f"{it.name}.{it.variant_test_name}".rstrip("."): it for it in common_methods_invocations.op_db
}
MODULES = {it.name: it for it in module_db}


def sweep(name):
    """The worst verdict of its samples, or None if it has none."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = (
            operator_verdicts(OPERATORS[name])
            if name in OPERATORS
            else module_verdicts(MODULES[name])
        )
        return min(filter(None, found), key=lambda it: "wer".index(it[0]), default=None)


def main():
    torch.set_num_threads(1)
    is_right = True
    for title, names in (("operators", OPERATORS), ("modules", MODULES)):
        counts = collections.Counter()
        for name in names:
            if name in (sys.argv[1:] or names) and (verdict := sweep(name)):
                counts[verdict.partition(":")[0]] += 1
                if verdict != "replayed":
                    print(f"{name}: {verdict}", flush=True)
        print(f"Of {counts.total()} {title}: {dict(counts)}")
        is_right &= counts["wrong"] == 0
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
