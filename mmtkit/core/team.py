"""The processes that torchrun starts for one piece of work."""

import os
from typing import Protocol, TypeVar

T = TypeVar("T")


class Team(Protocol):
    """Rank 0 leads: it alone writes results. Every process must make the same calls, in order."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def gather(self, value: T) -> list[T]:
        """Each one's value, by rank, once all have arrived."""

    def share(self, value: T) -> T:
        """The leader's value."""


class Alone:
    rank, size = 0, 1

    def gather(self, value: T) -> list[T]:
        return [value]

    def share(self, value: T) -> T:
        return value


ALONE = Alone()


def torchrun_place() -> tuple[int, int]:
    """This process's rank, and how many there are. Other launchers' variables do not count."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def own_device(name: str, gpus: int) -> str:
    """Under torchrun, `auto` and `cuda` mean this process's own GPU."""
    if gpus and name in ("auto", "cuda") and torchrun_place()[1] > 1:
        return f"cuda:{os.environ['LOCAL_RANK']}"
    return name
