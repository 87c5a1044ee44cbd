"""Beam search over test2016. The peers get our model's weights, so that all write the same text."""

import json
import re
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from benchmarks.peers.bench import Bench, show
from benchmarks.peers.training import eole_config
from mmtkit import models
from mmtkit.core import read_lines, write_lines
from mmtkit.models.inference.base import DEFAULT_BATCH_SIZE
from mmtkit.models.networks.layers import sinusoids

MARKERS = ["<blank>", "<unk>", "<s>", "</s>", "<mask>"]  # ours in order, as the peers spell them
BATCH, ROUNDS, POSITIONS = DEFAULT_BATCH_SIZE, 3, 256


def beam_search(bench: Bench) -> None:
    """Each time is the best of three, without start-up."""
    if bench.model is None:
        bench.model, options = (
            bench.folder / "default",
            {"src": "en", "tgt": "de", "tokenized": True},
        )
        models.train(bench.corpus("train"), bench.corpus("val"), out=bench.model, **options)
    model = models.load(bench.model, device="cpu", length_penalty=1)  # as in both peers
    sources = bench.corpus("test2016")["en"]
    tokens = [*MARKERS, *model.target.vocabulary.tokens]
    source = bench.folder / "source"
    write_lines(
        source, (" ".join([*(tokens[i] for i in model.source.encode(s)), "</s>"]) for s in sources)
    )
    weights = model.network.state_dict() | {"positions": sinusoids(torch.arange(POSITIONS), 128)}

    peers = {
        "CTranslate2, float32": _ctranslate2(bench, weights, tokens, source),
        "eole": _eole(bench, weights, tokens, source),
    }
    seconds = []
    for _ in range(ROUNDS):
        began, ours = time.perf_counter(), model.translate(sources)
        seconds.append(time.perf_counter() - began)
    for name, (output, _) in peers.items():
        theirs = (model.target.segmenter.join(line.split()) for line in read_lines(output))
        same = sum(a == b for a, b in zip(ours, theirs, strict=True))
        print(f"  ({name} writes our translation for {same} of {len(ours)} sentences)")
    times = {name: taken for name, (_, taken) in peers.items()} | {"mmtkit": min(seconds)}
    show("Beam 5", "sentences/s", {name: len(sources) / taken for name, taken in times.items()})


def _ctranslate2(
    bench: Bench, weights: dict[str, torch.Tensor], tokens: list[str], source: Path
) -> tuple[Path, float]:
    save_file(weights, bench.folder / "weights.safetensors")
    write_lines(bench.folder / "tokens", tokens)
    script, threads = Path(__file__).with_name("run_ctranslate2.py"), torch.get_num_threads()
    log = bench.peer("python", script, source, BATCH, threads, ROUNDS)
    return bench.folder / "ctranslate2.out", float(log.split()[-1])


def _eole(
    bench: Bench, weights: dict[str, torch.Tensor], tokens: list[str], source: Path
) -> tuple[Path, float]:
    """It trains for one step, to make a folder whose weights are then replaced."""
    folder, output = bench.folder / "eole-copy", bench.folder / "eole.out"
    write_lines(bench.folder / "counts", (f"{token}\t1" for token in tokens[len(MARKERS) :]))
    config = eole_config(bench, folder, bench.folder / "counts")
    config["vocab_size_multiple"] = config["training"]["train_steps"] = 1
    config["model"] |= {"share_embeddings": False, "share_decoder_embeddings": False}
    config["model"]["embeddings"] |= {"position_encoding_type": "Learned", "n_positions": POSITIONS}
    bench.peer("eole", "train", "-config", bench.config("eole-copy", config))
    rows = {token: row for row, token in enumerate(tokens)}
    theirs = json.loads((folder / "vocab.json").read_text())["src"]
    table = weights["target_tokens.weight"][[rows[token] for token in theirs]]
    (path,) = {path.resolve() for path in folder.glob("*.safetensors")}
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for name, tensor in tensors.items():
        if name.endswith((".weight", ".bias")):
            tensor.copy_(_for_eole(name, weights, table))
    save_file(tensors, path)

    predicting = {"model_path": folder, "src": source, "output": output, "report_time": True}
    predicting |= {"batch_size": BATCH, "self_attn_backend": "pytorch", "ban_unk_token": True}
    config_file, seconds = bench.config("predict", predicting), []
    for _ in range(ROUNDS):
        log = bench.peer("eole", "predict", "-config", config_file)
        parts = re.findall(r"(?:Step 0 time|prediction time including all) \(s\): ([\d.]+)", log)
        seconds.append(sum(map(float, parts)))
    return output, min(seconds)


_EOLE_NAMES = {
    r"\.transformer_layers": "",
    r"(coder)\.layer_norm": r"\1_norm",
    r"self_attn": "self_attention",
    r"context_attn": "cross_attention",
    r"input_layernorm": "self_residual.norm",
    r"precontext_layernorm": "cross_residual.norm",
    r"post_attention_layernorm": "feed_forward_residual.norm",
    r"mlp\.gate_up_proj": "feed_forward.0",
    r"mlp\.down_proj": "feed_forward.2",
    r"linear_query": "query",
    r"final_linear": "output",
    r"linear_(keys|values)": "key_value",
}


def _for_eole(name: str, weights: dict[str, torch.Tensor], table: torch.Tensor) -> torch.Tensor:
    if name.startswith("generator"):
        return table
    if "_emb." in name:
        return weights["positions"] if ".pe." in name else table * table.size(1) ** 0.5
    ours = name
    for pattern, replacement in _EOLE_NAMES.items():
        ours = re.sub(pattern, replacement, ours)
    return weights[ours].chunk(2)["values" in name] if "key_value" in ours else weights[ours]
