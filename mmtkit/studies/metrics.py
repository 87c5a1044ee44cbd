"""The metrics that a study names, with the files and the code that their steps depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from mmtkit import analysis
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.named_metrics import NAME_ARGUMENTS, named_metric
from mmtkit.core.plugins import import_class
from mmtkit.studies.config import DataConfig


@dataclass(frozen=True)
class StudyMetric:
    """Making one checks it. Its `metric` has no sources, so it only describes the real one."""

    name: str
    metric: analysis.MeasuringMetric

    @property
    def is_ours(self) -> bool:
        return self.name.partition(":")[0] in get_args(analysis.MetricName)

    @property
    def step_name(self) -> str:
        return self.name.replace(":", "-")

    @property
    def reads_sources(self) -> bool:
        return self.name == "comet" or not self.is_ours

    @property
    def files(self) -> list[Path]:
        return self.metric.files

    @property
    def code(self) -> list[Any]:
        if self.is_ours:
            return [analysis]
        # An object may be of a class from elsewhere, and a notebook's class has no module file.
        return [analysis, import_module(self.name.partition(":")[0]), import_class(self.name)]


def study_metrics(names: Sequence[str], scoring: analysis.Scoring) -> dict[str, StudyMetric]:
    with blamed_on("metrics"):
        metrics = {name: StudyMetric(name, scoring.metric(name, ())) for name in names}
    headed: dict[str, str] = {}
    for name, found in metrics.items():
        if (first := headed.setdefault(found.metric.name, name)) != name:
            raise InputError(
                f"The metrics {first} and {name} are both called {found.metric.name}, and would "
                "share a column. Give yours another attribute name."
            )
    return metrics


def valid_metric(
    name: str, config: DataConfig, languages: Sequence[str], kind: str
) -> StudyMetric | None:
    """That of a training, with the study's own jar or COMET model. None for BLEU."""
    if name == "bleu":
        return None
    if kind == "pretraining":
        raise InputError("Pre-training writes no text, so valid_metric has no effect on it.")
    if argument := config.metric_options().get(NAME_ARGUMENTS.get(name, "")):
        name = f"{name}:{argument}"
    written, sources = (languages[1:], ()) if kind == "translator" else (languages, None)
    with blamed_on("valid_metric"):
        made = [
            named_metric(name, lang, config.tokenized, False, sources, "cpu") for lang in written
        ]
    return StudyMetric(name, made[-1])
