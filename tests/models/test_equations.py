"""The recurrent decoders and the captioner's geometry, against plain restatements."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from mmtkit.models.networks import ARCHITECTURES, Batch, Images, Sizes
from mmtkit.models.networks.object_relation import box_relations
from mmtkit.models.networks.recurrent import BidirectionalLayer
from tests.support import END, PAD, START

DIM, EMBEDDING, IMAGE = 8, 6, 5


def build(arch, **settings):
    torch.manual_seed(0)
    cls = ARCHITECTURES[arch]
    return cls(cls.settings_class(dim=DIM, **settings), Sizes(20, 20, True, IMAGE)).eval()


@pytest.fixture
def batch():
    torch.manual_seed(1)
    corners = torch.rand(1, 4, 2) * 0.4
    boxes = torch.cat([corners, corners + 0.1 + torch.rand(1, 4, 2) * 0.3], -1)
    images = Images(torch.randn(1, 4, IMAGE), torch.zeros(1, 4, dtype=torch.bool), boxes)
    return Batch(torch.tensor([[7, 8, 9, END, PAD]]), torch.tensor([[10, 11, END]]), images)


def gru_cell(cell, input_weight, x, state):
    reference = torch.nn.GRUCell(len(x), DIM)
    weights = [input_weight, cell.state.weight, cell.input.bias, cell.state.bias]
    reference.load_state_dict(dict(zip(reference.state_dict(), weights, strict=True)))
    return reference(x, state)


def attend(attention, state, items):
    u, big_u, big_w = attention.score.weight[0], attention.query.weight, attention.key.weight
    weights = torch.stack([u @ torch.tanh(big_u @ state + big_w @ item) for item in items]).softmax(
        0
    )
    return sum(weight * item for weight, item in zip(weights, items, strict=True))


@torch.no_grad()
@pytest.mark.parametrize("arch", ["gru", "doubly-attentive"])
def test_decoder_steps_equal_the_equations(arch, batch):
    net = build(arch, embedding_dim=EMBEDDING, scale_embeddings=False, tie_output=False)
    memory = net.encode(batch)
    h, regions, state = memory.states[0, :4], batch.images.features[0], net.start(memory)
    l_s, l_w, l_c = net.readout.weight.split([DIM, EMBEDDING, DIM], 1)
    last_states = torch.cat([h[-1, : DIM // 2], h[0, DIM // 2 :]])
    s = torch.tanh(net.first_state(h.mean(0) if arch == "gru" else last_states))
    for token in (START, 10):
        e = net.target_tokens.weight[token]
        proposal = gru_cell(net.first_cell, net.first_cell.input.weight, e, s)
        c = attend(net.attention, proposal, h)
        if arch == "gru":
            s = gru_cell(net.second_cell, net.second_cell.input.weight, c, proposal)
            deep = l_s @ s + l_w @ e + l_c @ c
        else:
            beta = torch.sigmoid(net.image_gate.weight[0] @ s + net.image_gate.bias[0])
            i = beta * attend(net.image_attention, proposal, regions)
            both = torch.cat([net.second_cell.input.weight, net.image_to_cell.weight], 1)
            s = gru_cell(net.second_cell, both, torch.cat([c, i]), proposal)
            deep = l_s @ s + l_w @ e + l_c @ c + net.image_readout.weight @ i
        logits = net.logits(net.step(torch.tensor([[token]]), state))[0, 0]
        torch.testing.assert_close(logits, net.output_tokens.weight @ torch.tanh(deep))


def test_the_encoder_layer_equals_torchs_packed_bidirectional_gru():
    torch.manual_seed(0)
    ours, theirs = (
        BidirectionalLayer(3, 8),
        torch.nn.GRU(3, 4, batch_first=True, bidirectional=True),
    )
    backwards = {f"{name}_reverse": w for name, w in ours.backwards.state_dict().items()}
    theirs.load_state_dict(ours.forwards.state_dict() | backwards)
    x, lengths = torch.randn(3, 5, 3), torch.tensor([5, 3, 1])
    expected, _ = pad_packed_sequence(theirs(pack_padded_sequence(x, lengths, True))[0], True)
    real = torch.arange(5) < lengths[:, None]
    torch.testing.assert_close(ours(x, lengths)[real], expected[real])


def test_box_relations_equal_the_equations():
    boxes = torch.tensor([[[0.0, 0.2, 0.4, 0.4], [0.5, 0.1, 0.6, 0.5]]], dtype=torch.float64)
    g = [math.log(0.35 / 0.4), math.log(0.001), math.log(0.4 / 0.1), math.log(0.2 / 0.4)]
    z = [100 * g_k / 1000 ** (i / 8) for g_k in g for i in range(8)]
    expected = [*map(math.sin, z), *map(math.cos, z)]
    assert box_relations(boxes)[0, 0, 1].tolist() == pytest.approx(expected, abs=1e-4)


def test_moving_one_box_changes_the_captioners_output_and_shifting_all_does_not(batch):
    net = build("object-relation")

    def logits(shift):
        moved = replace(batch, images=replace(batch.images, boxes=batch.images.boxes + shift))
        return net.logits(net.teacher_forced(batch.target, net.encode(moved)))

    shift = torch.tensor([0.125, 0.0625, 0.125, 0.0625])
    assert (logits(shift) - logits(0)).abs().max() < 1e-4
    assert (logits(shift * torch.eye(4)[:, :1]) - logits(0)).abs().max() > 1e-2


def test_the_imagination_loss_equals_its_equation():
    net = build("imagination", translation_weight=0.25)
    images = Images(
        torch.randn(3, 1, IMAGE), torch.zeros(3, 1, dtype=torch.bool), torch.ones(3, 1, 4)
    )
    batch = Batch(torch.tensor([[7, END], [8, END], [9, END]]), None, images)
    memory, v = net.encode(batch), images.features[:, 0]
    p = torch.tanh(memory.states.mean(1) @ net.image_prediction.weight.T)
    expected = sum(
        (
            0.1 - torch.cosine_similarity(p[n], v[n], 0) + torch.cosine_similarity(p[n], v[m], 0)
        ).relu()
        for n in range(3)
        for m in range(3)
        if m != n
    )
    torch.testing.assert_close(net.extra_loss(batch, memory), 0.75 * expected / 6)
