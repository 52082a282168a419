"""Programs with one planted mistake each, and three real scripts. Each takes `fixed`, which
applies the change that opscope advises, and yields or calls back after every step."""

from __future__ import annotations

import gc
import io
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, TensorDataset


def mlp(width: int, layers: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(layers))
    )


def train(model: Any, batches: Any, optimizer: Any = None) -> Iterator[None]:
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=1e-4)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        yield


def infer(model: Any, batch: Any, with_gradients: bool = False) -> Iterator[None]:
    while True:
        with torch.set_grad_enabled(with_gradients):
            model(batch)
        yield


def epochs(loader: Any) -> Iterator[Any]:
    while True:
        yield from loader


class Function(nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)


class RemoteSamples(torch.utils.data.Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> Any:
        time.sleep(0.015)
        return torch.ones(256, 512)


def workers(fixed: bool) -> Iterator[None]:
    loader = DataLoader(RemoteSamples(), batch_size=None, num_workers=2 if fixed else 0)
    return train(mlp(512, 3), loader)


def persistent_workers(fixed: bool) -> Iterator[None]:
    samples = TensorDataset(torch.randn(4, 256, 512))
    loader = DataLoader(samples, batch_size=1, num_workers=1, persistent_workers=fixed)
    return train(mlp(512, 3), (batch for (batch,) in epochs(loader)))


def _adam(fixed: bool, width: int, layers: int) -> Iterator[None]:
    model = mlp(width, layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=fixed or None)
    return train(model, itertools.repeat(torch.randn(8, width)), optimizer)


def optimizer_of_small_tensors(fixed: bool) -> Iterator[None]:
    return _adam(fixed, 32, 20)


def optimizer_of_large_tensors(fixed: bool) -> Iterator[None]:
    return _adam(fixed, 1024, 4)


def anomaly_mode(fixed: bool) -> Iterator[None]:
    torch.autograd.set_detect_anomaly(not fixed)
    return train(mlp(256, 8), itertools.repeat(torch.randn(128, 256)))


def unused_gradients(fixed: bool) -> Iterator[None]:
    return infer(mlp(32, 40), torch.randn(4, 32), with_gradients=not fixed)


def double_precision(fixed: bool) -> Iterator[None]:
    dtype = torch.float32 if fixed else torch.float64
    return train(mlp(512, 4).to(dtype), itertools.repeat(torch.randn(256, 512, dtype=dtype)))


def _traced(model: Any, fixed: bool) -> Any:
    if not fixed:
        return model
    import opscope

    return opscope.trace(model)


def tiny_operators_in_inference(fixed: bool) -> Iterator[None]:
    return infer(_traced(mlp(16, 40), fixed), torch.randn(4, 16))


def tiny_operators_in_training(fixed: bool) -> Iterator[None]:
    model = mlp(16, 20)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    return train(_traced(model, fixed), itertools.repeat(torch.randn(4, 16)), optimizer)


def _attention(attend: Callable[[Any], Any]) -> nn.Module:
    return nn.Sequential(nn.Linear(32, 32), Function(attend), nn.Linear(32, 32))


def _written_out(x: Any) -> Any:
    return (x @ x.transpose(-1, -2) / 32**0.5).softmax(-1) @ x


def _fused(x: Any) -> Any:
    return functional.scaled_dot_product_attention(x, x, x)


def attention_written_out(fixed: bool) -> Iterator[None]:
    model = _attention(_fused if fixed else _written_out)
    return train(model, itertools.repeat(torch.randn(2, 4, 512, 32)))


def attention_on_the_math_backend(fixed: bool) -> Iterator[None]:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION if fixed else SDPBackend.MATH):
        yield from infer(_attention(_fused), torch.randn(2, 4, 512, 32))


def casts(fixed: bool) -> Iterator[None]:
    weight = torch.randn(1024, 1024).to(torch.float32 if fixed else torch.float16)
    return infer(Function(lambda x: x @ weight.float()), torch.randn(16, 1024))


def changes_of_layout(fixed: bool) -> Iterator[None]:
    weight = torch.randn(1024, 1024).t()
    weight = weight.contiguous() if fixed else weight
    return infer(Function(lambda x: x @ weight.contiguous()), torch.randn(64, 1024))


def growing_tensor(fixed: bool) -> Iterator[None]:
    def grow(x: Any) -> Any:
        rows = x[:0]
        for _ in range(100):
            rows = torch.cat([rows, x.tanh()])
        return rows

    def collect(x: Any) -> Any:
        return torch.cat([x.tanh() for _ in range(100)])

    return infer(Function(collect if fixed else grow), torch.randn(16, 1024))


def recompiles(fixed: bool) -> Iterator[None]:
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 9999
    model = torch.compile(mlp(256, 2), backend="eager", dynamic=fixed)
    for rows in itertools.count(300):
        with torch.no_grad():
            model(torch.ones(rows, 256))
        yield


def garbage_collection(fixed: bool) -> Iterator[None]:
    steps = train(mlp(512, 4), itertools.repeat(torch.randn(256, 512)))
    next(steps)
    if fixed:
        gc.freeze()
    for _ in steps:
        gc.collect()
        yield


def _tokens(batch: int, length: int) -> Any:
    return torch.randint(1000, 20_000, (batch, length))


def trainer(fixed: bool, after_step: Callable[[], bool]) -> None:
    """Fine-tunes MiniLM with the Trainer, until `after_step` returns true."""
    import transformers

    class Steps(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            control.should_training_stop = after_step()

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2"
    )
    options = transformers.TrainingArguments(
        tempfile.mkdtemp(),
        per_device_train_batch_size=4,
        optim="adamw_torch_fused" if fixed else "adamw_torch",
        save_strategy="no",
        disable_tqdm=True,
    )
    samples = [{"input_ids": row, "labels": 1} for row in _tokens(4000, 32)]
    transformers.Trainer(model, options, train_dataset=samples, callbacks=[Steps()]).train()


class Photographs(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self) -> None:
        from PIL import Image

        noise = Image.merge("RGB", [Image.effect_noise((400, 300), 60) for _ in range(3)])
        self.file = io.BytesIO()
        noise.resize((1600, 1200)).save(self.file, "JPEG")

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> Any:
        from PIL import Image

        pixels = Image.open(io.BytesIO(self.file.getvalue())).resize((64, 64)).tobytes()
        image = torch.frombuffer(bytearray(pixels), dtype=torch.uint8).view(64, 64, 3)
        return image.permute(2, 0, 1) / 255


def image_model(fixed: bool) -> Iterator[None]:
    import transformers

    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512]
    )
    model = transformers.ResNetForImageClassification(config)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    for images in DataLoader(Photographs(), batch_size=8, num_workers=1 if fixed else 0):
        optimizer.zero_grad()
        model(images, labels=torch.arange(8) % 2).loss.backward()
        optimizer.step()
        yield


def generate(fixed: bool, after_step: Callable[[], bool]) -> None:
    """Generates with a Llama of four layers and width 64, until `after_step` returns true."""
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=172,
        num_hidden_layers=4,
        num_attention_heads=4,
        vocab_size=2000,
        eos_token_id=None,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    if fixed:
        model.forward = torch.compile(model.forward, dynamic=True)
    stops: list[bool] = []
    model.register_forward_hook(lambda *_: stops.append(after_step()))
    while not any(stops):
        model.generate(_tokens(1, 16) % 2000, max_new_tokens=50, do_sample=False)
