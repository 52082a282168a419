"""Whisper transcribes 3 clips, in 6 tokens each."""

import torch
import transformers

config = transformers.WhisperConfig(
    d_model=64,
    encoder_layers=2,
    decoder_layers=2,
    encoder_attention_heads=2,
    decoder_attention_heads=2,
    encoder_ffn_dim=128,
    decoder_ffn_dim=128,
)
model = transformers.WhisperForConditionalGeneration(config).eval()
for _ in range(3):
    model.generate(torch.randn(1, 80, 3000), min_new_tokens=6, max_new_tokens=6)
