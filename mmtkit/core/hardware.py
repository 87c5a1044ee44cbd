"""What the machine offers, told without importing torch."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from mmtkit.core.errors import InputError
from mmtkit.core.team import own_device

Precision = Literal["auto", "float32", "bfloat16"]

_WAIT_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
_LOAD, _LOOKS = Path("/proc/loadavg"), 5  # its fourth field counts the running threads


def choose_device(name: str, gpus: int, *, mps: bool = False) -> str:
    """Check a device name against the number of CUDA GPUs, and whether Apple's `mps` is there.

    `auto` takes a CUDA GPU if there is one.
    """
    name = own_device(str(name), gpus)
    if name == "auto":
        return "cuda" if gpus else "cpu"
    if name == "mps" and not mps:
        raise InputError("There is no device mps: torch sees no Apple GPU. Use --device cpu.")
    if name in ("cpu", "mps"):
        return name
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if int(match[1] or 0) >= gpus:
        raise InputError(f"There is no device {name}: torch sees {gpus} GPUs. Use --device cpu.")
    return name


def use_bfloat16(precision: Precision, device_type: str) -> bool:
    """`auto` takes bfloat16 only on processors that have it: emulated, it is far slower."""
    if precision != "auto":
        return precision == "bfloat16"
    flags = Path("/proc/cpuinfo")
    return device_type == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()


def cores_are_contested() -> bool:
    """Whether other work is running now on cores that we would use. Only Linux tells."""
    if not _LOAD.exists():
        return False
    spare = (os.cpu_count() or 1) - len(os.sched_getaffinity(0))
    for _ in range(_LOOKS):  # the other end of a pipe may be running for just a moment
        others = int(_LOAD.read_text().split()[3].partition("/")[0]) - 1
        if others <= spare:
            return False
        time.sleep(0.002)
    return True


@contextmanager
def passive_waits() -> Iterator[None]:
    """On a busy machine, let idle threads sleep, if torch is imported within the block.

    They would spin for milliseconds, and keep the core from the very thread that they wait for. On
    a quiet machine, waking them would cost more. A user who has set how threads wait keeps that.
    """
    if any(name in os.environ for name in _WAIT_SETTINGS) or not cores_are_contested():
        yield
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        yield
    finally:
        os.environ.pop("OMP_WAIT_POLICY", None)
