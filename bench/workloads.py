"""Training steps of real architectures, built from their configurations."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
import transformers

Step = Callable[[], None]


def training_step(model: Any, **batch: Any) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _gpt2(shape: tuple[int, int], device: str = "cpu", **sizes: int) -> tuple[Any, dict[str, Any]]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    config = transformers.GPT2Config(**sizes)
    tokens = torch.randint(config.vocab_size, shape, device=device)
    return transformers.GPT2LMHeadModel(config).to(device), {"input_ids": tokens, "labels": tokens}


def reference_model() -> tuple[Any, dict[str, Any]]:
    """A GPT-2 whose operators are tiny, a profiler's worst case, and its batch."""
    return _gpt2((1, 8), n_embd=32, n_layer=4, n_head=2, vocab_size=256)


def reference() -> Step:
    model, batch = reference_model()
    return training_step(model, **batch)


def distilgpt2_model() -> tuple[Any, dict[str, Any]]:
    return _gpt2((1, 32), n_layer=6)


def distilgpt2() -> Step:
    model, batch = distilgpt2_model()
    return training_step(model, **batch)


def llama_model() -> tuple[Any, dict[str, Any]]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = transformers.LlamaConfig(
        hidden_size=1024, intermediate_size=2816, num_hidden_layers=4, num_attention_heads=16
    )
    tokens = torch.randint(config.vocab_size, (1, 128))
    return transformers.LlamaForCausalLM(config), {"input_ids": tokens, "labels": tokens}


def ever_new_shapes() -> Step:
    """No size ever repeats. The tensors are views, so that their own memory stays the same."""
    model, lengths = torch.nn.Flatten(0, 1), itertools.count(1)

    def step() -> None:
        model(torch.ones(1).expand(2, next(lengths), 4)).t()

    return step


def inline_modules(layers: int, calls_forward: bool) -> Step:
    """A forward that makes a module on the fly for each of its layers."""

    class Net(torch.nn.ModuleList):  # type: ignore[misc]
        def forward(self, x: Any) -> Any:
            for layer in self:
                x = torch.nn.ReLU()(layer(x))
            return x

    torch.set_num_threads(1)
    model = Net(torch.nn.Linear(2, 2) for _ in range(layers)).requires_grad_(False)

    def step() -> None:
        (model.forward if calls_forward else model)(torch.ones(1, 2))

    return step


def launch_bound() -> Step:
    model, batch = _gpt2((2, 128), "cuda")
    return training_step(model, **batch)


def resnet18_model() -> tuple[Any, dict[str, Any]]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    batch = {"pixel_values": torch.randn(2, 3, 224, 224), "labels": torch.tensor([1, 2])}
    return transformers.ResNetForImageClassification(config), batch


def resnet18() -> Step:
    model, batch = resnet18_model()
    return training_step(model, **batch)
