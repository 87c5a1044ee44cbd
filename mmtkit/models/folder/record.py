"""`training.json`: what a run was started with and, once it has ended, how it did."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmtkit.core import InputError
from mmtkit.core.arguments import as_path
from mmtkit.core.manifests import package_versions, read_json, write_json
from mmtkit.core.outputs import StrPath, already_exists, claim_folder, remove
from mmtkit.core.results import ResultFolder
from mmtkit.core.settings import flatten
from mmtkit.models.folder.manifest import (
    CHECKPOINT,
    RECORD,
    RUN_FILES,
    WEIGHTS,
    check_not_hub_folder,
)

logger = logging.getLogger(__name__)


@dataclass
class TrainingRecord:
    """Decides whether a run may write its folder, and keeps what it needs in order to resume."""

    folder: Path
    settings: dict[str, Any]
    resume: bool
    force: bool

    def __post_init__(self) -> None:
        self._result, self._place = ResultFolder(self.folder, RUN_FILES), self.folder
        self._content: dict[str, Any] = {}

    @property
    def has_ended(self) -> bool:
        return "summary" in self._content

    def check_folder(self) -> Path:
        """Refuse a folder that holds a model, unless it is to be replaced or this run resumed.

        Gives the place to train in.
        """
        folder, staging = self.folder, self._result.staging
        if self.resume and self.force:
            raise InputError("Choose one of --resume and --force.")
        check_not_hub_folder(folder)
        if not self._result.entries():
            return folder
        # A run that --force began can be resumed too.
        if self.force or (
            self.resume and (staging / RECORD).exists() and not self._changes(staging)
        ):
            return staging
        if not (folder / RECORD).exists():
            raise already_exists(folder, "It has no training state to resume. ")
        if not self.resume:
            ended = "summary" in read_json(folder / RECORD)
            advice = "Add --resume to go on with its training. "
            raise already_exists(folder, "Its training has ended. " if ended else advice)
        if changes := self._changes(folder):
            raise self._cannot_resume("; ".join(changes))
        return folder

    @contextmanager
    def claim(self, digests: Mapping[str, str]) -> Iterator[Path]:
        """Be the folder's only writer, and give the place to train in.

        A model that is to be replaced stays as it is until the block has ended without an error.
        """
        with self._result.claim():
            self._place = place = self.check_folder()
            if self.force:
                remove(self._result.staging)
            with nullcontext() if place == self.folder else claim_folder(place):
                self._begin(digests)
                yield place
                remove(place / CHECKPOINT)
            if place != self.folder:
                self._result.replace()

    def finish(self, summary: Mapping[str, Any]) -> None:
        write_json(self._place / RECORD, self._content | {"summary": summary})

    def _begin(self, digests: Mapping[str, str]) -> None:
        if (path := self._place / RECORD).exists():
            self._content = read_json(path)
            if changed := [k for k in digests if self._content["data"].get(k) != digests[k]]:
                raise self._cannot_resume(f"its data differs, in: {', '.join(changed)}")
        else:
            versions = package_versions("torch", "sacrebleu")
            self._content = {"settings": self.settings, "data": digests, "versions": versions}
            write_json(path, self._content)

    def _changes(self, folder: Path) -> list[str]:
        before = dict(flatten(read_json(folder / RECORD)["settings"]))
        now = dict(flatten(json.loads(json.dumps(self.settings))))
        return [
            f"{key} was {before.get(key)} and is now {now.get(key)}"
            for key in {**before, **now}
            if before.get(key) != now.get(key)
        ]

    def _cannot_resume(self, reason: str) -> InputError:
        remedy = "Repeat the first command, choose another output, or start again with --force."
        return InputError(f"Cannot resume {self.folder}: {reason}. {remedy}")


def check_has_weights(folder: Path) -> None:
    unfinished = (folder / RECORD).exists() and "summary" not in read_json(folder / RECORD)
    if not (folder / WEIGHTS).exists():
        remedy = "Finish its training with --resume." if unfinished else "Copy the whole folder."
        raise InputError(f"{folder} has no {WEIGHTS}. {remedy}")
    if unfinished:
        logger.warning(
            f"The training in {folder} has not ended: these are its best weights so far."
        )


def read_summary(folder: StrPath) -> dict[str, Any]:
    """The figures of a finished training: steps, train_seconds, valid_bleu and more."""
    record = read_json(as_path("folder", folder) / RECORD)
    if "summary" not in record:
        raise InputError(f"The training in {folder} has not ended. Add --resume to go on.")
    return {**record["summary"], "seed": record["settings"]["seed"], "versions": record["versions"]}
