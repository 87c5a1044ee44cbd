"""The gradient of one batch, which may be shared among processes and computed in pieces."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.team import Team
from mmtkit.models.config import TrainingSettings
from mmtkit.models.data.pairs import ParallelData
from mmtkit.models.devices import seeded
from mmtkit.models.kernels.allocator import release_freed_memory
from mmtkit.models.kernels.graphs import GraphedBackward
from mmtkit.models.networks import Batch, DoublyAttentive, Network, Trainable
from mmtkit.models.training.objectives import Objective

# A piece on a CPU has at most so many feature values: its memory is some twenty bytes for each.
CPU_IMAGE_VALUES = 2**24


class _Loss(nn.Module):
    """DistributedDataParallel sees only what goes through `forward`."""

    def __init__(self, network: Trainable, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        mean, tokens = self.objective(self.network, batch)
        return mean, tokens


class Gradients:
    """Each piece's loss is weighted by its share, so that the sum is the whole batch's gradient."""

    def __init__(
        self,
        network: Trainable,
        objective: Objective,
        data: ParallelData,
        settings: TrainingSettings,
        team: Team,
    ) -> None:
        self.network, self.data, self.settings, self.team = network, data, settings, team
        self.device = device = network.device
        self.bfloat16 = use_bfloat16(settings.precision, device.type)
        self._loss: nn.Module = _Loss(network, objective)
        self._backward: Callable[[Batch, Tensor], Tensor] = self._plain_backward
        # An extra loss may compare a batch's rows with each other, so there it stays whole.
        cls = type(network)
        has_extra_loss = issubclass(cls, Network) and cls.extra_loss is not Network.extra_loss
        divisible = device.type == "cpu" and not has_extra_loss
        self._image_values = data.examples.image_values if divisible else 0
        # A GRU that attends to the regions keeps (regions, dim) energies for every target token.
        self._token_values = 0
        if divisible and isinstance(network, DoublyAttentive) and data.examples.images:
            energies = data.examples.images.regions * network.image_attention.key.out_features
            self._token_values = energies // 4  # an energy takes a quarter of a feature's memory
        if settings.graphs and device.type == "cuda":
            self._backward = GraphedBackward(self._plain_backward, network.trained_parameters())
        if team.size > 1:
            on_gpu = device.type == "cuda"
            if on_gpu:
                torch.cuda.set_device(device)
            self._loss = DistributedDataParallel(
                self._loss,
                device_ids=[device] if on_gpu else None,
                process_group=dist.new_group(backend="nccl") if on_gpu else None,
                find_unused_parameters=True,  # a batch without images leaves the visual layers out
            )

    def __call__(
        self, rows: Any, upcoming: Any, seed: int, step: int, *, reverse: bool = False
    ) -> Tensor:
        """Fill each parameter's `grad`. Gives this process's part of the mean loss, and its tokens.

        `upcoming` are the rows of the next batch, or None. `reverse` swaps source and target.
        """
        total, results = self.data.weight(rows, reverse=reverse), []
        pieces = self._pieces(rows)
        for number, piece in pieces.items():
            # A process without rows still has to join the exchange, with a gradient of zero.
            share = self.data.weight(piece, reverse=reverse) / total
            defer_sync = self.team.size > 1 and number != max(pieces)
            with self._loss.no_sync() if defer_sync else nullcontext():  # type: ignore[operator]
                with self._mixed_precision():
                    batch = self._batch(piece if len(piece) else rows[:1], rows, reverse)
                with seeded(self.device, seed, step, number):
                    results.append(self._backward(batch, torch.full((), share, device=self.device)))
        if self._token_values and len(pieces) > self.settings.micro_batches:
            release_freed_memory()
        if upcoming is not None:
            self.data.expect([piece for piece in self._pieces(upcoming).values() if len(piece)])
        return torch.stack(results).sum(0)

    def clear(self) -> None:
        """A graph writes to the `grad` tensors that it was recorded with, so those must stay."""
        self.network.zero_grad(set_to_none=not self.settings.graphs)

    def _pieces(self, rows: Any) -> dict[int, Any]:
        """This process's, by number. Rows are dealt in turn, so that all pieces are alike."""
        values = len(rows) * self._image_values + self.data.weight(rows) * self._token_values
        fitting = math.ceil(values / (CPU_IMAGE_VALUES * self.team.size))
        count = self.team.size * max(self.settings.micro_batches, fitting)
        own = range(self.team.rank, count, self.team.size)
        return {n: rows[n::count] for n in own if n < len(rows) or n == self.team.rank}

    def _batch(self, piece: Any, rows: Any, reverse: bool) -> Batch:
        batch = self.data.batch(piece, self.device)
        if reverse:
            assert batch.target is not None
            batch = replace(batch, source=batch.target, target=batch.source)
        if len(piece) < len(rows) and self.network.compares_rows:
            others = np.setdiff1d(rows, piece)
            return replace(batch, rest=self._batch(others, others, reverse))
        return batch

    def _mixed_precision(self) -> torch.autocast:
        cached = not self.settings.graphs  # a graph must cast the weights anew at each replay
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=cached)

    def _plain_backward(self, batch: Batch, share: Tensor) -> Tensor:
        with self._mixed_precision():
            mean, tokens = self._loss(batch)
        (mean * share * self.team.size).backward()  # the processes' gradients get averaged
        return torch.stack([mean.detach().float() * share, tokens * (share > 0)])
