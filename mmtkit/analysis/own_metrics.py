"""The user's own metrics: found by `package.module:Name`, and measured like ours."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmtkit.core.arguments import check_type
from mmtkit.core.errors import InputError
from mmtkit.core.measurement import Measurement, MeasuringMetric, checked_score
from mmtkit.core.plugins import import_class
from mmtkit.core.protocols import Metric, Score
from mmtkit.core.score_arguments import as_test_set
from mmtkit.core.sequences import check_lists


def measure(metric: Metric, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
    """Measure with one of our metrics, or with your own if it is a mean over sentences."""
    if isinstance(metric, MeasuringMetric):
        return metric.measure(hypotheses, *references)
    check_type("metric", metric, Metric, "a metric, such as Bleu(lang)")
    outputs, given = as_test_set(hypotheses, references)
    sets: Sequence[Sequence] = given  # a missing reference stays None, as sacrebleu takes it
    score = OwnMetric(metric).corpus(outputs, *sets)
    found = Measurement.of_scores(metric.sentences(outputs, *sets))
    check_lists(hypotheses=outputs, **{f"sentence scores of {score.name}": found.sentences})
    if not math.isclose(found.score.score, score.score, rel_tol=1e-5, abs_tol=1e-8):
        raise InputError(
            f"{score.name} is not the mean of its sentence scores, so they cannot stand for it. "
            "Subclass MeasuringMetric, and give its statistics."
        )
    return replace(found, score=replace(score, score=found.score.score))


class OwnMetric(MeasuringMetric):
    """Any `Metric`, under its attribute `name` or else under that of its class."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.name = metric, getattr(metric, "name", type(metric).__name__)

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score:
        return checked_score(self.metric, self.metric.corpus(hypotheses, *references))

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        return measure(self.metric, hypotheses, *references)


def import_metric(path: str, **offered: Any) -> MeasuringMetric:
    """A metric, or a class or function that makes one from those `offered` that it names."""
    found = import_class(path)
    if inspect.isclass(found) or (callable(found) and not isinstance(found, Metric)):
        signature = inspect.signature(found)
        given = {k: v for k, v in offered.items() if k in signature.parameters and v is not None}
        try:
            signature.bind(**given)
        except TypeError as error:
            raise InputError(
                f"Cannot make the metric {path}: {error}. It can be given lang, tokenized, "
                "lowercase and, where there are any (--source FILE), sources. "
                "Give its other parameters defaults."
            ) from None
        found = found(**given)
    if not isinstance(found, Metric):
        raise InputError(
            f"{path} is no metric, which has the methods corpus(hypotheses, *references) and "
            "sentences(hypotheses, *references)."
        )
    if isinstance(found, MeasuringMetric) and not hasattr(found, "name"):
        raise InputError(f"{path} needs the attribute name, which heads its column.")
    return found if isinstance(found, MeasuringMetric) else OwnMetric(found)
