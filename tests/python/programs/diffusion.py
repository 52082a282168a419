"""A latent diffusion pipeline makes 3 images, in 5 denoising steps each."""

import diffusers
import torch

unet = diffusers.UNet2DConditionModel(
    sample_size=16,
    block_out_channels=(32, 64),
    layers_per_block=1,
    down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
    up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    cross_attention_dim=32,
)
vae = diffusers.AutoencoderKL(
    block_out_channels=(32, 64),
    down_block_types=("DownEncoderBlock2D",) * 2,
    up_block_types=("UpDecoderBlock2D",) * 2,
)
scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
pipeline = diffusers.StableDiffusionPipeline(
    vae.eval(), None, None, unet.eval(), scheduler, None, None, requires_safety_checker=False
)
pipeline.set_progress_bar_config(disable=True)
for _ in range(3):
    prompt = torch.randn(1, 8, 32)
    pipeline(
        prompt_embeds=prompt, negative_prompt_embeds=prompt, num_inference_steps=5, output_type="pt"
    )
