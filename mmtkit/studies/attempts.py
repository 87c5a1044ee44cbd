"""Whether a step is due, and running it without losing what it made before."""

import logging
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial

from mmtkit.core.errors import MmtkitError
from mmtkit.core.outputs import remove
from mmtkit.studies.code_digests import Code
from mmtkit.studies.digests import path_digest, readable_files
from mmtkit.studies.records import DIGESTS, Fingerprint, Record, Records, is_whole, resumed_code
from mmtkit.studies.steps import State, Status, Step

logger = logging.getLogger(__name__)

RERUN_STALE = "--rerun-stale (in Python: rerun_stale=True)"

Known = Mapping[str, Status]  # by name: at least the steps that one needs


class Attempts:
    """For one listing or run of a study, which reads each input and each step's code once."""

    def __init__(self, records: Records, *, rerun_stale: bool) -> None:
        self.records, self.rerun_stale = records, rerun_stale
        self._digest = cache(partial(path_digest, cache=records.folder / DIGESTS))
        self._code = cache(lambda step: Code(step.code).on_disk())

    def statuses(self, steps: Iterable[Step]) -> dict[str, Status]:
        known: dict[str, Status] = {}
        for step in steps:
            known[step.name] = status = self._status(step, known)
            if not status.has_result and self.records.read(step).get("state") == "started":
                with self.records.locked(step) as free:
                    known[step.name] = status if free else replace(status, state="running")
        return known

    def attempt(self, step: Step, known: Known, before: Status) -> Status | None:
        """Run the step if it is due. None if another process has it."""
        status = self._status(step, known)
        if status.has_result or status.state == "blocked":
            return status
        with self.records.locked(step) as free:
            if not free:
                return None
            status = self._status(step, known)  # again, now under the lock
            old_failure = status.state == "failed" and status.stamp == before.stamp
            if status.state != "ready" and not old_failure:
                return status
            wanted = self._fingerprint(step, known)
            record = self._restore(step, wanted) or self._execute(step, wanted)
            return _outcome(step, record, wanted, known)

    def _status(self, step: Step, known: Known) -> Status:
        missing = [need.name for need in step.needs if not known[need.name].has_result]
        lost = [name for name in missing if known[name].state in ("failed", "blocked")]
        if lost and not step.tolerant:
            return Status("blocked", tuple(lost))
        if len(lost) < len(missing):
            return Status("waiting", tuple(name for name in missing if name not in lost))
        wanted, record = self._fingerprint(step, known), self.records.read(step)
        if wanted.matches(record):
            unwanted = self._wants_current(step) and wanted.changed_code(record)
            if record["state"] == "failed" or (is_whole(record, step.folder) and not unwanted):
                return _outcome(step, record, wanted, known)
        return Status("ready", key=wanted.key)

    def _wants_current(self, step: Step) -> bool:
        return self.rerun_stale or step.cheap

    def _fingerprint(self, step: Step, known: Known) -> Fingerprint:
        needs = {need.name: known[need.name] for need in step.needs if known[need.name].has_result}
        results: dict[str, object] = {name: status.stamp for name, status in needs.items()}
        if step.tolerant and step.cheap:  # a report, which says what is stale
            results = {name: [s.stamp, s.changed_code] for name, s in needs.items()}
        files = list(map(self._digest, step.files))
        return Fingerprint(step.settings, files, results, self._code(step))

    def _restore(self, step: Step, wanted: Fingerprint) -> Record | None:
        """Bring back a result that was set aside, once the change is undone."""
        found = list(filter(wanted.matches, self.records.replaced(step)))
        choices = [record for record in found if not wanted.changed_code(record)]
        # A stale one must not take the place of the very run that was to replace it.
        if not (self._wants_current(step) or wanted.matches(self.records.read(step))):
            choices += found
        if not choices:
            return None
        self.records.restore(step, choices[0])
        return choices[0]

    def _execute(self, step: Step, wanted: Fingerprint) -> Record:
        code, advice = Code(step.code).as_loaded(), ""
        if outdated := wanted.changed_code({"code": code}):
            logger.warning(
                "%s will be stale, since this process loaded an earlier version of: %s",
                step.name,
                ", ".join(sorted(outdated)),
            )
        if (begun := self._make_room(step, wanted)) and begun.get("code") != code:
            logger.warning("%s will be stale, since it was begun under other code.", step.name)
            code = resumed_code(begun, code)
            advice = f" It was begun under other code. To start it afresh: {RERUN_STALE}."
        record = {
            "key": wanted.key,
            "stamp": secrets.token_hex(8),
            "settings": step.settings,
            "code": code,
            "state": "started",
        }
        self.records.write(step, record)
        step.folder.mkdir(parents=True, exist_ok=True)
        logger.info("Running %s", step.name)
        began = time.monotonic()
        try:
            step.run(step.folder)
        except Exception as error:
            expected = isinstance(error, MmtkitError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            logger.error("%s failed: %s", step.name, message, exc_info=not expected)
            record |= {"state": "failed", "error": message + advice}
        else:
            seconds = time.monotonic() - began
            record |= {"state": "done", "wrote": readable_files(step.folder), "seconds": seconds}
        self.records.write(step, record)
        return record

    def _make_room(self, step: Step, wanted: Fingerprint) -> Record | None:
        """Clear the step's folder, or give the record of the work in it that is to be resumed."""
        record = self.records.read(step)
        if wanted.matches(record) and record["state"] != "done":
            if not step.resumes:
                remove(step.folder)
                return None
            if not wanted.changed_code(record):
                return record
            if _has_saved_work(step) and not self._wants_current(step):
                return record
        self.records.set_aside(step)
        return None


def _outcome(step: Step, record: Record, wanted: Fingerprint, known: Known) -> Status:
    """Of a step that has ended. What builds on a stale result is stale too."""
    if record["state"] == "failed":
        return Status("failed", (), record["error"], wanted.key, record["stamp"])
    changed = wanted.changed_code(record).union(*(known[n.name].changed_code for n in step.needs))
    state: State = "stale" if changed else "done"
    return Status(state, (), None, wanted.key, record["stamp"], tuple(sorted(changed)))


def _has_saved_work(step: Step) -> bool:
    if isinstance(step.resumes, str):
        return (step.folder / step.resumes).exists()
    return bool(readable_files(step.folder))
