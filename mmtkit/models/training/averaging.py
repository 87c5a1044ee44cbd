"""The averaged weights, which are what gets validated and saved."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor

from mmtkit.models.networks import Trainable
from mmtkit.models.training.settings import TrainingSettings


class WeightAverage:
    """A copy of a network: a moving average, the mean of the last few validated, or the latest."""

    def __init__(self, source: Trainable, settings: TrainingSettings) -> None:
        self._source, self._settings = source, settings
        self._network = copy.deepcopy(source).eval().requires_grad_(False)
        for module in self._network.modules():
            if isinstance(module, torch.nn.RNNBase):
                module.flatten_parameters()  # copying scatters what cuDNN wants in one piece
        self._snapshots: list[Tensor] = []  # each is all the parameters as one vector

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        if self._settings.average == "moving":
            # A short memory at first, or a short run would average in its random start.
            decay = min(self._settings.average_decay, step / (step + 9))
            means, latest = ([*n.parameters()] for n in (self._network, self._source))
            torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(means, latest, step)

    @torch.no_grad()
    def for_validation(self) -> Trainable:
        for mine, theirs in zip(self._network.buffers(), self._source.buffers(), strict=True):
            mine.copy_(theirs)
        if self._settings.average != "moving":
            count = self._settings.average_last if self._settings.average == "last" else 1
            latest = torch.nn.utils.parameters_to_vector(self._source.parameters()).cpu()
            self._snapshots = [*self._snapshots, latest][-count:]
            parameters = list(self._network.parameters())
            means = torch.stack(self._snapshots).mean(0).split([p.numel() for p in parameters])
            for parameter, mean in zip(parameters, means, strict=True):
                parameter.copy_(mean.view_as(parameter))
        return self._network

    def state_dict(self) -> dict[str, Tensor]:
        if self._settings.average == "moving":
            return self._network.state_dict()
        return {str(number): snapshot for number, snapshot in enumerate(self._snapshots)}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        if self._settings.average == "moving":
            self._network.load_state_dict(tensors)
        else:
            self._snapshots = [tensors[str(number)] for number in range(len(tensors))]
