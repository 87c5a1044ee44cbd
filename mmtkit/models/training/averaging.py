"""The averaged weights, which are what gets validated and saved."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor

from mmtkit.models.config import TrainingSettings
from mmtkit.models.networks import Trainable


class WeightAverage:
    """A copy of a network: a moving average, the mean of the last few validated, or the latest.

    It shares the weights that are not trained.
    """

    def __init__(self, source: Trainable, settings: TrainingSettings) -> None:
        self._source, self._settings = source, settings
        frozen = {id(p): p for p in source.parameters() if not p.requires_grad}
        self._network = copy.deepcopy(source, memo=frozen).eval()
        self._latest, self._means = source.trained_parameters(), self._network.trained_parameters()
        self._network.requires_grad_(False)
        for module in self._network.modules():
            if isinstance(module, torch.nn.RNNBase):
                module.flatten_parameters()  # copying scatters what cuDNN wants in one piece
        self._snapshots: list[Tensor] = []  # each is all the trained parameters as one vector

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        if self._settings.average == "moving":
            # A short memory at first, or a short run would average in its random start.
            decay = min(self._settings.average_decay, step / (step + 9))
            torch._foreach_lerp_(self._means, self._latest, 1 - decay)

    @torch.no_grad()
    def for_validation(self) -> Trainable:
        for mine, theirs in zip(self._network.buffers(), self._source.buffers(), strict=True):
            mine.copy_(theirs)
        if self._settings.average != "moving":
            count = self._settings.average_last if self._settings.average == "last" else 1
            latest = torch.nn.utils.parameters_to_vector(self._latest).cpu()
            self._snapshots = [*self._snapshots, latest][-count:]
            means = torch.stack(self._snapshots).mean(0).split([p.numel() for p in self._means])
            for parameter, mean in zip(self._means, means, strict=True):
                parameter.copy_(mean.view_as(parameter))
        return self._network

    def state_dict(self) -> dict[str, Tensor]:
        kept = self._means if self._settings.average == "moving" else self._snapshots
        return {str(number): tensor for number, tensor in enumerate(kept)}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        saved = [tensors[str(number)] for number in range(len(tensors))]
        if self._settings.average == "moving":
            for mean, tensor in zip(self._means, saved, strict=True):
                mean.copy_(tensor)
        else:
            self._snapshots = saved
