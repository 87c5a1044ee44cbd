"""What TLM and VTLM are shown, and what they compute from it."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from mmtkit.models.data.batches import pad
from mmtkit.models.data.masking import ALL_MASKED, joined, mask_at_random
from mmtkit.models.devices import seeded
from mmtkit.models.networks import Batch, Images, Sizes, Vtlm
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.training.objectives import MaskedObjective
from tests.support import END, MARKERS, MASK, PAD, SPECIAL

VOCABULARY, REGIONS, LABELS, CPU = 500, 12, 7, torch.device("cpu")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_batch(rows=32):
    def sentences():
        lengths = torch.randint(1, 20, [rows]).tolist()
        return pad(
            [torch.randint(MARKERS, VOCABULARY, [n]).tolist() for n in lengths], SPECIAL, CPU
        )

    padding = torch.arange(REGIONS) >= torch.randint(1, REGIONS + 1, [rows, 1])
    features, boxes = torch.randn(rows, REGIONS, 6), torch.rand(rows, REGIONS, 4)
    labels = torch.randint(LABELS, [rows, REGIONS])
    return Batch(sentences(), sentences(), Images(features, padding, boxes, labels))


def vtlm(preset="pretraining", **changes):
    sizes = {"dim": 16, "feed_forward_dim": 24, "heads": 2, "encoder_layers": 2}
    settings = resolve_recipe(Vtlm, 1, preset, None, sizes | changes).model
    return Vtlm(settings, Sizes(VOCABULARY, VOCABULARY, True, 6, LABELS)).eval()


def test_the_shares_are_as_specified_and_padding_is_never_chosen():
    tokens, regions = torch.zeros(5), torch.zeros(5)

    def tally(eligible, chosen, masked, changed):
        assert not (chosen & ~eligible).any()
        assert not ((masked | changed) & ~chosen).any()
        kinds = [eligible, chosen, masked, changed & ~masked, chosen & ~masked & ~changed]
        return torch.stack([kind.sum() for kind in kinds])

    network = vtlm()
    for _ in range(400):
        batch = random_batch()
        masked = mask_at_random(batch, network)
        before, after = joined(batch, END), torch.cat([masked.shown.source, masked.shown.target], 1)
        eligible = (before != PAD) & (torch.arange(before.size(1)) > 0)
        tokens += tally(eligible, masked.chosen_tokens, after == MASK, after != before)
        assert (after[(after != before) & (after != MASK)] >= MARKERS).all()

        images, shown = batch.images, masked.shown.images
        changed = (shown.features != images.features).any(-1)
        regions += tally(~images.padding, masked.chosen_regions, masked.masked_regions, changed)
        assert torch.isin(shown.features[changed], images.features[~images.padding]).all()
        assert shown.boxes is images.boxes
        assert shown.labels is images.labels
    for counts in (tokens, regions):
        assert counts[1] / counts[0] == pytest.approx(0.15, abs=0.004)
        assert (counts[2:] / counts[1]).tolist() == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


@pytest.mark.parametrize("region_mask", ["embedding", "zero"])
def test_a_masked_regions_feature_reaches_no_output(region_mask):
    """Not through its own place, and not by being lent to a swapped region."""
    network = vtlm(region_mask=region_mask, mask_rate=0.6)
    for seed in range(20):
        batch = random_batch(4)
        features = batch.images.features.requires_grad_()
        with seeded(CPU, seed):
            masked = mask_at_random(batch, network)
        states = torch.cat(network(masked.shown, masked.masked_regions), 1)
        (gradient,) = torch.autograd.grad((states * torch.randn_like(states)).sum(), features)
        assert masked.masked_regions.any()
        assert not gradient[masked.masked_regions].any()
        assert gradient[~masked.chosen_regions & ~batch.images.padding].any(-1).all()


@torch.no_grad()
def test_the_input_is_the_papers():
    network, batch = vtlm("hirasawa-pretraining", mask_rate=0.5), random_batch(1)
    masked = mask_at_random(batch, network, ALL_MASKED)
    assert masked.tokens[0].tolist() == [END, *batch.source[0], END, *batch.target[0]]
    table, layer, images = network.target_tokens.weight, network.input, batch.images
    projected = network.image_projection(images.features[0])
    projected[masked.masked_regions[0]] = table[MASK]
    expected = [projected + network.image_boxes(images.boxes[0]) + network.image_language.weight]
    for language, (ids,) in enumerate([masked.shown.source, masked.shown.target]):
        places = layer.positions.weight[: len(ids)]
        expected.append(layer.norm(table[ids] + places + layer.language.weight[language]))
    found, _ = network.embed(masked.shown, masked.masked_regions)
    torch.testing.assert_close(found[0], torch.cat(expected))


@torch.no_grad()
def test_padding_changes_nothing():
    network, batch = vtlm(), random_batch(1)
    shown = mask_at_random(batch, network).shown
    source, target = F.pad(shown.source, (0, 3)), F.pad(shown.target, (0, 2))
    noisy = shown.images.features.masked_fill(shown.images.padding[..., None], 99)
    padded = Batch(source, target, replace(shown.images, features=noisy))
    real = torch.cat([source, target], 1) != PAD
    torch.testing.assert_close(network(padded)[1][real], network(shown)[1][0])


@torch.no_grad()
def test_the_loss_is_two_plain_cross_entropies_and_nothing_chosen_costs_nothing():
    network, batch = vtlm(), random_batch()
    with seeded(CPU, 1):
        loss = MaskedObjective()(network, batch)
    with seeded(CPU, 1):
        masked = mask_at_random(batch, network)
    regions, text = network(masked.shown, masked.masked_regions)
    tokens = masked.tokens.masked_fill(~masked.chosen_tokens, -100)
    labels = batch.images.labels.masked_fill(~masked.chosen_regions, -100)
    expected = F.cross_entropy(network.logits(text).mT, tokens)
    expected += F.cross_entropy(network.image_classifier(regions).mT, labels)
    torch.testing.assert_close(loss.mean, expected)
    with torch.enable_grad():
        nothing = MaskedObjective()(vtlm(mask_rate=1e-12), batch)
        nothing.mean.backward()
    assert (nothing.mean.item(), nothing.tokens.item()) == (0, 0)
