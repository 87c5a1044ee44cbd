"""Check and time the CUDA path: the GPU tests, the default preset in each mode, and `best`.

python benchmarks/gpu.py ../shared/data
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from mmtkit import Corpus, models

if not torch.cuda.is_available():
    sys.exit("torch sees no GPU.")
print(torch.cuda.get_device_name(), "with torch", torch.__version__)
tests = subprocess.run(
    [sys.executable, "-m", "pytest", "-q", "tests/models"], cwd=Path(__file__).parent.parent
)

train, val, test = (
    Corpus.read(Path(sys.argv[1], "multi30k-tok", name), ["en", "de"])
    for name in ("train", "val", "test2016")
)
precisions = ["float32", "bfloat16"][: 1 + torch.cuda.is_bf16_supported(including_emulation=False)]
modes = [{"precision": kind, "graphs": graphs} for kind in precisions for graphs in (False, True)]
for preset, settings in [*(("default", mode) for mode in modes), ("best", modes[-1])]:
    with tempfile.TemporaryDirectory() as out:
        options = {"preset": preset, "settings": settings, "device": "cuda", "tokenized": True}
        model = models.train(train, val, src="en", tgt="de", out=out, **options)
        found = models.read_summary(out)
    print(
        f"{preset}, {settings}: {found['train_seconds']:.0f} s, "
        f"{found['target_tokens_per_second']:,.0f} tokens/s, val {found['valid_bleu']:.2f}, "
        f"test2016 {model.bleu().corpus(model.translate(test['en']), test['de']).score:.2f}"
    )
sys.exit(tests.returncode)
