"""The compiled layers of a long training give the losses and gradients of the plain ones."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from mmtkit.models.kernels import use_kernels
from mmtkit.models.kernels.linear import MANY_ROWS
from mmtkit.models.kernels.loss import output_loss
from mmtkit.models.kernels.training import LARGE_WORK, training_kernels
from mmtkit.models.kernels.training_layers import (
    TrainingAttention,
    TrainingResidual,
    TrainingSwiGlu,
    TrainingTiedLinear,
)
from mmtkit.models.networks import Batch, Sizes, Transformer
from mmtkit.models.networks.attention import Attention, causal_bias, padding_bias
from mmtkit.models.networks.layers import EncoderSettings, Residual, SwiGlu, TransformerSettings
from mmtkit.models.training.objectives import TranslationObjective

FEW = settings(max_examples=25, deadline=None, derandomize=True)


def as_class(cls, module):
    twin = use_kernels(copy.deepcopy(module))
    twin.__class__ = cls
    return twin


def value_and_gradients(module, call, inputs, bfloat16=False):
    inputs = [x.clone().requires_grad_() for x in inputs]
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        value = call(module, *inputs).float()
    weights = torch.randn(value.shape, generator=torch.Generator().manual_seed(2))
    return value, *torch.autograd.grad((value * weights).sum(), [*inputs, *module.parameters()])


def assert_alike(found, wanted, bfloat16=False):
    for one, other in zip(found, wanted, strict=True):
        error = 0.03 if bfloat16 else 1e-4
        assert (one - other).norm() <= error * (other.norm() + 1)


@FEW
@given(
    sentences=st.integers(1, 40),
    count=st.integers(1, 20),
    length=st.integers(1, 35),
    heads=st.integers(1, 3),
    width=st.sampled_from([16, 48, 8]),
    hides=st.sampled_from(["nothing", "padding", "future", "by head"]),
    bfloat16=st.booleans(),
)
def test_attention(sentences, count, length, heads, width, hides, bfloat16):
    torch.manual_seed(0)
    dim, length = heads * width, count if hides == "future" else length
    plain = Attention(dim, heads, bias=False, dropout=0)
    inputs = torch.randn(sentences, count, dim), torch.randn(sentences, length, dim)
    bias = {
        "nothing": None,
        "padding": padding_bias(torch.arange(length) > torch.randint(length, (sentences, 1))),
        "future": causal_bias(length, torch.device("cpu")),
        "by head": torch.randn(sentences, heads, count, length),
    }[hides]

    def attend(attention, x, memory):
        return attention(x, attention.project(memory), bias)

    found = value_and_gradients(as_class(TrainingAttention, plain), attend, inputs, bfloat16)
    assert_alike(found, value_and_gradients(plain, attend, inputs), bfloat16)


def test_attention_refuses_a_bias_of_another_shape():
    attention = as_class(TrainingAttention, Attention(16, 1, bias=False, dropout=0))
    x = torch.randn(4, 3, 16)
    with pytest.raises(RuntimeError, match="broadcast"):
        attention(x, attention.project(x), torch.zeros(2, 1, 1, 3))


@FEW
@given(
    sentences=st.integers(1, 40),
    dim=st.sampled_from([4, 20, 128]),
    norm=st.sampled_from(["pre", "post"]),
    dropout=st.sampled_from([0, 0.5]),
    bfloat16=st.booleans(),
)
def test_residual(sentences, dim, norm, dropout, bfloat16):
    torch.manual_seed(0)
    plain = use_kernels(Residual(EncoderSettings(dim=dim, norm=norm, dropout=dropout)))
    for parameter in plain.parameters():
        nn.init.normal_(parameter)
    inputs = [3 * torch.randn(sentences, 3, dim) + 1]

    def run(residual, x):
        return residual(x, torch.sin)

    found = value_and_gradients(as_class(TrainingResidual, plain), run, inputs, bfloat16)
    assert_alike(found, value_and_gradients(plain, run, inputs), bfloat16)


@FEW
@given(rows=st.integers(1, 9), width=st.integers(1, 70), bfloat16=st.booleans())
def test_swiglu(rows, width, bfloat16):
    torch.manual_seed(0)
    inputs = [torch.randn(2, rows, 2 * width) * torch.tensor([1, 100])[:, None, None]]

    def run(layer, x):
        return layer(x.bfloat16() if bfloat16 else x)

    found = value_and_gradients(TrainingSwiGlu(), run, inputs)
    assert_alike(found, value_and_gradients(SwiGlu(), run, inputs), bfloat16)


@FEW
@given(
    tokens=st.integers(1, 600),
    vocabulary=st.integers(2, 300),
    sharpness=st.sampled_from([0.1, 1, 30]),
    bfloat16=st.booleans(),
)
def test_cross_entropy(tokens, vocabulary, sharpness, bfloat16):
    torch.manual_seed(0)
    layer, targets = nn.Linear(8, vocabulary), torch.randint(vocabulary, (tokens,))
    inputs = [sharpness * torch.randn(tokens, 8)]

    def compiled(layer, x):
        return output_loss(x, layer.weight, layer.bias, targets, 0.1, TrainingTiedLinear.misses)

    def plain(layer, x):
        return F.cross_entropy(layer(x), targets, reduction="sum", label_smoothing=0.1)

    found = value_and_gradients(layer, compiled, inputs, bfloat16)
    assert_alike(found, value_and_gradients(layer, plain, inputs), bfloat16)


@pytest.mark.parametrize("rows", [MANY_ROWS, MANY_ROWS + 37])
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_a_large_linear_layer(rows, bfloat16, bias):
    plain, inputs = nn.Linear(96, 160, bias), [torch.randn(1, rows, 96)]
    fast = use_kernels(copy.deepcopy(plain))
    found = value_and_gradients(fast, type(fast).forward, inputs, bfloat16)
    assert_alike(found, value_and_gradients(plain, nn.Linear.forward, inputs), bfloat16)


def small_network():
    torch.manual_seed(0)
    sizes = {"dim": 32, "heads": 2, "encoder_layers": 2, "decoder_layers": 2}
    network = Transformer(TransformerSettings(**sizes, dropout=0.2), Sizes(30, 30, True))
    return use_kernels(network)


def loss_of(network):
    tokens = torch.randint(4, 30, (2, 50, 7), generator=torch.Generator().manual_seed(0))
    tokens[:, ::3, 5:] = network.special_ids.pad
    return TranslationObjective(0.1)(network, Batch(*tokens)).mean


def test_a_whole_network_has_the_same_gradients_and_gets_its_layers_back():
    network = small_network()
    kinds = [type(module) for module in network.modules()]
    wanted = value_and_gradients(network, loss_of, [])
    with training_kernels(network, LARGE_WORK):
        assert type(network.encoder[0].self_attention) is TrainingAttention
        assert_alike(value_and_gradients(network, loss_of, []), wanted)
    assert [type(module) for module in network.modules()] == kinds


def test_a_short_training_compiles_nothing():
    network = small_network()
    with training_kernels(network, 1000):
        assert type(network.encoder[0].self_residual) is Residual


@pytest.mark.parametrize("threads", [1, 2])
def test_torch_keeps_its_number_of_threads(threads):
    network, before = small_network(), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with training_kernels(network, LARGE_WORK):
            loss_of(network).backward()
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
