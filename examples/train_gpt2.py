"""Trains a small GPT-2 on random tokens. It knows nothing of opscope:

opscope run examples/train_gpt2.py
"""

import torch
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(
    n_embd=192, n_layer=4, n_head=4, vocab_size=2048, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
model.loss_type = "ForCausalLM"
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
loader = DataLoader(torch.randint(config.vocab_size, (320, 64)), batch_size=8)

for step, tokens in enumerate(loader):
    loss = model(tokens, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
