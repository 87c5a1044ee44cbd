"""Architectures by name: ours, or a user's own as `package.module:Class`."""

from collections.abc import Collection

from mmtkit.core import InputError, unknown_name
from mmtkit.core.plugins import class_path, import_class, import_saved_class
from mmtkit.models.networks import NETWORKS, Network, Tlm, Trainable


def find_architecture(
    arch: str | type[Trainable], user_modules: Collection[str] | None = None
) -> type[Trainable]:
    """`user_modules` limits what may be imported, for a name that a saved model gives."""
    if not isinstance(arch, str):
        found = arch
    elif arch in NETWORKS:
        found = NETWORKS[arch]
    elif ":" not in arch:
        raise unknown_name("architecture", arch, NETWORKS)
    elif user_modules is None:
        found = import_class(arch)
    else:
        found = import_saved_class(arch, user_modules)
    if not (isinstance(found, type) and issubclass(found, Network | Tlm)):
        raise InputError(f"arch must be a name or a subclass of networks.Network, and not {arch}.")
    return found


def architecture_name(network_class: type[Trainable]) -> str:
    names = {found: name for name, found in NETWORKS.items()}
    return names.get(network_class, class_path(network_class))
