"""Digests of the code that a step runs: ours by subpackage, and the user's by module."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mmtkit.core.manifests import digest, file_digest
from mmtkit.studies.digests import readable_files
from mmtkit.studies.modules import Module, find_module

OURS = "mmtkit"

_ROOT = Path(__file__).parent.parent
# The subpackages that only some steps run, each with those that the import rules let it use.
_PARTS = {name: [name] for name in ("analysis", "augment", "datasets", "features", "tokenize")}
_PARTS["models"] = ["models", "tokenize"]
_LOADED = "__mmtkit_loaded__"


class Code:
    """Some functions, classes and modules, with all of the user's code that they import.

    An installed library is passed over, unless one of the `things` is from it.
    """

    def __init__(self, things: Iterable[Any]) -> None:
        self._modules: dict[str, Module] = {}
        self._digests = {OURS: _our_digest(None)}  # of all that is not a user's file
        self._seen: dict[int, Any] = {}  # by id, since not everything has a hash
        self._packages: set[str] = set()
        self._imports: list[str] = []
        for thing in things:
            self._add(thing, named=True)
        followed = set()
        while self._imports:
            if (name := self._imports.pop()) not in followed:
                followed.add(name)
                self._follow(name)

    def on_disk(self) -> dict[str, str]:
        """By module. This is what a new process would run."""
        return self._digests | self._file_digests

    def as_loaded(self) -> dict[str, str]:
        """What this process runs: a module that is loaded does not follow edits to its file.

        So each notes the digest that it was first seen with, until a reload renews its spec.
        """
        digests = self.on_disk()
        for name, module in self._modules.items():
            if (namespace := module.namespace) is not None:
                spec = namespace.get("__spec__")
                if _LOADED not in namespace or namespace[_LOADED][0] is not spec:
                    namespace[_LOADED] = spec, digests[name]
                digests[name] = namespace[_LOADED][1]
        return digests

    @cached_property
    def _file_digests(self) -> dict[str, str]:
        return {name: file_digest(Path(m.file)) for name, m in self._modules.items() if m.file}

    def _add(self, thing: Any, *, named: bool = False) -> None:
        if id(thing) in self._seen and not named:
            return
        self._seen[id(thing)] = thing
        definition = _definition_of(thing)
        module = _module_of(definition)
        package = module.name.partition(".")[0]
        if named:
            self._packages.add(package)
        if module.file is None and not isinstance(definition, ModuleType):
            self._add_compiled(definition)
        else:
            self._imports.append(module.name)
            if package != OURS and self._is_followed(module):
                self._add_module(module)  # a script is not found by its name
        for held in _held_by(thing):
            self._add(held)

    def _is_followed(self, module: Module) -> bool:
        return module.name.partition(".")[0] in self._packages or not module.is_library

    def _follow(self, name: str) -> None:
        package, *inner = name.split(".")
        if package == OURS:
            for part in _PARTS.get(inner[0], []) if inner else _PARTS:
                self._digests[f"{OURS}.{part}"] = _our_digest(part)
        elif (top := find_module(package)) and self._is_followed(top):
            # Importing a.b runs a too.
            for module in map(find_module, accumulate([package, *inner], "{}.{}".format)):
                if module:
                    self._add_module(module)

    def _add_module(self, module: Module) -> None:
        if module.file and module.name not in self._modules:
            self._modules[module.name] = module
            self._imports += module.imports()

    def _add_compiled(self, definition: type | FunctionType) -> None:
        """What a notebook defines has no file, so its compiled code stands in."""
        if isinstance(definition, type):
            used = [*definition.__bases__, *vars(definition).values()]
        else:
            bodies, namespace = list(_bodies(definition.__code__)), definition.__globals__
            compiled = [[b.co_code.hex(), b.co_names, _literals(b.co_consts)] for b in bodies]
            label = definition.__qualname__  # which two lambdas share
            self._digests[label] = digest([self._digests.get(label), compiled])
            used = [namespace[name] for b in bodies for name in b.co_names if name in namespace]
        for value in used:
            self._add(value)


def _definition_of(thing: Any) -> ModuleType | FunctionType | type:
    """The function inside a partial or a decorator, or else the class of an object or method."""
    if isinstance(thing, partial):
        return _definition_of(thing.func)
    if isinstance(thing, property):
        return _definition_of(thing.fget)
    if inspect.ismethod(thing):
        return _definition_of(thing.__self__)
    if inspect.isroutine(thing):
        thing = inspect.unwrap(thing)
    return thing if isinstance(thing, ModuleType | FunctionType | type) else type(thing)


def _module_of(definition: ModuleType | FunctionType | type) -> Module:
    if isinstance(definition, FunctionType):
        return Module.loaded(definition.__globals__)
    return Module.loaded(getattr(inspect.getmodule(definition), "__dict__", {}))


def _held_by(thing: Any) -> Iterator[Any]:
    """What a partial or a closure was handed, which its own module need not import."""
    if isinstance(thing, partial):
        yield from (*thing.args, *thing.keywords.values(), *_held_by(thing.func))
    elif isinstance(thing, FunctionType):
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # its variable has no value yet
                yield cell.cell_contents


def _bodies(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


def _literals(constants: Iterable[Any]) -> list[Any]:
    """In a form that is the same in every process, as a set's order is not."""
    return [
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
        for constant in constants
        if not isinstance(constant, CodeType)
    ]


@cache
def _our_digest(part: str | None) -> str:
    """Of one of the `_PARTS` with its presets, or of all that lies outside those."""
    files = {}
    for name in readable_files(_ROOT):
        top = name.partition("/")[0]
        if "__pycache__" not in name and (top if top in _PARTS else None) == part:
            files[name] = file_digest(_ROOT / name)
    return digest(files)
