"""Devices, and their random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mmtkit.core.hardware import choose_device

CPU = torch.device("cpu")


def find_device(name: str) -> torch.device:
    gpus, mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    return torch.device(choose_device(name, gpus, mps=mps))


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Make torch's random numbers depend on `key` alone, and restore the caller's afterwards."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    kind = "mps" if device.type == "mps" else "cuda"
    with torch.random.fork_rng([device] if device.type == kind else [], device_type=kind):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
