"""Each fast piece equals the plain one that it stands for."""

import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from mmtkit.models.kernels import use_kernels
from mmtkit.models.kernels.compiled_layers import compiled_continuations
from mmtkit.models.kernels.dropout import TABLE, FastDropout
from mmtkit.models.kernels.linear import FastLinear, in_precision, linear
from mmtkit.models.kernels.lora import FastLora
from mmtkit.models.kernels.loss import output_loss
from mmtkit.models.kernels.selection import best_continuations
from mmtkit.models.networks import (
    ARCHITECTURES,
    Batch,
    Images,
    Sizes,
    Transformer,
    TransformerSettings,
)
from mmtkit.models.networks.attention import Attention, padding_bias
from mmtkit.models.networks.layers import EncoderSettings, InputEmbedding
from mmtkit.models.training.optimizers import StackedMuon


def loss_inputs(tokens, with_bias, dtype):
    torch.manual_seed(tokens)
    shapes = [(tokens, 8), (50, 8), (50,)][: 2 + with_bias]
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    return inputs, torch.randint(50, (tokens,))


def both_losses(inputs, targets, smoothing, autocast=False):
    hidden, weight, bias = [*inputs, None][:3]
    logits = F.linear(hidden, weight, bias)
    plain = F.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        fast = output_loss(hidden, weight, bias, targets, smoothing)
    return ([loss, *torch.autograd.grad(loss / 3, inputs)] for loss in (fast, plain))


@given(st.integers(1, 600), st.booleans(), st.sampled_from([0, 0.1]))
def test_the_chunked_loss_and_its_gradients(tokens, with_bias, smoothing):
    fast, plain = both_losses(*loss_inputs(tokens, with_bias, torch.float64), smoothing)
    torch.testing.assert_close(fast, plain)


def test_the_chunked_loss_in_bfloat16():
    fast, plain = both_losses(*loss_inputs(600, True, torch.float32), 0.1, autocast=True)
    for ours, theirs in zip(fast, plain, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("lead", [-200, 7, 30])
def test_the_chunked_loss_of_a_hopeless_token_and_of_a_sure_one(lead, autocast):
    hidden, weight = torch.ones(1, 1), torch.tensor([[0.0], [lead]], requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = output_loss(hidden, weight, None, torch.tensor([1]))
    assert loss.item() == pytest.approx(math.log1p(math.exp(-lead)), rel=0.01, abs=0)
    miss = 1 / (1 + math.exp(lead))
    (grad,) = torch.autograd.grad(loss, weight)
    assert grad[:, 0].tolist() == pytest.approx([miss, -miss], rel=0.01, abs=0)


@pytest.mark.parametrize("keys", [5, 20, 100])
def test_fast_attention_equals_the_plain_one(keys):
    torch.manual_seed(0)
    plain = Attention(16, 4, bias=True, dropout=0)
    x, memory = torch.randn(2, 3, 16), torch.randn(2, keys, 16)
    bias = padding_bias(torch.arange(keys) >= torch.tensor([[2], [keys]]))
    found = [
        [layer(x, layer.project(memory), bias), *layer.with_weights(x, layer.project(memory), bias)]
        for layer in (plain, use_kernels(copy.deepcopy(plain)))
    ]
    torch.testing.assert_close(*found)
    torch.testing.assert_close(found[0][0], found[0][1])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_network_with_kernels_equals_the_plain_one_and_keeps_its_names(arch):
    torch.manual_seed(0)
    cls = ARCHITECTURES[arch]
    plain = cls(cls.settings_class(dim=16), Sizes(30, 30, True, 6)).eval()
    assert not any("kernels" in type(module).__module__ for module in plain.modules())
    fast = use_kernels(copy.deepcopy(plain))
    assert any("kernels" in type(module).__module__ for module in fast.modules())
    assert list(fast.state_dict()) == list(plain.state_dict())
    images = Images(torch.randn(9, 4, 6), torch.zeros(9, 4, dtype=torch.bool), torch.rand(9, 4, 4))
    batch = Batch(torch.randint(5, 30, (9, 21)), torch.randint(5, 30, (9, 21)), images)

    def results(network):
        logits = network.logits(network.teacher_forced(batch.target, network.encode(batch)))
        grads = torch.autograd.grad(logits.square().mean(), network.parameters(), allow_unused=True)
        with torch.no_grad():
            state = network.start(network.encode(batch))
            steps = [network.logits(network.step(t, state)) for t in batch.target.split(1, 1)]
        return logits, grads, steps

    torch.testing.assert_close(results(fast), results(plain), atol=1e-4, rtol=1e-3)


@given(st.integers(0, 9), st.integers(1, 20))
def test_padded_rows_change_no_product_and_no_gradient(batch, length):
    torch.manual_seed(0)
    layer, x = FastLinear(8, 6), torch.randn(batch, length, 8, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = layer(x), torch.nn.Linear.forward(layer, x)
    fast, plain = (
        [y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])] for y in outputs
    )
    torch.testing.assert_close(fast, plain, rtol=0.02, atol=0.02)


@given(st.integers(30, 70), st.booleans())
@torch.no_grad()
def test_a_product_by_onednn_equals_a_plain_one(sentences, with_bias):
    torch.manual_seed(0)
    inputs = torch.randn(sentences, 5, 16), torch.randn(1200, 16), torch.randn(1200)
    inputs = *inputs[:2], inputs[2] if with_bias else None
    torch.testing.assert_close(linear(*inputs), F.linear(*inputs))


@pytest.mark.parametrize("selection", [best_continuations, compiled_continuations])
@given(
    st.integers(10, 3000), st.integers(1, 5), st.integers(1, 10), st.sampled_from([0, 0.5, 0.9999])
)
def test_the_best_continuations_are_the_best(selection, width, beams, count, ruled_out):
    torch.manual_seed(width)
    shape, scores = (4, beams, width), torch.randn(4, beams)
    values = torch.randn(shape).masked_fill(torch.rand(shape) < ruled_out, -torch.inf)
    values[0], values[1] = values[0].sort().values, values[1].sort(descending=True).values
    scores[2, 1:] = -torch.inf
    rows = torch.randperm(4 * beams)
    shuffled = values.flatten(0, 1)[rows.argsort()]
    best, beam, token = selection(scores, shuffled, rows.view(4, beams), count)
    totals, places = (values + scores[..., None]).flatten(1), beam * width + token
    assert torch.equal(best, totals.topk(count).values)
    for own, found, chosen in zip(totals, best, places, strict=True):
        real = found > -torch.inf
        assert torch.equal(found[real], own[chosen[real]])
        assert len(chosen[real].unique()) == real.sum()


@pytest.mark.parametrize("keys", [5, 100])
def test_attention_in_bfloat16_equals_that_in_float32(keys):
    torch.manual_seed(0)
    attention = Attention(16, 4, bias=True, dropout=0)
    x, memory = torch.randn(2, 3, 16), torch.randn(2, keys, 16)
    bias = padding_bias(torch.arange(keys) >= torch.tensor([[2], [keys]]))
    plain = attention(x, attention.project(memory), bias)
    with torch.autocast("cpu", torch.bfloat16):
        fast = use_kernels(attention)(x, attention.project(memory), bias)
    torch.testing.assert_close(fast.float(), plain, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("rate", [1e-6, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_in_every_place_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = FastDropout(rate)(torch.ones(100_001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert FastDropout(rate).eval()(dropped) is dropped


@pytest.mark.parametrize("size", [10_000, TABLE + 5])
def test_two_dropout_masks_are_independent_and_follow_the_seed(size):
    def two():
        torch.manual_seed(0)
        return torch.stack([FastDropout(0.5)(torch.ones(size)) for _ in range(2)])

    masks = two()
    assert masks.prod(0).mean().item() == pytest.approx(1, abs=0.1)
    assert torch.equal(masks, two())


def test_token_dropout_hides_whole_tokens_and_keeps_their_positions():
    torch.manual_seed(0)
    embed = InputEmbedding(EncoderSettings(dim=8, dropout=0, token_dropout=0.25))
    vectors = torch.randn(400, 10, 8)
    trained = embed(vectors)
    hidden, kept = ((trained == embed.eval()(x)).all(-1) for x in (0 * vectors, vectors))
    assert (hidden ^ kept).all()
    assert hidden.float().mean().item() == pytest.approx(0.25, abs=0.03)


def test_gradients_through_the_steps_equal_the_teacher_forced_ones():
    torch.manual_seed(0)
    network = use_kernels(Transformer(TransformerSettings(dim=8), Sizes(9, 9, True))).eval()
    tokens, weight = torch.randint(5, 9, (2, 18)), network.target_tokens.weight
    state = network.start(memory := network.encode(Batch(tokens)))
    stepped = torch.cat([network.step(column, state) for column in tokens.split(1, 1)], 1)
    fast, plain = (
        torch.autograd.grad(hidden[..., 0].sum(), weight, retain_graph=True)
        for hidden in (stepped, network.decode(tokens, memory))
    )
    torch.testing.assert_close(fast, plain, rtol=1e-3, atol=1e-3)


def test_stacked_muon_equals_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(16, 16), (16, 16), (32, 16), (8, 16)]]
    ours, theirs = ([torch.nn.Parameter(w.clone()) for w in start] for _ in range(2))
    optimizers = [
        StackedMuon(ours, 0.02, 0.1, torch.bfloat16),
        torch.optim.Muon(theirs, 0.02, weight_decay=0.1),
    ]
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for first, a, b in zip(start, ours, theirs, strict=True):
        assert (a - b).norm() < 0.05 * (b - first).norm()


def test_a_frozen_weight_is_cast_once_and_again_when_it_changes():
    weight = torch.randn(3, 4)
    cast = in_precision(weight, torch.bfloat16)
    assert in_precision(weight, torch.bfloat16) is cast
    weight.add_(1)
    assert torch.equal(in_precision(weight, torch.bfloat16), weight.bfloat16())


@pytest.mark.parametrize("bfloat16", [False, True])
def test_fast_lora_equals_pefts(bfloat16):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, lora_alpha=6, target_modules=["0"], init_lora_weights=False)
    plain = peft.inject_adapter_in_model(config, torch.nn.Sequential(torch.nn.Linear(8, 6)))
    fast = use_kernels(copy.deepcopy(plain))
    fast[0].__class__ = FastLora
    x, results = torch.randn(3, 5, 8, requires_grad=True), []
    for network in (plain, fast):
        with torch.autocast("cpu", torch.bfloat16, bfloat16):
            output = network(x)
        trained = [weight for weight in network.parameters() if weight.requires_grad]
        results.append([output, *torch.autograd.grad(output.sum(), [x, *trained])])
    tolerance = {"atol": 0.1, "rtol": 0.05} if bfloat16 else {}
    torch.testing.assert_close(*results, **tolerance)
