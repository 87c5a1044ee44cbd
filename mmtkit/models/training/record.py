"""`training.json`: what a run was started with and, once it has ended, how it did."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.manifests import package_versions, read_json, write_json
from mmtkit.core.outputs import StrPath, already_exists, claim_folder, remove
from mmtkit.core.results import ResultFolder
from mmtkit.core.settings import flatten
from mmtkit.models.manifest import CHECKPOINT, RECORD, RUN_FILES


@contextmanager
def claim(
    folder: Path, settings: Mapping[str, Any], *, resume: bool, force: bool
) -> Iterator[Path]:
    """Be the only writer of `folder`, and give the place to train in.

    A model that is to be replaced stays as it is until the block has ended without an error.
    """
    result = ResultFolder(folder, RUN_FILES)
    with result.claim():
        place = check_folder(folder, settings, resume=resume, force=force)
        if force:
            remove(result.staging)
        with nullcontext() if place == folder else claim_folder(place):
            yield place
        if place != folder:
            result.replace()


def check_folder(folder: Path, settings: Mapping[str, Any], *, resume: bool, force: bool) -> Path:
    """Refuse a folder that holds a model, unless it is to be replaced or this run resumed.

    Gives the place to train in.
    """
    if resume and force:
        raise InputError("Choose one of --resume and --force.")
    result = ResultFolder(folder, RUN_FILES)
    if not result.entries():
        return folder
    if force:
        return result.staging
    if resume and (result.staging / RECORD).exists() and not _changes(result.staging, settings):
        return result.staging  # the run that --force began
    if not (folder / RECORD).exists():
        raise already_exists(folder, "It has no training state to resume. " * resume)
    if not resume:
        raise already_exists(folder, "Add --resume to go on with its training. ")
    if changes := _changes(folder, settings):
        raise _cannot_resume(folder, "; ".join(changes))
    return folder


def _changes(folder: Path, settings: Mapping[str, Any]) -> list[str]:
    before = dict(flatten(read_json(folder / RECORD)["settings"]))
    now = dict(flatten(json.loads(json.dumps(settings))))
    return [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]


def begin(folder: Path, settings: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """The record of the run in `folder`: a new one, or the one that is being resumed."""
    if (folder / RECORD).exists():
        record = read_json(folder / RECORD)
        if changed := [key for key in data if record["data"].get(key) != data[key]]:
            raise _cannot_resume(folder, f"its data differs, in: {', '.join(changed)}")
        return record
    record = {
        "settings": settings,
        "data": data,
        "versions": package_versions("torch", "sacrebleu"),
    }
    write_json(folder / RECORD, record)
    return record


def finish(folder: Path, record: Mapping[str, Any]) -> None:
    """Save the record, which now has its summary, and drop the checkpoint."""
    if record != read_json(folder / RECORD):
        write_json(folder / RECORD, record)
    remove(folder / CHECKPOINT)


def read_summary(folder: StrPath) -> dict[str, Any]:
    """The figures of a finished training: steps, train_seconds, valid_bleu and more."""
    record = read_json(Path(folder) / RECORD)
    if "summary" not in record:
        raise InputError(f"The training in {folder} has not ended. Add --resume to go on.")
    return {**record["summary"], "seed": record["settings"]["seed"], "versions": record["versions"]}


def _cannot_resume(folder: Path, reason: str) -> InputError:
    return InputError(
        f"Cannot resume {folder}: {reason}. Repeat the first command, or choose another output."
    )
