"""Stands for another toolkit: translates English lines into German with transformers alone.

python examples/other_toolkit.py [MODEL] < source.en > output.de
"""

import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

BATCH = 32

name = sys.argv[1] if len(sys.argv) > 1 else "google/flan-t5-small"
tokenizer = AutoTokenizer.from_pretrained(name)
network = AutoModelForSeq2SeqLM.from_pretrained(name)
prompts = [f"translate English to German: {line.strip()}" for line in sys.stdin]
for start in range(0, len(prompts), BATCH):
    inputs = tokenizer(prompts[start : start + BATCH], padding=True, return_tensors="pt")
    outputs = network.generate(**inputs, max_new_tokens=3 * inputs.input_ids.size(1))
    print(*tokenizer.batch_decode(outputs, skip_special_tokens=True), sep="\n")
