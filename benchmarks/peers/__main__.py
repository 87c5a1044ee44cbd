"""mmtkit beside its peers, each at its best, on the same data, model size and cores.

python -m benchmarks.peers ../shared/data [PART ...] [--model MODEL] [--environment DIR] [--lines N]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.peers import decoding, multimodal, preparing, training
from benchmarks.peers.bench import Bench
from mmtkit import models

PARTS = {
    "transformer": training.transformer,
    "gru": training.gru,
    "decoding": decoding.beside_ctranslate2,
    "decoding-eole": decoding.beside_eole,
    "multimodal": multimodal.beam_search,
    "extraction": preparing.extraction,
    "segmenting": preparing.segmenting,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="has multi30k, -tok, -photos, and photos")
parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
parser.add_argument("--model", type=Path, help="the default preset on multi30k-tok, en to de")
parser.add_argument("--environment", type=Path, default=Path("build/peers"), help="the peers' own")
parser.add_argument("--lines", type=int, help="translate so few, only to try the benchmark")
given = parser.parse_args()

models.keep_freed_memory()  # as the commands do
with tempfile.TemporaryDirectory() as scratch:
    folders = given.data.absolute(), Path(scratch), given.environment.absolute()
    bench = Bench(*folders, given.model, given.lines)
    for part in [PARTS[name] for name in given.parts or PARTS]:
        part(bench)
