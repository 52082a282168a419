"""Hugging Face's Trainer, unedited.

opscope run examples/hf_trainer.py
"""

import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

config = BertConfig(
    vocab_size=500,
    hidden_size=64,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=128,
)
samples = [{"input_ids": torch.randint(500, (32,)), "labels": i % 2} for i in range(96)]

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,  # A step is an optimizer's, so each holds two batches.
        save_strategy="no",
        report_to="none",
    )
    Trainer(BertForSequenceClassification(config), arguments, train_dataset=samples).train()
