"""The user's modules behind a step, found by reading their imports and running none."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple


class Module(NamedTuple):
    name: str
    file: str | None  # a folder without __init__.py has none, and nor has a notebook
    folders: list[str]  # of a package
    namespace: dict[str, Any] | None = None  # if it is loaded

    @classmethod
    def loaded(cls, namespace: dict[str, Any]) -> "Module":
        file = namespace.get("__file__")
        file = file if file and Path(file).is_file() else None
        name = namespace.get("__name__") or "__main__"
        return cls(name, file, list(namespace.get("__path__", ())), namespace)

    @property
    def is_library(self) -> bool:
        """Whether it came with Python, or was installed other than as editable."""
        return all(map(_is_installed, [self.file] if self.file else self.folders))

    def imports(self) -> Iterator[str]:
        """The full names of all that it may import, inside its functions too."""
        if self.file and self.file.endswith(".py"):
            package = self.name if self.folders else self.name.rpartition(".")[0]
            package = (self.namespace or {}).get("__package__") or package
            for name in _imported_names(Path(self.file).read_bytes()):
                with suppress(ImportError):  # a relative import that would fail
                    yield resolve_name(name, package)


def find_module(name: str) -> Module | None:
    if name in sys.modules:
        return Module.loaded(getattr(sys.modules[name], "__dict__", {}))
    parent_name, _, last = name.rpartition(".")
    if parent_name:  # `find_spec` would import the parent
        parent = find_module(parent_name)
        spec = PathFinder.find_spec(last, parent.folders) if parent else None
    else:
        spec = find_spec(name)
    if spec is None:
        return None
    file = spec.origin if spec.has_location else None
    return Module(name, file, list(spec.submodule_search_locations or ()))


def _is_installed(path: str) -> bool:
    among_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return among_packages or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


@lru_cache(maxsize=4096)
def _imported_names(source: bytes) -> tuple[str, ...]:
    """`from a import b` gives `a.b`, whether or not that is a module."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it is being edited, and its own digest shows that
        return ()
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                names += [start + alias.name for alias in node.names]
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names.append(name)
    return tuple(names)
