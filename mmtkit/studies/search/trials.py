"""What each trial tried and found, and what Optuna makes of that.

A trial's file is all its state, so a search has no database that a killed process could leave
half written. Optuna's study is built from the files whenever it is asked something.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from mmtkit.core.manifests import read_json, write_json
from mmtkit.core.plugins import import_extra
from mmtkit.studies.search.ranges import Range

TRIAL = "trial.json"
RANDOM_TRIALS = 5  # so many are drawn blindly, and none is stopped until so many have ended


@dataclass
class Trial:
    key: str  # of the config and data; trials with another key belong to another search
    settings: dict[str, Any]  # none for the first trial, which keeps the config's own
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    curve: dict[int, float] = field(default_factory=dict)  # each validation's score, by step
    score: dict[str, Any] | None = None  # the fields of a Score, with the model's own search
    seconds: float | None = None
    error: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / TRIAL).exists():
            return None
        saved = read_json(folder / TRIAL)
        return cls(**saved | {"curve": {int(step): s for step, s in saved["curve"].items()}})

    def write(self, folder: Path) -> None:
        write_json(folder / TRIAL, asdict(self))


class Advisor:
    """Optuna's sampler and pruner, given the `others` trials of a search."""

    def __init__(self, ranges: Mapping[str, Range], others: Sequence[Trial]) -> None:
        self.optuna = import_extra("optuna", "search")
        self.ranges, self.others = ranges, others
        self.distributions = {name: r.distribution(self.optuna) for name, r in ranges.items()}

    def propose(self, seed: int, number: int) -> dict[str, Any]:
        """Settings near the good ones so far, and away from those that are running."""
        sampler = self.optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS,
            seed=int(np.random.SeedSequence([seed, number]).generate_state(1)[0]),
            constant_liar=True,
        )
        drawn = [trial for trial in self.others if trial.settings]
        asked = self._study(drawn, sampler=sampler).ask(self.distributions)
        return {name: self.ranges[name].setting(value) for name, value in asked.params.items()}

    def is_hopeless(self, curve: Mapping[int, float]) -> bool:
        """Whether its best validation so far is worse than the median of whole trials at this step.

        The first validation is too early to tell.
        """
        pruner = self.optuna.pruners.MedianPruner(RANDOM_TRIALS, n_warmup_steps=min(curve) + 1)
        trial = self._study(self.others, pruner=pruner).ask()
        for step, score in curve.items():
            trial.report(score, step)
        return trial.should_prune()

    def _study(self, trials: Sequence[Trial], **parts: Any) -> Any:
        rising = all(trial.score["higher_is_better"] for trial in self.others if trial.score)
        verbosity = self.optuna.logging.get_verbosity()
        self.optuna.logging.set_verbosity(self.optuna.logging.WARNING)  # it announces each study
        study = self.optuna.create_study(direction="maximize" if rising else "minimize", **parts)
        self.optuna.logging.set_verbosity(verbosity)
        study.add_trials(map(self._frozen, trials))
        return study

    def _frozen(self, trial: Trial) -> Any:
        states = self.optuna.trial.TrialState
        # The sampler ignores what has failed, and would try it again. It avoids what was pruned.
        state = states.PRUNED if trial.state == "failed" else states[trial.state.upper()]
        return self.optuna.trial.create_trial(
            state=state,
            params={name: self.ranges[name].parameter(v) for name, v in trial.settings.items()},
            distributions={name: self.distributions[name] for name in trial.settings},
            value=trial.score["score"] if trial.score and state == states.COMPLETE else None,
            intermediate_values={} if trial.state == "failed" else trial.curve,
        )
