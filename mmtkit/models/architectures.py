"""Architectures by name: ours, or a user's own as `package.module:Class`."""

from collections.abc import Collection

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.plugins import class_path, import_class, import_saved_class
from mmtkit.models.networks import ARCHITECTURES, NETWORKS, OBJECTIVES, Network, Trainable


def find_architecture(
    arch: str | type[Network], user_modules: Collection[str] | None = None
) -> type[Network]:
    """`user_modules` limits what may be imported, for a name that a saved model gives."""
    if not isinstance(arch, str):
        found = arch
    elif ":" in arch:
        found = (
            import_class(arch) if user_modules is None else import_saved_class(arch, user_modules)
        )
    elif arch in ARCHITECTURES:
        found = ARCHITECTURES[arch]
    elif arch in OBJECTIVES:
        raise InputError(f"{arch} is an objective: use models pretrain --objective {arch}.")
    else:
        raise unknown_name("architecture", arch, ARCHITECTURES)
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise InputError(f"{arch} is not a subclass of mmtkit.models.networks.Network.")
    return found


def architecture_name(network_class: type[Trainable]) -> str:
    names = {found: name for name, found in NETWORKS.items()}
    return names.get(network_class, class_path(network_class))
