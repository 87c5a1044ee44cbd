"""What every architecture must do. Our tests hold ours to it, and yours can call it too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.core import InputError, MmtkitError
from mmtkit.models.architectures import find_architecture
from mmtkit.models.data.batches import pad
from mmtkit.models.devices import seeded
from mmtkit.models.kernels import use_kernels
from mmtkit.models.networks import Batch, Images, Network, Sizes
from mmtkit.models.tokenizer import SpecialIds
from mmtkit.models.training.objectives import TranslationObjective

SPECIAL = SpecialIds()
VOCABULARY, IMAGE_DIM, LABELS = 30, 48, 5
LONG = 22  # tokens: enough for a decoder's cache to grow
ROUNDING = 1e-4


def check_architecture(
    arch: str | type[Network], settings: Mapping[str, Any] | None = None, device: str = "cpu"
) -> None:
    """Raise an error that names each rule that an untrained network of these `settings` breaks."""
    if not issubclass(cls := find_architecture(arch), Network):
        raise InputError(f"{arch} has no decoder, and the contract is for networks that have one.")
    parsed, broken = cls.settings_class.parse(settings or {}, "model"), set()
    for joint_vocabulary in (True, False) if cls.reads_text else (True,):
        # cuDNN would round a GRU's products to TF32.
        with seeded(torch.device(device), 0), torch.backends.cudnn.flags(enabled=False):
            sizes = Sizes(VOCABULARY, VOCABULARY, joint_vocabulary, IMAGE_DIM, LABELS)
            network = use_kernels(cls(parsed, sizes))
            network.initialize()
            for weight in network.to(device).eval().parameters():
                weight.data.add_(torch.randn_like(weight), alpha=0.02)  # a gate may start shut
            batch = _batch(network.device, min(LONG, parsed.max_tokens))
            broken |= {rule for rule, holds in RULES.items() if not holds(network, batch)}
    if broken:
        listed = "".join(f"\n- {rule}" for rule in RULES if rule in broken)
        raise MmtkitError(f"{cls.__name__} breaks these rules:{listed}")


def _batch(device: torch.device, longest: int) -> Batch:
    """Three pairs. The first is the shortest in all, and its padded regions hold rubbish."""

    def sentences(*lengths: int) -> Tensor:
        ids = [torch.randint(len(SPECIAL), VOCABULARY, (n,)).tolist() for n in lengths]
        return pad(ids, SPECIAL, device)

    padding = torch.arange(4) >= torch.tensor([[2], [4], [3]])
    boxes = torch.rand(3, 4, 2, 2).sort(2).values.flatten(2)
    images = torch.randn(3, 4, IMAGE_DIM), padding, boxes, torch.randint(LABELS, (3, 4))
    parts: Any = (part.to(device) for part in images)
    return Batch(sentences(2, 6, 4), sentences(3, 4, longest), Images(*parts))


def _target(batch: Batch) -> Tensor:
    assert batch.target is not None
    return batch.target


@torch.no_grad()
def _forced(network: Network, batch: Batch) -> Tensor:
    return network.logits(network.teacher_forced(_target(batch), network.encode(batch)))


@torch.no_grad()
def _stepwise(network: Network, batch: Batch) -> Tensor:
    state, previous = network.start(network.encode(batch)), network.previous_tokens(_target(batch))
    return network.logits(torch.cat([network.step(t, state) for t in previous.split(1, 1)], 1))


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, atol=ROUNDING)


def _steps_agree(network: Network, batch: Batch) -> bool:
    real = _target(batch) != SPECIAL.pad
    return _close(_stepwise(network, batch)[real], _forced(network, batch)[real])


@torch.no_grad()
def _reorders(network: Network, batch: Batch) -> bool:
    def tensor(values: Sequence[Any]) -> Tensor:
        return batch.source.new_tensor(values)

    def after(first: list[int], third: list[int]) -> Tensor:
        end = SPECIAL.end
        target = tensor([[*first, end], [9, 9, end], [*third, end]])
        return _forced(network, replace(batch, target=target))[[0, 2], 2]

    state = network.start(network.encode(batch))
    network.step(tensor([[SPECIAL.start]] * 3), state)
    state.reorder(tensor([0, 0, 1, 1, 2, 2]), None)
    network.step(tensor([[10, 11], [12, 13], [14, 15]]), state)
    state.reorder(tensor([1, 0, 5, 5]), tensor([0, 2]))
    logits = network.logits(network.step(tensor([[20, 21], [22, 23]]), state))
    return _close(logits, torch.stack([after([11, 20], [15, 22]), after([10, 21], [15, 23])], 1))


def _ignores_padding(network: Network, batch: Batch) -> bool:
    whole = batch.require_images()
    labels = None if whole.labels is None else whole.labels[:1, :2]
    images = Images(whole.features[:1, :2], whole.padding[:1, :2], whole.boxes[:1, :2], labels)
    alone = Batch(batch.source[:1, :3], _target(batch)[:1, :4], images)
    return _close(_forced(network, alone), _forced(network, batch)[:1, :4])


def _follows_the_image(network: Network, batch: Batch) -> bool:
    images = batch.require_images()
    other = replace(batch, images=replace(images, features=images.features.roll(1, 0)))
    changes = [(run(network, other) - run(network, batch)).abs() for run in (_forced, _stepwise)]
    largest = torch.stack(changes).amax(-1)[:, _target(batch) != SPECIAL.pad]
    return bool((largest > ROUNDING).all() if network.uses_images else (largest == 0).all())


def _names_its_visual_weights(network: Network, _: Batch) -> bool:
    named = any(name.startswith("image_") for name, _ in network.named_parameters())
    return named == (network.uses_images or network.imagines)


def _trains_every_weight(network: Network, batch: Batch) -> bool:
    loss = TranslationObjective(0.1)(network, batch).mean
    weights = network.trained_parameters()
    return all(grad.any() for grad in torch.autograd.grad(loss, weights, materialize_grads=True))


def _has_one_output_layer(network: Network, batch: Batch) -> bool:
    hidden = network.teacher_forced(_target(batch), network.encode(batch))
    return _close(network.logits(hidden), F.linear(hidden, *network.output_layer()))


def _is_its_state_dict(network: Network, batch: Batch) -> bool:
    twin = type(network)(network.settings, network.sizes).to(network.device).eval()
    twin.load_state_dict(network.state_dict())
    return _close(_forced(twin, batch), _forced(network, batch))


RULES: dict[str, Callable[[Network, Batch], bool]] = {
    "Decoding step by step equals the teacher-forced pass.": _steps_agree,
    "A reordered state goes on from the chosen hypotheses.": _reorders,
    "Padding, of tokens or of regions, changes nothing.": _ignores_padding,
    "Another image changes the logits if, and only if, uses_images is set.": _follows_the_image,
    "Weights named image_... exist exactly when images train it.": _names_its_visual_weights,
    "The logits are those of output_layer, which training applies.": _has_one_output_layer,
    "Every weight gets a gradient.": _trains_every_weight,
    "Its settings and state_dict are all that it needs to be loaded again.": _is_its_state_dict,
}
