"""Systems by seeds by test sets."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from mmtkit.core.errors import InputError, blamed_on, unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import ContrastiveTest, Name, OneOrMore, StudyConfig, System, layered
from mmtkit.studies.evaluation import Evaluation
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study
from mmtkit.studies.runs import Run
from mmtkit.studies.training import Trained, Workshop, split_search
from mmtkit.studies.translators import Given, given_model, judged


class Grid(StudyConfig):
    # A grid that trains nothing needs neither of these two.
    train: Annotated[list[Path], OneOrMore] = []
    valid: Path | None = None  # type: ignore[assignment]
    tests: dict[Name, Path | ContrastiveTest] = Field(min_length=1)  # type: ignore[assignment]
    systems: dict[Name, System] = Field(min_length=1)
    baseline: str | None = None  # by default, the first system

    extracts_whole_folder: ClassVar = False

    @field_validator("systems", mode="before")
    @classmethod
    def _each_system(cls, systems: Any) -> Any:
        if not isinstance(systems, Mapping):
            return systems
        return {
            name: system if isinstance(system, System) else System.parse(system, f"systems.{name}")
            for name, system in systems.items()
        }

    @field_validator("tests", mode="before")
    @classmethod
    def _each_test(cls, tests: Any) -> Any:
        if not isinstance(tests, Mapping):
            return tests
        return {
            name: ContrastiveTest.parse(t, f"tests.{name}") if isinstance(t, Mapping) else t
            for name, t in tests.items()
        }

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        if self.baseline is not None and self.baseline not in self.systems:
            raise unknown_name("baseline", self.baseline, self.systems)
        _, for_training = split_search(layered(self.settings))
        if for_training and not (self.train or any(s.train for s in self.systems.values())):
            raise InputError(
                f"settings.{min(for_training)} has no effect, since nothing is trained."
            )
        workshop = Workshop(Study(out), self, device)
        rows = _Rows(self, workshop, Evaluation(workshop, self))
        names = sorted(self.systems, key=lambda name: name != self.baseline)
        runs = {name: rows.runs(name) for name in names}
        for test in self.tests.keys() - runs[names[0]][0].translations.keys():
            raise InputError(
                f"{names[0]} is the baseline, and has no outputs for the test {test}. "
                "Add them, or choose another baseline."
            )
        add_report([Panel(rows.evaluation, runs)])
        return workshop.study


class _Rows:
    """Adds the steps of each system, once."""

    def __init__(self, grid: Grid, workshop: Workshop, evaluation: Evaluation) -> None:
        self.grid, self.workshop, self.evaluation = grid, workshop, evaluation
        self._trained: dict[tuple[str, int], Trained] = {}

    def runs(self, name: str) -> list[Run]:
        system = self.grid.systems[name]
        with blamed_on(f"System {name}"):
            if system.outputs is not None:
                _refuse_other_keys(system, {"outputs"}, "outputs, which are translated already.")
                return self._outside_runs(name, system.outputs)
            if system.model is None:
                return self._trained_runs(name, name)
            if system.model[0] in self.grid.systems and len(system.model) == 1:
                self._check_lender(system, system.model[0])
                return self._trained_runs(name, system.model[0])
            _refuse_other_keys(system, system.of_translating | _OF_GIVEN_MODELS, _NOT_TRAINED)
            given = [given_model(self.workshop, system, model) for model in system.model]
            named = zip(_run_names(name, len(given)), given, strict=True)
            return [self._run(run_name, system, model) for run_name, model in named]

    def _run(self, name: str, system: System, model: Trained | Given) -> Run:
        return self.evaluation.add(name, judged(self.grid, system, model))

    def _trained_runs(self, name: str, trainer: str) -> list[Run]:
        """`trainer` is the system whose models it uses."""
        system = self.grid.systems[name]
        return [
            self._run(f"{name}/{seed}", system, self._training(trainer, seed))
            for seed in self.grid.seeds
        ]

    def _training(self, name: str, seed: int) -> Trained:
        grid, system = self.grid, self.grid.systems[name]
        if not (system.train or grid.train) or grid.valid is None:
            raise InputError("It is trained, so the grid needs train and valid.")
        if (name, seed) not in self._trained:
            self._trained[name, seed] = self.workshop.add_training(
                f"train/{name}/{seed}",
                system.for_training(),
                seed,
                [grid.src, grid.tgt],
                [grid.locate(prefix) for prefix in system.train or grid.train],
                grid.locate(grid.valid),
            )
        return self._trained[name, seed]

    def _check_lender(self, system: System, name: str) -> None:
        lender = self.grid.systems[name]
        if lender.model is not None or lender.outputs is not None:
            raise InputError(
                f"model is the system {name!r}, which is not trained here. "
                f'Write hf:NAME, or "./{name}" for the folder of a saved model.'
            )
        _refuse_other_keys(system, system.of_translating | {"settings"}, _NOT_TRAINED)

    def _outside_runs(self, name: str, outputs: Mapping[str, Sequence[Path]]) -> list[Run]:
        if len({len(files) for files in outputs.values()}) > 1:
            raise InputError("Each file of outputs is one run. Give every test equally many.")
        runs = list(zip(*outputs.values(), strict=True))
        return [
            self.evaluation.add_outputs(
                run_name, dict(zip(outputs, map(self.grid.locate, files), strict=True))
            )
            for run_name, files in zip(_run_names(name, len(runs)), runs, strict=True)
        ]


_OF_GIVEN_MODELS = frozenset(["settings", "features", "user_modules"])
_NOT_TRAINED = (
    'model, which is not trained again. To tune a Hugging Face model, write init = "hf:NAME".'
)


def _run_names(system: str, runs: int) -> list[str]:
    """For runs that no seed changes."""
    return [system] if runs == 1 else [f"{system}/{number}" for number in range(1, runs + 1)]


def _refuse_other_keys(system: System, allowed: Set[str], reason: str) -> None:
    if unused := system.model_dump(exclude_defaults=True).keys() - allowed:
        raise InputError(f"{min(unused)} has no effect with {reason}")
