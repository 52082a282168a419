"""Trainer fine-tunes LoRA adapters: 12 steps of 2 batches, and every 4 steps 5 batches of
validation and a checkpoint. The model is evaluated once before it is wrapped."""

import tempfile

import peft
import torch
import transformers

config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=4, vocab_size=999, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config)
tokens = torch.randint(999, (96, 64), generator=torch.Generator().manual_seed(0))
with torch.no_grad():
    model(tokens[:4])
lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["c_attn"], fan_in_fan_out=True)
samples = [{"input_ids": row, "labels": row} for row in tokens]

with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=12,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        use_cpu=True,
        disable_tqdm=True,
        report_to=[],
    )
    transformers.Trainer(
        peft.get_peft_model(model, lora),
        arguments,
        train_dataset=samples,
        eval_dataset=samples[:40],
    ).train()
