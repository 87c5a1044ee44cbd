"""Beam search over val. The peers get our model's weights, so that all can write the same text."""

import json
import re
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from benchmarks.peers.bench import Bench
from benchmarks.peers.training import EOLE_NETWORK, eole_config, eole_number_types
from benchmarks.peers.translators import Result, ours, show_results, theirs
from mmtkit import models
from mmtkit.core import write_lines
from mmtkit.models.networks.layers import sinusoids

MARKERS = ["<blank>", "<unk>", "<s>", "</s>", "<mask>"]  # ours in order, as the peers spell them
POSITIONS = 256


def beside_ctranslate2(bench: Bench) -> None:
    model = _open_model(bench)
    save_file(_weights(model), bench.folder / "weights.safetensors")
    write_lines(bench.folder / "tokens", _tokens(model))
    sizes, search = model.network.settings, model.search
    script = Path(__file__).with_name("convert_ctranslate2.py")
    bench.peer(
        "python", script, sizes.norm, sizes.encoder_layers, sizes.decoder_layers, sizes.heads
    )
    options = {"beam_size": search.beam, "length_penalty": search.length_penalty}
    job = {"model": "ctranslate2", "options": options | {"disable_unk": True}}
    _compare(bench, model, _theirs(bench, model, "CTranslate2", job, [16, 32, 64, 128, 256]))


def beside_eole(bench: Bench) -> None:
    """Its search ends as soon as its leading hypothesis does, while ours goes on.

    So about one line in six differs, and is mostly shorter. Greedy search has no such rule.
    """
    model = bench.model and models.load(bench.model, device="cpu")
    if not (model and EOLE_NETWORK.items() <= dict(model.network.settings).items()):
        model = _train(bench, bench.folder / "for-eole", EOLE_NETWORK)
    model = model.with_search(length_penalty=1)  # it has no other power of the length
    options = {"self_attn_backend": "pytorch", "ban_unk_token": True}
    job = {"model": _copy_for_eole(bench, model), "options": options}
    types = eole_number_types()
    results = _theirs(bench, model, "eole", job | {"number_types": types}, [32, 128])
    _compare(bench, model, results)

    job |= {
        "number_types": ["fp32"],
        "options": options | {"beam_size": 1, "top_k": 1},
        "rounds": 1,
    }
    (greedy,) = _theirs(bench, model, "eole", job, [128]).values()
    wanted = model.with_search(beam=1, exact=True).translate(_val(bench, "en"))
    same = sum(a == b for a, b in zip(greedy.outputs, wanted, strict=True))
    print(f"  (with a beam of 1, where no stopping rule matters, {same:,} lines are the same)")


def _open_model(bench: Bench) -> models.Model:
    if bench.model is None:
        bench.model = bench.folder / "default"
        _train(bench, bench.model, {})
    return models.load(bench.model, device="cpu")


def _train(bench: Bench, out: Path, settings: dict[str, object]) -> models.Model:
    corpora = bench.corpus("train"), bench.corpus("val")
    models.train(*corpora, src="en", tgt="de", out=out, tokenized=True, settings=settings)
    return models.load(out, device="cpu")


def _val(bench: Bench, lang: str) -> list[str]:
    return bench.corpus("val")[lang][: bench.lines]


def _tokens(model: models.Model) -> list[str]:
    return [*MARKERS, *model.target.vocabulary.tokens]


def _weights(model: models.Model) -> dict[str, torch.Tensor]:
    positions = sinusoids(torch.arange(POSITIONS), model.network.settings.dim)
    return model.network.state_dict() | {"positions": positions}


def _theirs(
    bench: Bench, model: models.Model, name: str, job: dict[str, object], batches: list[int]
) -> dict[str, Result]:
    lines = [" ".join([*model.source.segment(line), "</s>"]) for line in _val(bench, "en")]
    job = {"lines": lines, "batches": batches, "rounds": bench.rounds} | job
    return theirs(name, partial(bench.peer, "python"), bench.folder, model.target.join, **job)


def _compare(bench: Bench, model: models.Model, peers: dict[str, Result]) -> None:
    results, references = (
        ours(model, _val(bench, "en"), [256], bench.rounds),
        _val(bench, "de"),
    )
    title = f"Beam {model.search.beam}, length penalty {model.search.length_penalty}"
    show_results(title, peers | results, lambda lines: model.bleu().corpus(lines, references).score)


def _copy_for_eole(bench: Bench, model: models.Model) -> Path:
    """It trains for one step, to make a folder whose weights are then replaced."""
    folder, weights, tokens = bench.folder / "eole-copy", _weights(model), _tokens(model)
    write_lines(bench.folder / "counts", (f"{token}\t1" for token in tokens[len(MARKERS) :]))
    config = eole_config(bench, folder, bench.folder / "counts")
    config["vocab_size_multiple"] = config["training"]["train_steps"] = 1
    config["model"] |= {"share_embeddings": False, "share_decoder_embeddings": False}
    sizes = model.network.settings
    del config["model"]["layers"]
    config["model"] |= {
        **{
            "hidden_size": sizes.dim,
            "heads": sizes.heads,
            "transformer_ff": sizes.feed_forward_dim,
        },
        **{
            "encoder": {"layers": sizes.encoder_layers},
            "decoder": {"layers": sizes.decoder_layers},
        },
    }
    config["model"]["embeddings"]["word_vec_size"] = sizes.dim
    config["model"]["embeddings"] |= {"position_encoding_type": "Learned", "n_positions": POSITIONS}
    bench.peer("eole", "train", "-config", bench.config("eole-copy", config))
    rows = {token: row for row, token in enumerate(tokens)}
    listed = json.loads((folder / "vocab.json").read_text())["src"]
    table = weights["target_tokens.weight"][[rows[token] for token in listed]]
    (path,) = {path.resolve() for path in folder.glob("*.safetensors")}
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for name, tensor in tensors.items():
        if name.endswith((".weight", ".bias")):
            tensor.copy_(_for_eole(name, weights, table))
    save_file(tensors, path)
    return folder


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
