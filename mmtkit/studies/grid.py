"""Systems by seeds by test sets."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, field_validator

from mmtkit.core.errors import InputError, blamed_on, unknown_name
from mmtkit.core.model_names import is_hub_name
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import Name, StudyConfig, System
from mmtkit.studies.evaluation import Evaluation, Run
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study
from mmtkit.studies.training import Trained, Workshop
from mmtkit.studies.translators import Untrained, judged, untrained


class Grid(StudyConfig):
    systems: dict[Name, System] = Field(min_length=1)
    baseline: str | None = None  # by default, the first system

    @field_validator("systems", mode="before")
    @classmethod
    def _each_system(cls, systems: Any) -> Any:
        if not isinstance(systems, Mapping):
            return systems
        return {
            name: system if isinstance(system, System) else System.parse(system, f"systems.{name}")
            for name, system in systems.items()
        }

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        if self.baseline is not None and self.baseline not in self.systems:
            raise unknown_name("baseline", self.baseline, self.systems)
        workshop = Workshop(Study(out), self, device)
        evaluation = Evaluation(workshop)
        names = sorted(self.systems, key=lambda name: name != self.baseline)
        runs: dict[str, list[Run]] = {name: [] for name in names}
        # A system that uses another's trainings comes after them.
        for name in sorted(names, key=lambda name: self.systems[name].model in self.systems):
            system = self.systems[name]
            as_it_is = is_hub_name(system.model)  # no seed changes it, so it has one run
            for seed in self.seeds[:1] if as_it_is else self.seeds:
                with blamed_on(f"System {name}"):
                    translator = judged(self, system, self._model(workshop, name, seed, runs))
                runs[name].append(
                    evaluation.add(name if as_it_is else f"{name}/{seed}", translator)
                )
        add_report([Panel(evaluation, runs)])
        return workshop.study

    def _model(
        self, workshop: Workshop, name: str, seed: int, runs: Mapping[str, Sequence[Run]]
    ) -> Trained | Untrained:
        system = self.systems[name]
        if system.model is None:
            return workshop.add_training(
                f"train/{name}/{seed}",
                system.for_training(),
                seed,
                [self.src, self.tgt],
                [self.locate(prefix) for prefix in system.train or self.train],
                self.locate(self.valid),
            )
        self._check_model(system)
        if is_hub_name(system.model):
            return untrained(workshop, system)
        return runs[system.model][self.seeds.index(seed)].translator.model

    def _check_model(self, system: System) -> None:
        trained = [name for name, other in self.systems.items() if other.model is None]
        if not (is_hub_name(system.model) or system.model in trained):
            raise InputError(
                f"model is {system.model!r}. Write hf:NAME, or name a system that is trained here."
            )
        given = system.model_dump(exclude_defaults=True, exclude={"settings"})
        if unused := given.keys() - system.of_translating:
            raise InputError(
                f"{min(unused)} has no effect with model, which is not trained again. "
                'To tune a Hugging Face model, write init = "hf:NAME".'
            )
