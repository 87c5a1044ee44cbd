"""A step of a study, and where it stands."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

State = Literal["done", "stale", "ready", "running", "waiting", "failed", "blocked"]


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    folder: Path  # all that it writes goes here
    run: Callable[[Path], object]
    settings: Any
    files: tuple[Path, ...]
    needs: tuple["Step", ...]
    resumes: bool | str
    tolerant: bool
    code: tuple[Any, ...] = ()  # `run`, and the modules and classes that it uses
    cheap: bool = False


@dataclass(frozen=True)
class Status:
    state: State
    waits_for: tuple[str, ...] = ()
    error: str | None = None
    key: str | None = None  # of its settings, its files, and the results that it builds on
    stamp: str | None = None  # new each time that it runs
    changed_code: tuple[str, ...] = ()  # the modules that make it stale

    @property
    def has_result(self) -> bool:
        return self.state in ("done", "stale")
