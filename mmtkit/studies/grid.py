"""Systems by seeds by test sets."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from mmtkit.core.errors import blamed_on, unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import Name, StudyConfig, System
from mmtkit.studies.evaluation import Evaluation, Run
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study
from mmtkit.studies.training import Workshop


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
        runs: dict[str, list[Run]] = {}
        for name in sorted(self.systems, key=lambda name: name != self.baseline):
            system, runs[name] = self.systems[name], []
            for seed in self.seeds:
                with blamed_on(f"System {name}"):
                    model = workshop.add_training(
                        f"train/{name}/{seed}",
                        system,
                        seed,
                        [self.src, self.tgt],
                        [self.locate(prefix) for prefix in system.train or self.train],
                        self.locate(self.valid),
                    )
                runs[name].append(evaluation.add(f"{name}/{seed}", model))
        add_report([Panel(evaluation, runs)])
        return workshop.study
