"""Checkpoints in the layout of VTLM's authors, and their model's equations, written plainly."""

import math

import numpy as np
import torch
from torch.nn import functional as F

DIM, HEADS, LAYERS, POSITIONS, LABELS = 16, 2, 2, 40, 7
SPECIALS = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{n}>" for n in range(10))]
END, MASK = 1, 5


def random_state(words, feature_dim, *, decoder=False, box_bias=True):
    shapes = {
        "embeddings": (len(SPECIALS) + len(words), DIM),
        "position_embeddings": (POSITIONS, DIM),
        "lang_embeddings": (3, DIM),
    }
    with_bias = {
        "layer_norm_emb": (DIM,),
        "pred_layer.proj": shapes["embeddings"],
        "projector.linear": (DIM, feature_dim),
        "img_pred_layer.proj": (LABELS, DIM),
    }
    (with_bias if box_bias else shapes)["regional_encodings.linear"] = (DIM, 4)
    for i in range(LAYERS):
        for block in ["attentions", *["encoder_attn"] * decoder]:
            with_bias |= {f"{block}.{i}.{p}_lin": (DIM, DIM) for p in ("q", "k", "v", "out")}
        with_bias |= {f"layer_norm{n}.{i}": (DIM,) for n in ["1", "2", *["15"] * decoder]}
        with_bias |= {f"ffns.{i}.lin1": (4 * DIM, DIM), f"ffns.{i}.lin2": (DIM, 4 * DIM)}
    state = {
        f"{name}.weight": torch.randn(shape) / 3 for name, shape in (shapes | with_bias).items()
    }
    state |= {f"{name}.bias": torch.randn(shape[0]) / 3 for name, shape in with_bias.items()}
    state |= {name: 1 + state[name] for name in state if "norm" in name and "weight" in name}
    return state | {"pred_layer.proj.weight": state["embeddings.weight"]}


def checkpoint(words, lang2id, parts, **params):
    """`parts` are state dicts by their key."""
    params |= {"n_heads": HEADS, "lang2id": lang2id, "gelu_activation": True}
    params |= {"mask_scores": np.ones(len(words)), "word_pred_probs": torch.ones(3)}
    params["para_dataset"] = {("a", "b"): {"train": ("a.pth", "b.pth")}}
    dictionary = dict(enumerate([*SPECIALS, *words]))
    return parts | {
        "params": params,
        "dico_id2word": dictionary,
        "dico_word2id": {word: id_ for id_, word in dictionary.items()},
        "best_metrics": {"valid_ppl": np.float64(3.5)},
    }


def linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state.get(f"{name}.bias"))


def norm(state, name, x):
    return F.layer_norm(x, [DIM], state[f"{name}.weight"], state[f"{name}.bias"], 1e-12)


def attend(state, name, x, memory, causal=False):
    q, k, v = (
        linear(state, f"{name}.{part}_lin", rows).view(len(rows), HEADS, -1).transpose(0, 1)
        for part, rows in zip("qkv", (x, memory, memory), strict=True)
    )
    scores = q @ k.mT / math.sqrt(DIM // HEADS)
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
    return linear(state, f"{name}.out_lin", (scores.softmax(-1) @ v).transpose(0, 1).flatten(1))


def layers(state, x, memory=None):
    for i in range(LAYERS):
        x = norm(
            state,
            f"layer_norm1.{i}",
            x + attend(state, f"attentions.{i}", x, x, memory is not None),
        )
        if memory is not None:
            x = norm(state, f"layer_norm15.{i}", x + attend(state, f"encoder_attn.{i}", x, memory))
        inner = F.gelu(linear(state, f"ffns.{i}.lin1", x))
        x = norm(state, f"layer_norm2.{i}", x + linear(state, f"ffns.{i}.lin2", inner))
    return x


def embed(state, ids, language):
    x = state["embeddings.weight"][ids] + state["position_embeddings.weight"][: len(ids)]
    return norm(state, "layer_norm_emb", x + state["lang_embeddings.weight"][language])


def embed_regions(state, features, boxes, language, activation, masked=None):
    projected = activation(linear(state, "projector.linear", features))
    if masked is not None:
        projected[masked] = state["embeddings.weight"][MASK]
    place = activation(linear(state, "regional_encodings.linear", boxes))
    return projected + place + state["lang_embeddings.weight"][language]


def used_logits(state, hidden):
    """Our models have no rows for the special tokens that are never used."""
    logits = linear(state, "pred_layer.proj", hidden)
    logits[..., [4, *range(6, len(SPECIALS))]] = -math.inf
    return logits
