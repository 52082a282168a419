"""Fine-tunes a pretrained sentence encoder with the Trainer, to tell Python's modules apart by
their documentation. It tokenises in the collator, and saves checkpoints."""

import importlib
import inspect
from typing import Any

import torch
import transformers

NAME = "sentence-transformers/all-MiniLM-L6-v2"
MODULES = ["argparse", "asyncio", "decimal", "logging", "os", "statistics"]
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)


def read_examples() -> list[dict[str, Any]]:
    return [
        {"text": inspect.getdoc(member), "label": label}
        for label, name in enumerate(MODULES)
        for member in vars(importlib.import_module(name)).values()
        if callable(member) and inspect.getdoc(member)
    ]


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    texts = [example["text"] for example in examples]
    batch = tokenizer(texts, padding=True, truncation=True, max_length=32, return_tensors="pt")
    return {**batch, "labels": torch.tensor([example["label"] for example in examples])}


torch.set_num_threads(1)
transformers.Trainer(
    transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=len(MODULES)),
    transformers.TrainingArguments(
        "checkpoints",
        max_steps=120,
        per_device_train_batch_size=4,
        save_steps=20,
        save_total_limit=1,
        remove_unused_columns=False,
        report_to=[],
        use_cpu=True,
    ),
    data_collator=collate,
    train_dataset=read_examples(),
).train()
