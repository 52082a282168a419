"""Text generation with pretrained distilgpt2. Each token is a step: one prefill, then decodes.

python examples/generate.py
"""

import tempfile

import opscope
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
prompt = tokenizer("The slowest layer was", return_tensors="pt")

with tempfile.TemporaryDirectory() as folder:
    with opscope.profile(folder) as run:
        tokens = model.generate(**prompt, min_new_tokens=12, max_new_tokens=12)
    print(tokenizer.decode(tokens[0]))
    print(run.report("steps"))
    print(run.report("modules", fold=True, kind="decode"))
