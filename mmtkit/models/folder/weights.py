"""A network's weights, and other named tensors, in safetensors files."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from mmtkit.core import InputError
from mmtkit.core.outputs import write_bytes
from mmtkit.models.folder.manifest import MANIFEST, WEIGHTS
from mmtkit.models.networks import Trainable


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


def save_weights(network: Trainable, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, network.own_state())


def load_weights(network: Trainable, folder: Path) -> None:
    tensors, misfit = read_tensors(folder / WEIGHTS)[0], f"{folder / WEIGHTS} does not fit its"
    if odd := sorted(tensors.keys() ^ network.own_state().keys()):
        raise InputError(f"{misfit} {MANIFEST}. Only one of them has the tensor {odd[0]}.")
    try:
        network.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        raise InputError(f"{misfit} {MANIFEST}. {error}") from error
    network.eval()


@contextmanager
def no_larger_than_weights(folder: Path) -> Iterator[None]:
    """Stop building a network once it has far more weights than the file, before it fills them."""
    room, thread = (folder / WEIGHTS).stat().st_size + 2**20, threading.get_ident()
    too_large = InputError(f"{folder / MANIFEST} has sizes far too large for {WEIGHTS}.")

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal room
        if threading.get_ident() == thread:
            room -= parameter.numel()
            if room < 0:
                raise too_large

    try:
        with register_module_parameter_registration_hook(count):
            yield
    except (RuntimeError, TypeError) as error:  # torch cannot even reserve so much
        raise too_large from error
