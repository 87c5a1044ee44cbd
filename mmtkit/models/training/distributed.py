"""A Team over torch.distributed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist

from mmtkit.core import InputError
from mmtkit.core.team import ALONE, Team, torchrun_place
from mmtkit.models.networks import Trainable

T = TypeVar("T")

_PATIENCE = timedelta(days=1)  # the others wait while the leader validates


class _ProcessGroup:
    """Its messages go over gloo, so that none makes the host wait for a GPU."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def share(self, value: T) -> T:
        values = [value]
        dist.broadcast_object_list(values, 0)
        return values[0]


@contextmanager
def torchrun_team() -> Iterator[Team]:
    """The processes that torchrun started, or else this one alone. Only the leader logs."""
    rank, size = torchrun_place()
    if size == 1:
        yield ALONE
        return
    logger = logging.getLogger("mmtkit")
    level = logger.level
    logger.setLevel(logging.ERROR if rank else level)
    dist.init_process_group("gloo", timeout=_PATIENCE)
    try:
        yield _ProcessGroup()
        dist.destroy_process_group()  # not after an error: it would wait for the others
    finally:
        logger.setLevel(level)


def check_agreement(team: Team, *facts: object) -> None:
    if any(other != facts for other in team.gather(facts)):
        raise InputError("The processes differ in their data, settings or precision.")


def share_weights(team: Team, network: Trainable) -> None:
    """Give every process the leader's."""
    if team.size > 1:
        weights = {name: tensor.cpu() for name, tensor in network.own_state().items()}
        network.eval().load_state_dict(team.share(weights), strict=False)
