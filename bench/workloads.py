"""Training steps of real architectures, built from their configurations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import transformers

Step = Callable[[], None]


def _training_step(model: Any, **batch: Any) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _gpt2(shape: tuple[int, int], **sizes: int) -> Step:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    config = transformers.GPT2Config(**sizes)
    tokens = torch.randint(config.vocab_size, shape)
    return _training_step(transformers.GPT2LMHeadModel(config), input_ids=tokens, labels=tokens)


def reference() -> Step:
    """A GPT-2 whose operators are tiny: a profiler's worst case."""
    return _gpt2((1, 8), n_embd=32, n_layer=4, n_head=2, vocab_size=256)


def distilgpt2() -> Step:
    return _gpt2((1, 32), n_layer=6)


def resnet18() -> Step:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    return _training_step(
        transformers.ResNetForImageClassification(config),
        pixel_values=torch.randn(2, 3, 224, 224),
        labels=torch.tensor([1, 2]),
    )
