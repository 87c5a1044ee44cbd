"""The path of `training.graphs`. All but the recording itself runs on a CPU too."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import models
from mmtkit.core import FeatureInfo, ImageBatch, Provenance
from mmtkit.core.team import ALONE
from mmtkit.models.data.batches import Examples
from mmtkit.models.data.fixed_shapes import LENGTHS, FixedShapes
from mmtkit.models.data.pairs import ParallelData, TokenArray
from mmtkit.models.devices import seeded
from mmtkit.models.kernels import use_kernels
from mmtkit.models.kernels.graphs import shape_of, tensors_of
from mmtkit.models.kernels.training import LARGE_WORK, training_kernels
from mmtkit.models.networks import ARCHITECTURES, NETWORKS, OBJECTIVES, Batch, Images, Sizes
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.training.gradients import Gradients
from mmtkit.models.training.objectives import MaskedObjective, TranslationObjective
from tests.support import SPECIAL, image_input, needs_gpu, train_tiny

CPU = torch.device("cpu")
every_network = pytest.mark.parametrize("name", [*ARCHITECTURES, *OBJECTIVES])


class Regions:
    """Image N has N % 4 + 1 regions."""

    info = FeatureInfo(100, 6, 4, Provenance("test"), ("a", "b", "c"))

    def __init__(self):
        self.threads = []

    def batch(self, ids):
        self.threads.append(threading.current_thread())
        counts = np.array([int(id_) % 4 + 1 for id_ in ids])
        values = np.stack([np.random.default_rng(int(id_)).random((4, 6)) for id_ in ids])
        values = values[:, : counts.max()]
        boxes = np.sort(values[..., :4]).astype(np.float32)
        padding = np.arange(counts.max()) >= counts[:, None]
        return ImageBatch(values, padding, boxes, (values[..., 0] * 3).astype(int))


def examples(lengths, name="concat"):
    rng, cls = np.random.default_rng(0), NETWORKS[name]
    sources, targets = (
        TokenArray.of(rng.integers(5, 30, n).tolist() for n in side)
        for side in (lengths, rng.permutation(lengths))
    )
    found = Examples(SPECIAL, sources if cls.reads_text else sources.blank(), targets)
    if not (cls.uses_images or cls.imagines):
        return found
    ids = list(map(str, range(len(lengths))))
    return replace(found, image_ids=ids, images=image_input(Regions()))


def build(name, **settings):
    torch.manual_seed(0)
    cls = NETWORKS[name]
    rates = {key: 0 for key in cls.settings_class.model_fields if key.endswith("dropout")}
    settings = {k: v for k, v in settings.items() if k in cls.settings_class.model_fields}
    settings |= {"dim": 16, "encoder_layers": 1, **rates}
    network = cls(cls.settings_class(**settings), Sizes(30, 30, True, 6, 3))
    return use_kernels(network), MaskedObjective if name in OBJECTIVES else TranslationObjective


def gradients(network, loss):
    return [loss.mean, loss.tokens, *torch.autograd.grad(loss.mean, list(network.parameters()))]


@given(st.lists(st.integers(1, 70), min_size=1, max_size=150), st.integers(60, 400))
def test_an_epoch_has_every_row_once_in_a_few_shapes_that_never_change(lengths, budget):
    data = FixedShapes(examples(lengths), budget, None)
    shapes = []
    for seed in (0, 1):
        epoch = data.epoch(np.random.default_rng(seed))
        assert sorted(np.concatenate(epoch)) == list(range(len(lengths)))
        batches = [data.batch(rows, CPU) for rows in epoch]
        assert all(b.target.numel() <= budget or len(b.target) == 1 for b in batches)
        shapes.append({shape_of(batch)[:-1] for batch in batches})
    assert shapes[0] == shapes[1]
    assert len(shapes[0]) <= np.searchsorted(LENGTHS, max(lengths) + 1) + 2


@every_network
@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_compiled_step_gives_the_plain_steps_gradients(name, bfloat16):
    network, objective = build(name, heads=1, norm="post", activation="swiglu")
    batch, found = examples([3, 9, 20, 20, 1, 6, 2, 2], name).batch(np.arange(8), CPU), []
    for tokens in (0, LARGE_WORK):
        with seeded(CPU, 1), training_kernels(network, tokens):
            with torch.autocast("cpu", torch.bfloat16, bfloat16):
                loss = objective(0.1)(network, batch).mean
            parts = torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)
        found.append(torch.cat([part.flatten() for part in parts if part is not None]))
    assert (found[1] - found[0]).norm() < (0.05 if bfloat16 else 1e-4) * found[0].norm()


@every_network
def test_the_fixed_step_gives_the_plain_steps_gradients(name):
    (network, objective), rows = build(name), np.array([0, 1, 4, 5])
    data = examples([3, 9, 20, 20, 1, 6, 2, 2], name)
    padded = FixedShapes(data, 400, None).batch(rows, CPU)
    # Masks are drawn for each place, so they are equal only in batches of one shape.
    plain = padded if name in OBJECTIVES else ParallelData(data, 400, None).batch(rows, CPU)
    found = []
    for batch, fixed in [(padded, True), (plain, False)]:
        with seeded(CPU, 1):
            found.append(gradients(network, objective(0.1, fixed)(network, batch)))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@every_network
def test_the_fixed_step_never_looks_at_a_value(name):
    """Tensors on the meta device have none, so whatever would make the host wait fails there."""
    network, objective = build(name)
    batch = FixedShapes(examples([3, 9, 5], name), 400, None).batch(np.arange(3), CPU)
    source, target, *images = (None if t is None else t.to("meta") for t in tensors_of(batch))
    batch = Batch(source, target, Images(*images) if images else None)
    network.to("meta")
    objective(0.1, True)(network, batch).mean.backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    with pytest.raises((NotImplementedError, RuntimeError)):
        objective(0.1, False)(network, batch)


@pytest.mark.parametrize("translated", [True, False])
@pytest.mark.parametrize("pieces", [2, 3, 8])
def test_imaginations_loss_and_gradients_do_not_depend_on_the_pieces(pieces, translated):
    data, found = examples([3, 9, 20, 20, 1, 6, 2, 2], "imagination"), []
    data = data if translated else replace(data, targets=data.targets.blank())
    for count in (1, pieces):
        network, objective = build("imagination")
        overrides = {"micro_batches": count, "precision": "float32"}
        settings = resolve_recipe(type(network), 1, overrides=overrides).training
        step = Gradients(network, objective(0.1), ParallelData(data, 400, None), settings, ALONE)
        found.append([step(np.arange(8), None, 1, 1), *(p.grad for p in network.parameters())])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["transformer", "imagination"])
def test_a_reversed_step_in_pieces_is_a_step_on_the_swapped_corpus(name):
    data, found = examples([3, 9, 20, 20, 1, 6, 2, 2], name), []
    swapped = replace(data, sources=data.targets, targets=data.sources)
    for pairs, pieces, reverse in [(swapped, 1, False), (data, 3, True)]:
        network, objective = build(name)
        overrides = {"micro_batches": pieces, "precision": "float32"}
        settings = resolve_recipe(type(network), 1, overrides=overrides).training
        step = Gradients(network, objective(0.1), ParallelData(pairs, 400, None), settings, ALONE)
        loss = step(np.arange(8), None, 1, 1, reverse=reverse)
        found.append([loss, *(p.grad for p in network.parameters())])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_the_geometric_bias_is_laid_out_for_fused_attention():
    (network, _), data = build("object-relation"), examples([3] * 4, "object-relation")
    strides = []
    network.encoder[0].register_forward_pre_hook(lambda _, x: strides.append(x[1].stride(-1)))
    network.encode(data.batch(np.arange(4), CPU))
    assert strides == [1]


def test_the_gru_encoder_runs_outside_a_gpus_mixed_precision(monkeypatch):
    (network, _), seen, forward = build("gru"), [], torch.nn.GRU.forward

    def watched(*arguments):
        seen.append(torch.is_autocast_enabled("cuda"))
        return forward(*arguments)

    monkeypatch.setattr(torch.nn.GRU, "forward", watched)
    torch.set_autocast_enabled("cuda", True)  # `torch.autocast` turns itself off without a GPU
    try:
        network.encode(examples([3], "gru").batch(np.arange(1), CPU))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert seen == [False, False]


def test_the_next_steps_images_are_read_ahead_and_only_once():
    (network, objective), data = build("concat"), examples([3] * 8)
    settings = resolve_recipe(type(network), 1, overrides={"graphs": True}).training
    step = Gradients(network, objective(0, True), FixedShapes(data, 400, None), settings, ALONE)
    first, second = np.arange(8).reshape(2, 4)
    step(first, second, 1, 1)
    step(second, None, 1, 2)
    assert [thread is threading.current_thread() for thread in data.images.store.threads] == [
        True,
        False,
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_it_learns_the_scenes(scenes, tmp_path, device):
    settings = {"max_steps": 250, "valid_every": 250, "dropout": 0, "graphs": True}
    train_tiny("gated", scenes.train, scenes.val, scenes.store, tmp_path, settings, device=device)
    assert models.read_summary(tmp_path)["valid_bleu"] > 60


@needs_gpu
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_replayed_graph_gives_the_gradients_of_a_plain_run(name):
    found = []
    for graphs in (True, False):
        network, objective = build(name)
        settings = resolve_recipe(type(network), 1, overrides={"graphs": graphs}).training
        data = FixedShapes(examples([3] * 12, name), 400, None)
        step = Gradients(network.cuda(), objective(0.1, True), data, settings, ALONE)
        for number, rows in enumerate(np.arange(12).reshape(3, 4)):
            step.clear()
            loss = step(rows, None, 1, number)
        found.append([loss, *(parameter.grad for parameter in network.parameters())])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)
