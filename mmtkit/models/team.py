"""A Team over torch.distributed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist

from mmtkit.core.team import ALONE, Team, torchrun_place

T = TypeVar("T")

_PATIENCE = timedelta(days=1)  # the others wait while the leader validates


class _Processes:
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
        yield _Processes()
        dist.destroy_process_group()  # not after an error: it would wait for the others
    finally:
        logger.setLevel(level)
