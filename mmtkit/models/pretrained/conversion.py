"""The weights of a translator of transformers, put into our own layers."""

from typing import Any

import torch
from torch import Tensor, nn

from mmtkit.models.networks.attention import Attention
from mmtkit.models.networks.layers import DecoderLayer, EncoderLayer, TransformerSettings
from mmtkit.models.networks.pretrained import Backbone, Prompt, RelativePositions, Stack


class GatedFeedForward(nn.Module):
    """That of T5 1.1 and Flan-T5 (Shazeer, 2020)."""

    def __init__(self, gate: nn.Module, activation: nn.Module, up: nn.Module, down: nn.Module):
        super().__init__()
        self.gate, self.activation, self.up, self.down = gate, activation, up, down

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.gate(x)) * self.up(x))


@torch.no_grad()
def to_backbone(model: Any, prompt: Prompt, copy_prompt: Prompt) -> Backbone:
    """It takes over the weights of `model`, which cannot be used afterwards."""
    config, encoder, decoder = model.config, model.get_encoder(), model.get_decoder()
    target = decoder.embed_tokens.weight
    to_stack = _t5_stack if config.model_type == "t5" else _bart_stack
    # Since transformers 5, an attribute of its own says so.
    scales = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    bias = getattr(model, "final_logits_bias", None)

    def unless_shared(weight: Tensor) -> nn.Embedding | None:
        return None if weight.data_ptr() == target.data_ptr() else _table(weight)

    return Backbone(
        encoder=to_stack(encoder, config, is_decoder=False),
        decoder=to_stack(decoder, config, is_decoder=True),
        target_tokens=_table(target),
        source_tokens=unless_shared(encoder.embed_tokens.weight),
        output_tokens=unless_shared(model.lm_head.weight),
        output_bias=bias[0] if bias is not None and bias.any() else None,
        output_scale=config.d_model**-0.5 if config.model_type == "t5" and scales else 1.0,
        prompt=prompt,
        copy_prompt=copy_prompt,
    )


def _t5_stack(stack: Any, config: Any, *, is_decoder: bool) -> Stack:
    def norm(theirs: Any) -> Any:
        ours = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        ours.weight = theirs.weight
        return ours

    def fill(ours: Attention, theirs: Any) -> None:
        # T5 does not divide its scores by the root of a head's width, so undo that in advance.
        theirs.q.weight = nn.Parameter(theirs.q.weight * config.d_kv**0.5)
        _fill_attention(ours, config.num_heads, theirs, "q", "k", "v", "o")

    layers = []
    for block in stack.block:
        layer: Any = _empty_layer(is_decoder, "pre")
        first, last = block.layer[0], block.layer[-1]
        fill(layer.self_attention, first.SelfAttention)
        layer.self_residual.norm = norm(first.layer_norm)
        if is_decoder:
            fill(layer.cross_attention, block.layer[1].EncDecAttention)
            layer.cross_residual.norm = norm(block.layer[1].layer_norm)
        dense = last.DenseReluDense
        if config.is_gated_act:
            layer.feed_forward = GatedFeedForward(dense.wi_0, dense.act, dense.wi_1, dense.wo)
        else:
            layer.feed_forward = nn.Sequential(dense.wi, dense.act, dense.wo)
        layer.feed_forward_residual.norm = norm(last.layer_norm)
        layers.append(layer)

    attention, reach = stack.block[0].layer[0].SelfAttention, config.relative_attention_max_distance
    buckets = attention._relative_position_bucket(
        torch.arange(-reach, reach + 1),
        not is_decoder,
        config.relative_attention_num_buckets,
        reach,
    )
    relative = RelativePositions(attention.relative_attention_bias, buckets)
    return Stack(layers, relative_positions=relative, final_norm=norm(stack.final_layer_norm))


def _bart_stack(stack: Any, config: Any, *, is_decoder: bool) -> Stack:
    """Marian, mBART, M2M-100 and NLLB share BART's layers."""
    heads = config.decoder_attention_heads if is_decoder else config.encoder_attention_heads
    projections = "q_proj", "k_proj", "v_proj", "out_proj"
    layers = []
    for theirs in stack.layers:
        layer: Any = _empty_layer(is_decoder, "post" if config.model_type == "marian" else "pre")
        _fill_attention(layer.self_attention, heads, theirs.self_attn, *projections)
        layer.self_residual.norm = theirs.self_attn_layer_norm
        if is_decoder:
            _fill_attention(layer.cross_attention, heads, theirs.encoder_attn, *projections)
            layer.cross_residual.norm = theirs.encoder_attn_layer_norm
        layer.feed_forward = nn.Sequential(theirs.fc1, theirs.activation_fn, theirs.fc2)
        layer.feed_forward_residual.norm = theirs.final_layer_norm
        layers.append(layer)

    table = stack.embed_positions
    if config.model_type == "mbart":
        positions: Tensor = nn.Parameter(table.weight[table.offset :])
    elif config.model_type == "marian":
        positions = table.weight.detach()
    else:  # M2M-100 counts from after its padding id
        positions = table.weights[config.pad_token_id + 1 :]
    return Stack(
        layers,
        scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        positions=positions,
        embedding_norm=getattr(stack, "layernorm_embedding", None),
        final_norm=getattr(stack, "layer_norm", None),
    )


def _empty_layer(is_decoder: bool, norm: Any) -> EncoderLayer:
    """Each of its weights is to be replaced."""
    with torch.device("meta"):
        return (DecoderLayer if is_decoder else EncoderLayer)(TransformerSettings(norm=norm))


def _fill_attention(ours: Attention, heads: int, theirs: nn.Module, *names: str) -> None:
    """`names` are those of their query, key, value and output layers."""
    query, key, value, output = (getattr(theirs, name) for name in names)
    both = nn.Linear(key.in_features, 2 * key.out_features, key.bias is not None, device="meta")
    both.weight = nn.Parameter(torch.cat([key.weight, value.weight]))
    if key.bias is not None:
        both.bias = nn.Parameter(torch.cat([key.bias, value.bias]))
    ours.heads, ours.query, ours.key_value, ours.output = heads, query, both, output
    for name in names:  # so that the keys and values are not held twice
        delattr(theirs, name)


def _table(weight: Tensor) -> nn.Embedding:
    return nn.Embedding.from_pretrained(weight.detach(), freeze=False)
