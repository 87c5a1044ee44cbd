"""An XLM checkpoint's settings and tensors, as those of our networks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from mmtkit.models.xlm.checkpoint import FIRST_WORD, IMAGE, Tensors, XlmCheckpoint

_SPECIAL_ROWS = [2, 3, 0, 1, 5]  # of our padding, unknown, start, end and mask
_LAYER_PARTS = {
    "attentions.{}.q_lin": "self_attention.query",
    "attentions.{}.out_lin": "self_attention.output",
    "layer_norm1.{}": "self_residual.norm",
    "ffns.{}.lin1": "feed_forward.0",
    "ffns.{}.lin2": "feed_forward.2",
    "layer_norm2.{}": "feed_forward_residual.norm",
}
_CROSS_PARTS = {
    "encoder_attn.{}.q_lin": "cross_attention.query",
    "encoder_attn.{}.out_lin": "cross_attention.output",
    "layer_norm15.{}": "cross_residual.norm",
}


def our_settings(checkpoint: XlmCheckpoint) -> dict[str, Any]:
    """The sizes come from the tensors, since some of the params' are not the true ones."""
    params, encoder, decoder = checkpoint.params, checkpoint.encoder, checkpoint.decoder
    positions, dim = encoder["position_embeddings.weight"].shape
    settings = {
        "dim": dim,
        "feed_forward_dim": len(encoder["ffns.0.lin1.weight"]),
        "heads": params["n_heads"],
        "encoder_layers": _layer_count(encoder),
        "activation": "gelu" if params.get("gelu_activation", True) else "relu",
        "norm": "post",
        "norm_epsilon": 1e-12,
        "bias": True,
        "positions": "learned",
        "learned_positions": positions,
        "language_embeddings": True,
        "scale_embeddings": False,
        "embedding_norm": True,
        "tie_output": _is_tied(decoder or encoder),
        "output_bias": True,
    }
    if decoder is not None:
        settings |= {"decoder_layers": _layer_count(decoder), "opening_marker": True}
    if checkpoint.reads_images:
        settings |= {
            "region_activation": "relu" if params.get("visual_relu", True) else "identity",
            "box_bias": "regional_encodings.linear.bias" in encoder,
            "standardize_features": False,
            "feature_dropout": 0,
        }
    if checkpoint.reads_images and decoder is None:
        zeroes = params.get("region_mask_type") == "zero"
        settings["region_mask"] = "zero" if zeroes else "embedding"
    return settings


def our_tensors(checkpoint: XlmCheckpoint, languages: Sequence[str], box_order: str) -> Tensors:
    encoder, decoder = checkpoint.encoder, checkpoint.decoder
    source, target = (checkpoint.language_ids[lang] for lang in languages)
    tensors = dict(_layers(encoder, "encoder")) | _output(decoder or encoder)
    if decoder is None:
        tensors |= _input(encoder, "input", [source, target])
    else:
        tensors |= _layers(decoder, "decoder")
        tensors |= _input(encoder, "source_input", [source])
        tensors |= _input(decoder, "target_input", [target])
        tensors["source_tokens.weight"] = _by_our_ids(encoder["embeddings.weight"])
    if checkpoint.reads_images:
        tensors |= _visual(checkpoint, box_order)
    return tensors


def _layer_count(theirs: Tensors) -> int:
    return sum(bool(re.fullmatch(r"layer_norm1\.\d+\.weight", name)) for name in theirs)


def _is_tied(theirs: Tensors) -> bool:
    return torch.equal(theirs["embeddings.weight"], theirs["pred_layer.proj.weight"])


def _by_our_ids(table: Tensor) -> Tensor:
    """Nine special tokens are never used, and have no id here."""
    return torch.cat([table[_SPECIAL_ROWS], table[FIRST_WORD:]])


def _renamed(theirs: Tensors, old: str, new: str) -> Tensors:
    """A module's weight, and its bias if it has one."""
    bias = {f"{new}.bias": theirs[f"{old}.bias"]} if f"{old}.bias" in theirs else {}
    return {f"{new}.weight": theirs[f"{old}.weight"], **bias}


def _layers(theirs: Tensors, side: str) -> Iterator[tuple[str, Tensor]]:
    parts, attentions = dict(_LAYER_PARTS), {"attentions": "self_attention"}
    if side == "decoder":
        parts |= _CROSS_PARTS
        attentions["encoder_attn"] = "cross_attention"
    for layer in range(_layer_count(theirs)):
        for old, new in parts.items():
            yield from _renamed(theirs, old.format(layer), f"{side}.{layer}.{new}").items()
        for old, new in attentions.items():
            for kind in ("weight", "bias"):
                both = [theirs[f"{old}.{layer}.{part}.{kind}"] for part in ("k_lin", "v_lin")]
                yield f"{side}.{layer}.{new}.key_value.{kind}", torch.cat(both)


def _input(theirs: Tensors, name: str, languages: list[int]) -> Tensors:
    return {
        f"{name}.positions.weight": theirs["position_embeddings.weight"],
        f"{name}.language.weight": theirs["lang_embeddings.weight"][languages],
        **_renamed(theirs, "layer_norm_emb", f"{name}.norm"),
    }


def _output(theirs: Tensors) -> Tensors:
    names = {"target_tokens.weight": "embeddings.weight", "output_bias": "pred_layer.proj.bias"}
    if not _is_tied(theirs):
        names["output_tokens.weight"] = "pred_layer.proj.weight"
    return {new: _by_our_ids(theirs[old]) for new, old in names.items()}


def _visual(checkpoint: XlmCheckpoint, box_order: str) -> Tensors:
    theirs = checkpoint.encoder
    tensors = _renamed(theirs, "projector.linear", "image_projection")
    tensors |= _renamed(theirs, "regional_encodings.linear", "image_boxes")
    if box_order == "yxyx":  # a store has x1, y1, x2, y2
        tensors["image_boxes.weight"] = tensors["image_boxes.weight"][:, [1, 0, 3, 2]]
    image = checkpoint.language_ids[IMAGE]
    tensors["image_language.weight"] = theirs["lang_embeddings.weight"][[image]]
    tensors["image_input.mean"] = torch.zeros(tensors["image_projection.weight"].size(1))
    tensors["image_input.scale"] = torch.ones(())
    if checkpoint.decoder is None:
        tensors |= _renamed(theirs, "img_pred_layer.proj", "image_classifier")
    return tensors
