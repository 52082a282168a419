"""Measures opscope.trace on inference, beside eager. See docs/benchmarks.md.

Usage: inference.py [PART...], where the parts are lengths, generate and pretrained.
"""

from __future__ import annotations

import itertools
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import opscope
import torch
import transformers
from targets import run_parts, show

SIZES = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
MOST_WARM_UP_ROUNDS = 20


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    torch.manual_seed(0)
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def stream_ratio(model: Any, stream: list[int]) -> float:
    """From a new traced model, which takes turns with eager in blocks of 20 calls."""
    batches = [torch.randint(1000, (1, length)) for length in stream]
    models, seconds = [opscope.trace(model), model], [0.0, 0.0]
    for start, side in itertools.product(range(0, len(stream), 20), (0, 1)):
        seconds[side] += timed(partial(list, map(models[side], batches[start : start + 20])))[0]
    return seconds[0] / seconds[1]


def lengths() -> None:
    """600 calls of a four-layer BERT of width 64, against eager"""
    config = transformers.BertConfig(
        **SIZES, intermediate_size=256, vocab_size=1000, max_position_embeddings=608
    )
    model, chance = transformers.BertModel(config).eval(), random.Random(0)
    stream_ratio(model, [4] * 20)  # It loads the tracer.
    streams = {
        "random lengths from 8 to 40": (chance.choices(range(8, 41), k=600), 1 / 1.5),
        "random lengths from 8 to 128": (chance.choices(range(8, 129), k=600), 1.15),
        "no length twice": (list(range(8, 608)), 1.15),
        "each length twice in a row": ([8 + it // 2 for it in range(600)], 1.15),
        "each length once, and again later": (list(range(8, 308)) * 2, 1.15),
    }
    for name, (stream, most) in streams.items():
        ratio = statistics.median(stream_ratio(model, stream) for _ in range(3))
        show(name, ratio, "x", most=most)


def generate_all(model: Any, prompts: list[Any], **options: Any) -> list[Any]:
    return [model.generate(prompt, **options).tolist() for prompt in prompts]


def warm_up(work: Callable[[], Any], traced: Any) -> int:
    """Returns how many rounds ran before one in which every call was replayed."""
    for rounds in range(MOST_WARM_UP_ROUNDS):
        before = traced.cached_traces, sum(it.calls for it in traced.fallbacks)
        work()
        if before == (traced.cached_traces, sum(it.calls for it in traced.fallbacks)):
            return rounds
    return MOST_WARM_UP_ROUNDS


def speed_up(eager: Callable[[], Any], other: Callable[[], Any], rounds: int) -> float:
    ratios = []
    for _ in range(rounds):
        (eager_seconds, expected), (seconds, tokens) = timed(eager), timed(other)
        if tokens != expected:
            raise SystemExit("The tokens are not eager's.")
        ratios.append(eager_seconds / seconds)
    return statistics.median(ratios)


def generate() -> None:
    """20 tokens after prompts of 5, 12 and 24, from a four-layer Llama of width 64"""
    config = transformers.LlamaConfig(
        **SIZES, intermediate_size=256, vocab_size=1000, eos_token_id=None, pad_token_id=0
    )
    prompts = [torch.randint(3, 1000, (1, length)) for length in (5, 12, 24)]
    searches: dict[str, Any] = {
        "greedy": {},
        "sampled": {"do_sample": True},
        "3 beams": {"num_beams": 3},
    }
    for cache, (name, search) in itertools.product(("dynamic", "static"), searches.items()):
        model = transformers.LlamaForCausalLM(config).eval()
        traced = opscope.trace(model)
        eager, fast = (
            partial(
                generate_all, it, prompts, max_new_tokens=20, cache_implementation=cache, **search
            )
            for it in (model, traced)
        )
        show(f"{cache} cache, {name}: rounds to warm up", warm_up(fast, traced), "")
        show(f"{cache} cache, {name}: speed-up", speed_up(eager, fast, 15), "x", least=2)


def pretrained() -> None:
    """20 greedy tokens from pretrained models"""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()
    cases = {
        "distilbert/distilgpt2": ("AutoModelForCausalLM", torch.randint(1000, (1, 12))),
        "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", torch.randn(1, 80, 3000)),
    }
    for name, (loader, prompt) in cases.items():
        model, compiled = (getattr(transformers, loader).from_pretrained(name) for _ in range(2))
        compiled.forward = torch.compile(compiled.forward, dynamic=True)
        eager, fast, peer = (
            partial(generate_all, it, [prompt], max_new_tokens=20, min_new_tokens=20)
            for it in (model, opscope.trace(model), compiled)
        )
        eager()
        show(f"{name}: eager", timed(eager)[0], "s")
        for label, work in (("opscope", fast), ("torch.compile", peer)):
            show(f"{label}: first result", timed(work)[0], "s")
            for _ in range(6):
                work()
            show(f"{label}: speed-up", speed_up(eager, work, 5), "x")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    parts = {part.__name__: part for part in (lengths, generate, pretrained)}
    raise SystemExit(run_parts(parts, __doc__, torch.__version__))
