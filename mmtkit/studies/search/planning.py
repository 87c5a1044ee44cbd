"""`study search`: each trial is a step, so it resumes and is shared out as any other is."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeInt

from mmtkit import models
from mmtkit.core.errors import Diverged, InputError, blamed_on
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import import_extra
from mmtkit.studies.config import DataConfig, System, layered, table
from mmtkit.studies.runner import Study
from mmtkit.studies.search.ranges import Range, read_ranges
from mmtkit.studies.search.summary import write_summary
from mmtkit.studies.search.trials import TRIAL, Advisor, Trial
from mmtkit.studies.training import Training, Workshop

logger = logging.getLogger(__name__)

MAX_TRIALS = 1000
MODEL = "model"

# Trials that differ in these are not equally far at the same step.
_OF_LENGTH = {f"training.max_{unit}" for unit in ("steps", "epochs", "minutes")}


class Search(DataConfig):
    system: Annotated[System, table(System, "system")] = System()
    ranges: dict[str, Any] = Field(min_length=1)
    trials: int = Field(20, ge=2, le=MAX_TRIALS)
    seed: NonNegativeInt = 1  # of the draws, and of every training
    prune: bool = True

    extracts_whole_folder: ClassVar = False

    @classmethod
    def parse(cls, values: Any, section: str = "") -> Self:
        if "tests" in values:
            raise InputError(
                "A search never reads a test set, so leave out tests. "
                "Score its best settings afterwards, in a grid."
            )
        return super().parse(values, section)

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        return _Trials(self, Workshop(Study(out), self, device)).study


class _Trials:
    def __init__(self, config: Search, workshop: Workshop) -> None:
        for module in ("optuna", "tomli_w"):
            import_extra(module, "search")
        self.config, self.workshop, self.study = config, workshop, workshop.study
        first = self._training({})
        self.ranges = self._checked_ranges(first)
        self.prunes = config.prune and not self.ranges.keys() & _OF_LENGTH
        # Without a trial's number, so that all the trials of one search have one key.
        settings = [first.settings, first.recipe.to_dict(), config.ranges, self.prunes]
        self.steps = [
            self.study.add(
                f"trial/{number}",
                partial(self._run, number),
                inputs=first.inputs,
                settings=settings,
                code=first.code,
                resumes=TRIAL,
            )
            for number in range(1, config.trials + 1)
        ]
        self.study.add(
            "report",
            partial(write_summary, self.study, self.steps, first, list(self.ranges)),
            inputs=self.steps,
            tolerant=True,
            cheap=True,
        )

    def _training(self, settings: dict[str, Any]) -> Training:
        config, system = self.config, self.config.system
        return self.workshop.plan_training(
            system.model_copy(update={"settings": layered(system.settings, settings)}),
            config.seed,
            [config.src, config.tgt],
            [config.locate(prefix) for prefix in system.train or config.train],
            config.locate(config.valid),
        )

    def _checked_ranges(self, first: Training) -> dict[str, Range]:
        """By each setting's full name."""
        ranges: dict[str, Range] = {}
        for key, given in read_ranges(self.config.ranges):
            with blamed_on(f"ranges.{key}"):
                tried = [self._training({key: value}) for value in given.extremes]
                name = first.full_name(key)
                if name == "training.valid_metric":
                    raise InputError("All trials must be scored by one metric.")
                if name in ranges:
                    raise InputError(f"{name} has a range already.")
                values = [training.value(name) for training in tried]
                if all(value == values[0] for value in values):
                    raise InputError("It would have the same value in every trial.")
            ranges[name] = replace(given, whole=isinstance(values[0], int))
        return ranges

    def _run(self, number: int, folder: Path) -> None:
        trial = Trial.read(folder) or self._begin(number, folder)
        if trial.score or trial.error:
            return
        try:
            training = self._training(trial.settings)
        except InputError as error:  # such as a width that the number of heads does not divide
            return self._give_up(trial, folder, error)

        def on_validation(step: int, figures: dict[str, float]) -> bool:
            trial.curve[step] = figures.get("score", figures["bleu"])
            may_stop = self.prunes and step < training.recipe.training.max_steps
            hopeless = may_stop and self._advisor(number, trial.key).is_hopeless(trial.curve)
            trial.state = "pruned" if hopeless else "running"
            trial.write(folder)
            return hopeless

        try:
            training.run(folder / MODEL, settings=training.overrides, on_validation=on_validation)
        except Diverged as error:
            return self._give_up(trial, folder, error)
        summary = models.read_summary(folder / MODEL)
        trial.score, trial.seconds = summary["valid_metric"], summary["train_seconds"]
        if trial.state == "running":
            trial.state = "complete"
        trial.write(folder)

    def _begin(self, number: int, folder: Path) -> Trial:
        key = str(self.study.status()[f"trial/{number}"].key)
        # The first trial shows what there is to beat.
        advisor = self._advisor(number, key)
        trial = Trial(key, advisor.propose(self.config.seed, number) if number > 1 else {})
        for other in advisor.others:  # with one seed, the same settings give the same model
            if other.settings == trial.settings and (other.score or other.error):
                trial = replace(other, seconds=None)
        trial.write(folder)
        return trial

    def _advisor(self, number: int, key: str) -> Advisor:
        found = (Trial.read(step.folder) for n, step in enumerate(self.steps, 1) if n != number)
        return Advisor(self.ranges, [trial for trial in found if trial and trial.key == key])

    def _give_up(self, trial: Trial, folder: Path, error: Exception) -> None:
        """Settings that cannot train are a finding of the search, and no fault in it."""
        logger.warning("Trial %s failed: %s", folder.name, error)
        trial.state, trial.error = "failed", str(error)
        trial.write(folder)
