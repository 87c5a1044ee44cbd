"""Code from outside mmtkit: optional extras, and users' own classes."""

from collections.abc import Collection
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from mmtkit.core.errors import InputError, MmtkitError


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MmtkitError(
            f'This needs the {extra!r} extra ({error}). Run: pip install "mmtkit[{extra}]"'
        ) from error


def class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def import_class(path: str) -> Any:
    """Import `package.module:Class`, which the user named."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path!r}: {error}. Install its package, or put it on PYTHONPATH."
        ) from error


def import_saved_class(path: str, user_modules: Collection[str]) -> Any:
    """Import a class that a saved folder names. Importing runs code, so the user must agree."""
    module, _, name = path.partition(":")
    if not any(f"{module}.".startswith(f"{allowed}.") for allowed in user_modules):
        raise InputError(
            f"This folder needs {name} from the module {module!r}. If you trust that code, pass "
            f"--user-module {module} (in Python: user_modules=[{module!r}])."
        )
    found = import_class(path)
    if not isinstance(found, type) or class_path(found) != path:
        raise InputError(f"{path!r} is not a class that {module!r} defines.")
    return found
