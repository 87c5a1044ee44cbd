"""Named steps with inputs and outputs. Each is done once, by one of any number of processes."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, MmtkitError, unknown_name
from mmtkit.core.manifests import digest
from mmtkit.core.outputs import StrPath, already_exists
from mmtkit.core.sequences import as_list
from mmtkit.studies.attempts import RERUN_STALE, Attempts
from mmtkit.studies.code_digests import Code
from mmtkit.studies.digests import readable_files
from mmtkit.studies.records import RECORDS, REPLACED, Records
from mmtkit.studies.steps import Status, Step

logger = logging.getLogger(__name__)

NAME_PART = re.compile(r"\w[\w.+-]*")

_POLL_SECONDS = 0.5


class Study:
    """Steps that write under the folder `out`."""

    def __init__(self, out: StrPath) -> None:
        self.folder = as_path("out", out).absolute()
        self.steps: dict[str, Step] = {}
        self.settled: dict[str, Status] = {}  # during `run`, so that a tolerant step knows its gaps
        self._records = Records(self.folder)

    def add(
        self,
        name: str,
        run: Callable[[Path], object],
        *,
        inputs: Iterable[Step | StrPath] = (),
        settings: Any = None,
        code: Iterable[Any] = (),
        resumes: bool | str = False,
        tolerant: bool = False,
        cheap: bool = False,
    ) -> Step:
        """Add a step. `run` gets the folder `out/name`, and writes its results there.

        It runs again when `settings` (any JSON) or `inputs` change. An input is a file, a folder,
        an earlier step, or a path in such a step's folder.

        Its result becomes stale when the module of `run` changes, or one that this imports. `code`
        names further modules, classes or functions. A `cheap` step runs again instead.

        A step that `resumes` finds what its interrupted run left; others start empty. `resumes`
        may name the file without which there is nothing to resume. A `tolerant` step runs even if
        its inputs failed.
        """
        self._check_name(name)
        if not callable(run):
            raise InputError(f"run must be a function, and not this {type(run).__name__}.")
        try:
            digest(settings)  # now, and not hours later
        except (TypeError, ValueError) as error:
            raise InputError(f"settings must be JSON: {error}.") from None
        folder, files, needs = self.folder / name, [], []
        for item in as_list("inputs", inputs):
            if isinstance(item, Step):
                needs.append(item)
            elif maker := self.maker_of(path := as_path("Each of inputs", item).absolute()):
                needs.append(maker)
            elif not path.exists():
                raise InputError(f"There is no {item}, which the step {name} reads.")
            elif folder.is_relative_to(path) or path.is_relative_to(folder):
                raise InputError(f"The step {name} would write where it reads: {item}.")
            else:
                files.append(path)
        things = (run, *as_list("code", code))
        if any(isinstance(thing, str | os.PathLike) for thing in things):
            raise InputError("code takes modules, classes and functions. A file goes in inputs.")
        Code(things).as_loaded()  # now, since a file may be edited before the step's turn comes
        unique = tuple(dict.fromkeys(needs))
        self.steps[name] = Step(
            name, folder, run, settings, tuple(files), unique, resumes, tolerant, things, cheap
        )
        return self.steps[name]

    def _check_name(self, name: str) -> None:
        parts = name.split("/") if isinstance(name, str) else [""]
        if not all(map(NAME_PART.fullmatch, parts)) or parts[0] == REPLACED:
            raise InputError(f"{name!r} cannot name a step. Use letters, digits, and . + - _ /.")
        mine = f"{name}/".casefold()  # some file systems ignore case
        for other in (f"{other}/".casefold() for other in self.steps):
            if other.startswith(mine) or mine.startswith(other):
                raise InputError(f"The steps {name} and {other[:-1]} would share a folder.")

    def __getitem__(self, name: str) -> Step:
        if not isinstance(name, str):
            raise InputError(f"A step goes by its name, and not by this {type(name).__name__}.")
        if name not in self.steps:
            raise unknown_name("step", name, self.steps)
        return self.steps[name]

    def maker_of(self, path: StrPath) -> Step | None:
        """The step whose folder holds `path`."""
        path = Path(path).absolute()
        return next((s for s in self.steps.values() if path.is_relative_to(s.folder)), None)

    def status(self, *, rerun_stale: bool = False) -> dict[str, Status]:
        """The state of each step, in order, as `run` would find it."""
        return Attempts(self._records, rerun_stale=rerun_stale).statuses(self.steps.values())

    def run(self, only: str | None = None, *, rerun_stale: bool = False) -> dict[str, Status]:
        """Do what is not done, or the `only` step, and return where those steps then stand.

        A step that fails is logged, and those that do not need it go on. It is tried again by the
        next call. A step that another process is running is waited for. A result of code that has
        since changed is stale: it is kept and built on, unless `rerun_stale`.
        """
        pending = [self[only]] if only else list(self.steps.values())
        (self.folder / RECORDS).mkdir(parents=True, exist_ok=True)
        attempts = Attempts(self._records, rerun_stale=rerun_stale)
        before = attempts.statuses(self.steps.values())
        if only and before[only].state in ("waiting", "blocked"):
            raise MmtkitError(
                f"{only} waits for {', '.join(before[only].waits_for)}. Run those first."
            )
        wanted = [step.name for step in pending]
        for step in pending:
            # In this order, because another process writes a step's record before its files.
            occupied = step.folder.is_file() or readable_files(step.folder)
            if occupied and not self._records.read(step):
                raise already_exists(
                    step.folder, "No step of this study wrote it. ", forcible=False
                )
        self.settled = settled = {name: s for name, s in before.items() if name not in wanted}
        while pending:
            count = len(settled)
            for step in pending:
                if all(need.name in settled for need in step.needs):
                    status = attempts.attempt(step, settled, before[step.name])
                    settled |= {step.name: status} if status else {}
            pending = [step for step in pending if step.name not in settled]
            if len(settled) == count:
                time.sleep(_POLL_SECONDS)
        statuses = {name: settled[name] for name in wanted}
        if notice := stale_notice(statuses.values()):
            logger.warning("%s To make them again: %s.", notice, RERUN_STALE)
        return statuses


def stale_notice(statuses: Iterable[Status]) -> str:
    """Empty if none is stale."""
    changed = sorted({module for status in statuses for module in status.changed_code})
    if not changed:
        return ""
    return f"Stale results were made by code that has since changed: {', '.join(changed)}."
