"""The metric that chooses a training's weights, where that is not BLEU."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmtkit.core import Metric
from mmtkit.core.errors import blamed_on
from mmtkit.core.measurement import MeasuringMetric
from mmtkit.core.named_metrics import named_metric


@dataclass(frozen=True)
class ValidMetric:
    given: str | Metric
    device: str

    def for_outputs(
        self, lang: str, *, tokenized: bool, lowercase: bool, sources: Sequence[str] | None
    ) -> Metric:
        """A name gives the metric that suits such outputs. An object is taken as it is."""
        metric = self.given
        if isinstance(metric, str):
            with blamed_on("valid_metric"):
                metric = named_metric(metric, lang, tokenized, lowercase, sources, self.device)
        return metric.unchecked() if isinstance(metric, MeasuringMetric) else metric
