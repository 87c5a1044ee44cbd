"""The device that a name stands for."""

import torch

from mmtkit.core.hardware import choose_device


def find_device(name: str) -> torch.device:
    gpus, mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    return torch.device(choose_device(name, gpus, mps=mps))
