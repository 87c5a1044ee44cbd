"""`training.json`: what a run was started with and, once it has ended, how it did."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.manifests import package_versions, read_json, write_json
from mmtkit.core.outputs import StrPath, already_exists, remove
from mmtkit.core.settings import flatten
from mmtkit.models.saving import MODEL_FILES, RECORD
from mmtkit.models.training.log import LOG, TENSORBOARD
from mmtkit.models.training.trainer import CHECKPOINT

# The record goes last, so that a folder that a kill left half cleared is still known as a run.
RUN_FILES = (*MODEL_FILES, CHECKPOINT, LOG, TENSORBOARD, RECORD)


def check_folder(folder: Path, settings: Mapping[str, Any], *, resume: bool, force: bool) -> None:
    """Refuse a folder that holds a model, unless it is to be replaced or this run resumed."""
    if resume and force:
        raise InputError("Choose one of --resume and --force.")
    if force or not any((folder / name).exists() for name in RUN_FILES):
        return
    if not (folder / RECORD).exists():
        raise already_exists(folder, "It has no training state to resume. " * resume)
    if not resume:
        raise already_exists(folder, "Add --resume to go on with its training. ")
    before = dict(flatten(read_json(folder / RECORD)["settings"]))
    now = dict(flatten(json.loads(json.dumps(settings))))
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise _cannot_resume(folder, "; ".join(changes))


def begin(
    folder: Path, settings: Mapping[str, Any], data: Mapping[str, Any], *, force: bool
) -> dict[str, Any]:
    """The record of the run in `folder`: a new one, or the one that is being resumed."""
    if force:
        for name in RUN_FILES:
            remove(folder / name)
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
