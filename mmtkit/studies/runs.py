"""One run of a system: the steps that judge it, and the files that those leave."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from mmtkit.analysis import Measurement
from mmtkit.core import Score, read_lines
from mmtkit.core.manifests import read_json, write_json
from mmtkit.studies.steps import Step
from mmtkit.studies.translators import Judged

RESULT = "result.json"


@dataclass(frozen=True)
class Run:
    """Its steps are by test set, and then by metric."""

    translator: Judged | None  # None if another toolkit wrote the translations
    translations: dict[str, Step] = field(default_factory=dict)
    scores: dict[tuple[str, str], Step] = field(default_factory=dict)
    image_use: dict[str, Step] = field(default_factory=dict)

    @property
    def training(self) -> Step | None:
        return self.translator.model.step if self.translator else None

    @property
    def steps(self) -> list[Step]:
        judging = (self.translations, self.scores, self.image_use)
        training = filter(None, [self.training])
        return [*training, *(step for steps in judging for step in steps.values())]


def output_path(folder: Path, lang: str) -> Path:
    return folder / f"output.{lang}"


def read_translations(step: Step, lang: str, lines: int) -> list[str]:
    """Blank lines at the very end may count in a corpus with its references, and not alone."""
    found = list(read_lines(output_path(step.folder, lang)))
    return found + [""] * (lines - len(found))


def write_measurement(folder: Path, found: Measurement) -> None:
    result = {"score": asdict(found.score), "sentences": found.sentences}
    write_json(folder / RESULT, result | {"statistics": found.statistics.tolist()})


def read_measurement(step: Step, total: Callable[[Sequence[float]], float]) -> Measurement:
    saved = read_json(step.folder / RESULT)
    statistics = np.array(saved["statistics"])
    return Measurement(Score(**saved["score"]), saved["sentences"], statistics, total)
