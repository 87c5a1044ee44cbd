"""Hiding tokens and regions, and asking a pre-training network what they were."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.networks import Batch, Images, Tlm


class Shares(NamedTuple):
    """Of the chosen tokens and regions. The rest stay as they are."""

    masked: float = 0.8
    swapped: float = 0.1


TRAINING_SHARES, ALL_MASKED = Shares(), Shares(1, 0)


@dataclass(frozen=True)
class MaskedBatch:
    shown: Batch  # what the network reads
    tokens: Tensor  # (batch, length): [source; target] as they were
    chosen_tokens: Tensor  # (batch, length)
    chosen_regions: Tensor | None = None  # (batch, regions)
    masked_regions: Tensor | None = None  # those of them that the network must replace


def joined(batch: Batch, end: int) -> Tensor:
    """(batch, length): the source and the target, each with `end` in front as well, as in XLM."""
    assert batch.target is not None
    return torch.cat([F.pad(ids, (1, 0), value=end) for ids in (batch.source, batch.target)], 1)


def showing(batch: Batch, tokens: Tensor) -> Batch:
    """The batch with `tokens`, which are laid out as `joined` does, as its two sentences."""
    source, target = tokens.tensor_split([batch.source.size(1) + 1], 1)
    return replace(batch, source=source, target=target)


def mask_at_random(batch: Batch, network: Tlm, shares: Shares = TRAINING_SHARES) -> MaskedBatch:
    """Choose tokens and regions at the network's `mask_rate`, but never padding or the first."""
    rate, special = network.settings.mask_rate, network.special_ids
    tokens = joined(batch, special.end)
    eligible = tokens != special.pad
    eligible[:, 0] = False
    chosen, masked, swapped = _choose(eligible, rate, shares)
    others = torch.randint_like(tokens, len(special), network.sizes.target_vocabulary)
    shown = showing(batch, torch.where(swapped, others, tokens.masked_fill(masked, special.mask)))
    if batch.images is None:
        return MaskedBatch(shown, tokens, chosen)
    chosen_regions, masked, swapped = _choose(~batch.images.padding, rate, shares)
    shown = replace(shown, images=_swap_features(batch.images, swapped, masked))
    return MaskedBatch(shown, tokens, chosen, chosen_regions, masked)


def _choose(eligible: Tensor, rate: float, shares: Shares) -> tuple[Tensor, Tensor, Tensor]:
    """Which are chosen, and which of those are masked and swapped."""
    draws = torch.rand(eligible.shape, device=eligible.device).masked_fill(~eligible, 1) / rate
    masked = draws < shares.masked
    return draws < 1, masked, ~masked & (draws < shares.masked + shares.swapped)


def _swap_features(images: Images, swapped: Tensor, masked: Tensor) -> Images:
    """A masked region lends its feature to none, or the network would see it after all."""
    donors_so_far = (~images.padding & ~masked).flatten().cumsum(0)
    count, places = donors_so_far[-1], torch.arange(len(donors_so_far), device=swapped.device)
    draws = (torch.rand(places.shape, device=places.device) * count).long()
    donors = torch.searchsorted(donors_so_far, draws.minimum(count - 1), right=True)
    places = torch.where(swapped.flatten(), donors, places)
    features = images.features.flatten(0, 1).index_select(0, places)
    return replace(images, features=features.view_as(images.features))
