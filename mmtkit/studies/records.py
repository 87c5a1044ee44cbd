"""What each result was made from, and the results that newer ones have replaced."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmtkit.core.manifests import digest, read_json, write_json
from mmtkit.core.outputs import remove
from mmtkit.core.settings import flatten
from mmtkit.studies.code_digests import OURS
from mmtkit.studies.digests import readable_files
from mmtkit.studies.steps import Step

logger = logging.getLogger(__name__)

RECORDS = ".steps"
DIGESTS = f"{RECORDS}/.digests"
REPLACED = "replaced"

Record = Mapping[str, Any]

_UNKNOWN = ""  # in place of a digest, and equal to none


@dataclass(frozen=True)
class Fingerprint:
    """What a step would be run with now."""

    settings: Any
    files: Sequence[str]  # their digests
    results: Mapping[str, Any]  # of the steps that it builds on
    code: Mapping[str, str]

    @property
    def key(self) -> str:
        """Of all but the code."""
        return digest([self.settings, self.files, self.results])

    def matches(self, record: Record) -> bool:
        """Whether `record` is of the same settings and inputs, whatever its code was."""
        if not record:
            return False
        return record["key"] == self.key or ("code" not in record and self._matches_old(record))

    def changed_code(self, record: Record) -> set[str]:
        if "code" not in record:
            return {OURS}
        before = record["code"]
        return {name for name in {*before, *self.code} if before.get(name) != self.code.get(name)}

    def _matches_old(self, record: Record) -> bool:
        """Records without their code are from before some of a training's settings existed.

        Their inputs end with the file of the user's architecture, if there is one.
        """
        old = record["settings"]
        if not all(isinstance(each, dict) and "recipe" in each for each in (old, self.settings)):
            return False
        now = dict(flatten(self.settings))
        if any(digest(now.get(key)) != digest(value) for key, value in flatten(old)):
            return False
        inputs = [self.files, *([*self.files, module] for module in self.code.values())]
        return any(record["key"] == digest([old, files, self.results]) for files in inputs)


def resumed_code(record: Record, code: Mapping[str, str]) -> dict[str, str]:
    """The code behind work that `record` began and `code` ends: neither, where they differ."""
    before = record.get("code", {**code, OURS: _UNKNOWN})
    return {
        name: code[name] if before.get(name) == code.get(name) else _UNKNOWN
        for name in {**before, **code}
    }


def is_whole(record: Record, folder: Path) -> bool:
    return record["state"] == "done" and all((folder / name).exists() for name in record["wrote"])


@dataclass(frozen=True)
class Records:
    """Those of the study in `folder`. A step's are changed only under its lock."""

    folder: Path

    def read(self, step: Step) -> Record:
        """Empty for a step that has never run."""
        path = self._path(step)
        return read_json(path) if path.exists() else {}

    def write(self, step: Step, record: Record) -> None:
        write_json(self._path(step), record)

    def set_aside(self, step: Step) -> None:
        """Earlier work moves aside and is not deleted: a slip in a config must not cost it."""
        if readable_files(step.folder):
            record = self.read(step)
            aside = self.folder / REPLACED / step.name / record["stamp"]
            logger.info("%s is out of date, and moves to %s", step.name, aside)
            write_json(aside.with_suffix(".json"), record)
            step.folder.rename(aside)

    def replaced(self, step: Step) -> Iterator[Record]:
        """The records of its complete results that were set aside."""
        for path in sorted((self.folder / REPLACED / step.name).glob("*.json")):
            record, aside = read_json(path), path.with_suffix("")
            if aside.is_dir() and is_whole(record, aside):
                yield record

    def restore(self, step: Step, record: Record) -> None:
        """Bring back one of the `replaced` results."""
        self.set_aside(step)
        aside = self.folder / REPLACED / step.name / record["stamp"]
        logger.info("Restoring %s from %s", step.name, aside)
        self.write(step, record)
        remove(step.folder)
        aside.rename(step.folder)
        aside.with_suffix(".json").unlink()

    @contextmanager
    def locked(self, step: Step) -> Iterator[bool]:
        """Whether we hold the step's lock. The system releases it when a process dies."""
        path = self._path(step).with_suffix(".lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path).acquire(blocking=False)
        except Timeout:
            yield False
            return
        with lock:
            yield True

    def _path(self, step: Step) -> Path:
        return self.folder / RECORDS / f"{step.name}.json"
