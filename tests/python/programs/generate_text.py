"""Four prompts of different lengths, each continued by 8 tokens."""

import torch
import transformers

config = transformers.GPT2Config(
    n_layer=2, n_embd=128, n_head=4, vocab_size=999, bos_token_id=0, eos_token_id=0
)
model = transformers.GPT2LMHeadModel(config).eval()
for length in (40, 30, 600, 50):
    prompt = torch.ones(1, length, dtype=torch.long)
    model.generate(prompt, min_new_tokens=8, max_new_tokens=8, pad_token_id=0)
