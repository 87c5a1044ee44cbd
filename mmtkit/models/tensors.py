"""Named tensors in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from mmtkit.core.errors import InputError
from mmtkit.core.outputs import write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: str = "") -> None:
    # Copies, because the format refuses tensors that share memory.
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(own, {"notes": notes} if notes else None))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the notes written with them."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            return tensors, (file.metadata() or {}).get("notes", "")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from error
