"""The names and defaults that `--help` shows. They stand apart, since it must not import torch.

A test holds each tuple of names to the table of classes that it lists.
"""

from pathlib import Path
from typing import Literal

ARCHITECTURE_NAMES = (
    "transformer",
    "concat",
    "gated",
    "selective",
    "imagination",
    "gru",
    "doubly-attentive",
    "object-relation",
)
OBJECTIVE_NAMES = ("tlm", "vtlm")
TUNING_NAMES = ("lora", "adapters", "full")
VISUAL_TASK_NAMES = ("vgamt", "zerommt")

BoxOrder = Literal["xyxy", "yxyx"]
CrossAttention = Literal["random", "copy"]

DEFAULT_BATCH_SIZE = 256  # smaller batches keep the workers waiting for the interpreter
PRESETS = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))
