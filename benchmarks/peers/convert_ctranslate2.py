"""Runs in the peers' environment: make a CTranslate2 model of our weights."""

import sys
from pathlib import Path

import ctranslate2
import numpy as np
from safetensors.numpy import load_file

weights, tokens = load_file("weights.safetensors"), Path("tokens").read_text("utf-8").split()


def set_norm(norm: object, name: str) -> None:
    norm.gamma, norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]


def set_block(
    block: object, linears: list[object], names: list[list[str]], layer: str, norm: str
) -> None:
    set_norm(block.layer_norm, f"{layer}.{norm}_residual.norm")
    for linear, parts in zip(linears, names, strict=True):
        linear.weight = np.concatenate([weights[f"{layer}.{part}.weight"] for part in parts])


pre_norm, (*layers, heads) = sys.argv[1] == "pre", map(int, sys.argv[2:])
inner = weights["encoder.0.feed_forward.2.weight"].shape[1]
gated = len(weights["encoder.0.feed_forward.0.weight"]) > inner
activation = ctranslate2.specs.Activation.SWISH if gated else ctranslate2.specs.Activation.RELU
spec = ctranslate2.specs.TransformerSpec.from_config(
    tuple(layers), heads, pre_norm=pre_norm, activation=activation, ffn_glu=gated
)
table = spec.decoder.projection.weight = weights["target_tokens.weight"]
spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
for side, stack in [("encoder", spec.encoder), ("decoder", spec.decoder)]:
    stack.position_encodings.encodings = weights["positions"]
    if pre_norm:
        set_norm(stack.layer_norm, f"{side}_norm")
    for number, layer in enumerate(stack.layer):
        name, own, ffn = f"{side}.{number}", layer.self_attention, layer.ffn
        joined = [["self_attention.query", "self_attention.key_value"], ["self_attention.output"]]
        set_block(own, own.linear, joined, name, "self")
        halves = [["feed_forward.0"], ["feed_forward.2"]]
        set_block(ffn, [ffn.linear_0, ffn.linear_1], halves, name, "feed_forward")
        if gated:
            ffn.linear_0.weight, ffn.linear_0_noact.weight = np.split(ffn.linear_0.weight, 2)
        if side == "decoder":
            apart = [[f"cross_attention.{part}"] for part in ("query", "key_value", "output")]
            set_block(layer.attention, layer.attention.linear, apart, name, "cross")
spec.register_source_vocabulary(tokens)
spec.register_target_vocabulary(tokens)
spec.validate()
spec.optimize()
Path("ctranslate2").mkdir()
spec.save("ctranslate2")
