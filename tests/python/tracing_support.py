"""What the tracer's tests share: the comparison with eager, and small real models."""

import copy
import inspect

import opscope
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def assert_same(actual, expected, exact=True):
    tolerances = {"rtol": 0, "atol": 0} if exact else {}
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def _copies(tree):
    return tree_map_only(
        torch.Tensor, lambda t: t.detach().clone().requires_grad_(t.requires_grad), tree
    )


def _outcome(function, args, seed):
    """All that a call and its backward leave behind."""
    torch.manual_seed(seed)
    result = function(*args)
    tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
    losses = [(t * torch.rand(t.shape)).sum() for t in tensors if t.requires_grad]
    if losses:
        sum(losses).backward()
    inputs = [leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    versions = [t._version for t in inputs]
    if isinstance(function, torch.nn.Module):
        inputs += [*function.parameters(), *function.buffers()]
    return {
        "result": result,
        "requires_grad": [t.requires_grad for t in tensors],
        "inputs": inputs,
        "changed": [version > 0 for version in versions],
        "gradients": [t.grad for t in inputs],
        "random state": torch.get_rng_state(),
    }


def compare(function, calls, **options):
    """Makes the calls both traced and eagerly, and requires the same of each. Gives the trace."""
    eager = copy.deepcopy(function) if isinstance(function, torch.nn.Module) else function
    traced = opscope.trace(function, **{"optimize": False, **options})
    for seed, args in enumerate(calls):
        args = args if isinstance(args, tuple) else (args,)
        expected = _outcome(eager, _copies(args), seed)
        assert_same(_outcome(traced, _copies(args), seed), expected, not options.get("optimize"))
    return traced


def randoms(*shape, count=3, **options):
    return [torch.randn(*shape, **options) for _ in range(count)]


def operators(graph):
    return [node.op for node in graph.nodes]


def line_of(function, text):
    """The file:line of the first line of a function that has this text."""
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if text in line)
    return f"{inspect.getsourcefile(function)}:{first + offset}"


def gpt2(**options):
    transformers = pytest.importorskip("transformers")
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 256, "use_cache": False}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **{**sizes, **options})
    return transformers.GPT2LMHeadModel(config)


def bert():
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        vocab_size=256,
    )
    return transformers.BertModel(config)


def resnet18(widths=(8, 16, 32, 64)):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(
        layer_type="basic",
        depths=[2] * 4,
        embedding_size=widths[0],
        hidden_sizes=list(widths),
        num_labels=10,
    )
    return transformers.ResNetForImageClassification(config)


def mlp():
    nn = torch.nn
    return nn.Sequential(nn.Linear(128, 16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 4))


def decoder(name, **options):
    """Llama or Mixtral."""
    if name == "Mixtral" and torch.__version__ < "2.11":
        pytest.skip("With this torch, transformers reads the experts' addresses.")
    transformers = pytest.importorskip("transformers")
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = getattr(transformers, f"{name}Config")(
        hidden_size=32,
        num_hidden_layers=2,
        intermediate_size=64,
        vocab_size=256,
        **heads,
        **options,
    )
    return getattr(transformers, f"{name}ForCausalLM")(config).eval()


def t5():
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(
        d_model=32, d_kv=8, d_ff=64, num_layers=2, vocab_size=256, decoder_start_token_id=0
    )
    return transformers.T5ForConditionalGeneration(config).eval()


def whisper():
    transformers = pytest.importorskip("transformers")
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        **{f"{side}_{name}": it for side in ("encoder", "decoder") for name, it in sizes.items()},
        **{f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")},
        d_model=32,
        vocab_size=256,
        max_source_positions=20,
    )
    return transformers.WhisperForConditionalGeneration(config).eval()


def swin():
    transformers = pytest.importorskip("transformers")
    config = transformers.SwinConfig(
        image_size=32, patch_size=2, embed_dim=16, depths=[2, 2], num_heads=[2, 2], window_size=4
    )
    return transformers.SwinModel(config)
