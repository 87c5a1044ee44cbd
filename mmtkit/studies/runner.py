"""Named steps with inputs and outputs. Each is done once, by one of any number of processes."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from mmtkit.core.errors import InputError, MmtkitError, unknown_name
from mmtkit.core.manifests import digest, read_json, write_json
from mmtkit.core.outputs import StrPath, already_exists, remove
from mmtkit.studies.digests import path_digest, readable_files

logger = logging.getLogger(__name__)

RECORDS = ".steps"
REPLACED = "replaced"
NAME_PART = re.compile(r"\w[\w.+-]*")

State = Literal["done", "ready", "running", "waiting", "failed", "blocked"]

_POLL_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    folder: Path  # all that it writes goes here
    run: Callable[[Path], object]
    settings: Any
    files: tuple[Path, ...]
    needs: tuple["Step", ...]
    resumes: bool
    tolerant: bool


@dataclass(frozen=True)
class Status:
    state: State
    waits_for: tuple[str, ...] = ()
    error: str | None = None
    key: str | None = None  # of its settings, its files, and the results that it builds on
    stamp: str | None = None  # new each time that it runs


class Study:
    """Steps that write under the folder `out`."""

    def __init__(self, out: StrPath) -> None:
        self.folder = Path(out).absolute()
        self.steps: dict[str, Step] = {}
        self.settled: dict[str, Status] = {}  # during `run`, so that a tolerant step knows its gaps

    def add(
        self,
        name: str,
        run: Callable[[Path], object],
        *,
        inputs: Iterable[Step | StrPath] = (),
        settings: Any = None,
        resumes: bool = False,
        tolerant: bool = False,
    ) -> Step:
        """Add a step. `run` gets the folder `out/name`, and writes its results there.

        It runs again when `settings` (any JSON) or `inputs` change. An input is a file, a folder,
        an earlier step, or a path in such a step's folder. A step that `resumes` finds what its
        interrupted run left; others start empty. A `tolerant` one runs even if its inputs failed.
        """
        folder = self.folder / name
        if not all(map(NAME_PART.fullmatch, name.split("/"))) or name.split("/")[0] == REPLACED:
            raise InputError(f"{name!r} cannot name a step. Use letters, digits, and . + - _ /.")
        mine = f"{name}/".casefold()  # some file systems ignore case
        for other in (f"{other}/".casefold() for other in self.steps):
            if other.startswith(mine) or mine.startswith(other):
                raise InputError(f"The steps {name} and {other[:-1]} would share a folder.")
        files, needs = [], []
        for item in inputs:
            if isinstance(item, Step):
                needs.append(item)
            elif maker := self.maker_of(item):
                needs.append(maker)
            elif not (path := Path(item).absolute()).exists():
                raise InputError(f"There is no {item}, which the step {name} reads.")
            elif folder.is_relative_to(path) or path.is_relative_to(folder):
                raise InputError(f"The step {name} would write where it reads: {item}.")
            else:
                files.append(path)
        digest(settings)  # refuses what is not JSON now, and not hours later
        unique = tuple(dict.fromkeys(needs))
        self.steps[name] = Step(
            name, folder, run, settings, tuple(files), unique, resumes, tolerant
        )
        return self.steps[name]

    def __getitem__(self, name: str) -> Step:
        if name not in self.steps:
            raise unknown_name("step", name, self.steps)
        return self.steps[name]

    def maker_of(self, path: StrPath) -> Step | None:
        """The step whose folder holds `path`."""
        path = Path(path).absolute()
        return next((s for s in self.steps.values() if path.is_relative_to(s.folder)), None)

    def status(self) -> dict[str, Status]:
        """The state of each step, in order."""
        return self._statuses(self._digests())

    def _statuses(self, digests: Callable[[Path], str]) -> dict[str, Status]:
        known: dict[str, Status] = {}
        for step in self.steps.values():
            known[step.name] = status = self._status(step, known, digests)
            if status.state != "done" and self._record(step).get("state") == "started":
                with self._locked(step) as free:
                    known[step.name] = status if free else replace(status, state="running")
        return known

    def run(self, only: str | None = None) -> dict[str, Status]:
        """Do what is not done, or the `only` step, and return where those steps then stand.

        A step that fails is logged, and those that do not need it go on. It is tried again by the
        next call. A step that another process is running is waited for.
        """
        pending = [self[only]] if only else list(self.steps.values())
        (self.folder / RECORDS).mkdir(parents=True, exist_ok=True)
        before = self._statuses(digests := self._digests())
        if only and before[only].state in ("waiting", "blocked"):
            raise MmtkitError(
                f"{only} waits for {', '.join(before[only].waits_for)}. Run those first."
            )
        wanted = [step.name for step in pending]
        for step in pending:
            # In this order, because another process writes a step's record before its files.
            if (step.folder.is_file() or readable_files(step.folder)) and not self._record(step):
                raise already_exists(
                    step.folder, "No step of this study wrote it. ", forcible=False
                )
        self.settled = settled = {name: s for name, s in before.items() if name not in wanted}
        while pending:
            count = len(settled)
            for step in pending:
                if all(need.name in settled for need in step.needs):
                    status = self._attempt(step, settled, digests, before[step.name])
                    settled |= {step.name: status} if status else {}
            pending = [step for step in pending if step.name not in settled]
            if len(settled) == count:
                time.sleep(_POLL_SECONDS)
        return {name: settled[name] for name in wanted}

    def _status(
        self, step: Step, known: Mapping[str, Status], digests: Callable[[Path], str]
    ) -> Status:
        missing = [need.name for need in step.needs if known[need.name].state != "done"]
        lost = [name for name in missing if known[name].state in ("failed", "blocked")]
        if lost and not step.tolerant:
            return Status("blocked", tuple(lost))
        if len(lost) < len(missing):
            return Status("waiting", tuple(name for name in missing if name not in lost))
        results = {n.name: known[n.name].stamp for n in step.needs if n.name not in lost}
        key = digest([step.settings, list(map(digests, step.files)), results])
        record = self._record(step)
        if record.get("key") == key:
            if record["state"] == "failed":
                return Status("failed", (), record["error"], key, record["stamp"])
            if _is_whole(record, step.folder):
                return Status("done", key=key, stamp=record["stamp"])
        return Status("ready", key=key)

    def _attempt(
        self,
        step: Step,
        known: Mapping[str, Status],
        digests: Callable[[Path], str],
        before: Status,
    ) -> Status | None:
        """Run the step if it is due. None if another process has it."""
        if (status := self._status(step, known, digests)).state in ("done", "blocked"):
            return status
        with self._locked(step) as free:
            if not free:
                return None
            status = self._status(step, known, digests)  # again, now under the lock
            old_failure = status.state == "failed" and status.stamp == before.stamp
            return (
                self._execute(step, status.key)
                if status.state == "ready" or old_failure
                else status
            )

    def _execute(self, step: Step, key: str | None) -> Status:
        self._make_room(step, key)
        if restored := self._restore(step, key):
            return restored
        record = {"key": key, "stamp": secrets.token_hex(8), "settings": step.settings}
        save = partial(write_json, self._record_path(step))
        save(record | {"state": "started"})
        step.folder.mkdir(parents=True, exist_ok=True)
        logger.info("Running %s", step.name)
        began = time.monotonic()
        try:
            step.run(step.folder)
        except Exception as error:
            expected = isinstance(error, MmtkitError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            logger.error("%s failed: %s", step.name, message, exc_info=not expected)
            save(record | {"state": "failed", "error": message})
            return Status("failed", (), message, key, record["stamp"])
        seconds = time.monotonic() - began
        save(record | {"state": "done", "wrote": readable_files(step.folder), "seconds": seconds})
        return Status("done", key=key, stamp=record["stamp"])

    def _make_room(self, step: Step, key: str | None) -> None:
        """Earlier results move aside and are not deleted: a slip in a config must not cost them."""
        record = self._record(step)
        if record.get("key") == key and record["state"] != "done":
            if not step.resumes:
                remove(step.folder)
        elif readable_files(step.folder):
            aside = self.folder / REPLACED / step.name / record["stamp"]
            logger.info("%s is out of date, and moves to %s", step.name, aside)
            write_json(aside.with_suffix(".json"), record)
            step.folder.rename(aside)

    def _restore(self, step: Step, key: str | None) -> Status | None:
        """Bring back a result that was moved aside, once the change is undone."""
        for path in sorted((self.folder / REPLACED / step.name).glob("*.json")):
            record, aside = read_json(path), path.with_suffix("")
            if record["key"] == key and _is_whole(record, aside) and aside.is_dir():
                logger.info("Restoring %s from %s", step.name, aside)
                write_json(self._record_path(step), record)
                remove(step.folder)
                aside.rename(step.folder)
                path.unlink()
                return Status("done", key=key, stamp=record["stamp"])
        return None

    def _digests(self) -> Callable[[Path], str]:
        return cache(partial(path_digest, cache=self.folder / RECORDS / ".digests"))

    def _record_path(self, step: Step) -> Path:
        return self.folder / RECORDS / f"{step.name}.json"

    def _record(self, step: Step) -> dict[str, Any]:
        path = self._record_path(step)
        return read_json(path) if path.exists() else {}

    @contextmanager
    def _locked(self, step: Step) -> Iterator[bool]:
        """Whether we hold the step's lock. The system releases it when a process dies."""
        path = self._record_path(step).with_suffix(".lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path).acquire(blocking=False)
        except Timeout:
            yield False
            return
        with lock:
            yield True


def _is_whole(record: Mapping[str, Any], folder: Path) -> bool:
    return record["state"] == "done" and all((folder / name).exists() for name in record["wrote"])
