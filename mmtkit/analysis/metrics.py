"""Every metric by name, and the ways of scoring."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, get_args

from mmtkit import analysis
from mmtkit.analysis.comet import DEFAULT_MODEL
from mmtkit.analysis.own_metrics import import_metric
from mmtkit.core.arguments import check_language, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import Segmenter
from mmtkit.core.score_arguments import References, as_test_set
from mmtkit.core.score_checks import check_texts

MetricName = Literal["bleu", "chrf", "ter", "ribes", "meteor", "cider", "comet"]

METRICS = get_args(MetricName)
# Each class's `name`. Only the metrics that are used get imported, with their libraries.
SCORE_NAMES = {
    "bleu": "BLEU",
    "chrf": "chrF2",
    "ter": "TER",
    "ribes": "RIBES",
    "meteor": "Meteor",
    "cider": "CIDEr",
    "comet": "COMET",
}

_MOSES_ESCAPE = re.compile(r"(?:^| )&(?:apos|quot);")


def metric_name(name: str) -> str:
    """One of ours in any case, or the user's own as `package.module:Class`."""
    check_type("name", name, str, "the name of a metric")
    if ":" in name:
        return name
    if name.lower() not in METRICS:
        raise unknown_name("metric", name, [*METRICS, "package.module:Class"])
    return name.lower()


class Segmented(MeasuringMetric):
    """`metric` on raw text after `segmenter`. `label` goes into the signature."""

    def __init__(self, metric: MeasuringMetric, segmenter: Segmenter, label: str) -> None:
        self.name, self.metric, self.segmenter, self.label = metric.name, metric, segmenter, label

    @property
    def files(self) -> list[Path]:
        return self.metric.files

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        found = self.metric.measure(*self._segment(hypotheses, references))
        signature = f"{found.score.signature}|protocol:{self.label}"
        return replace(found, score=replace(found.score, signature=signature))

    def unchecked(self) -> Self:
        metric = super().unchecked()
        metric.metric = self.metric.unchecked()
        return metric

    def total(self, sums: Sequence[float]) -> float:
        return self.metric.total(sums)

    def _segment(
        self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> list[list]:
        outputs, sets = as_test_set(hypotheses, references)
        if self.checks_text:  # first, as a tokeniser would hide tabs and subword marks
            self._check_raw(outputs, sets)
        return [
            [line and " ".join(self.segmenter.segment(line)) for line in lines]
            for lines in (outputs, *sets)
        ]

    def _check_raw(self, outputs: Sequence[str], sets: References) -> None:
        for number, lines in enumerate(zip(outputs, *sets, strict=True), 1):
            if any(map(_MOSES_ESCAPE.search, filter(None, lines))):
                raise InputError(
                    f"Line {number} is tokenised already, with Moses escapes, and the {self.label} "
                    "protocol takes raw text. Use raw files, or tokenised ones with --tokenized."
                )
        check_texts(outputs, sets)


@dataclass(frozen=True)
class Scoring:
    """How text in the language `lang` is scored. It makes each metric by name."""

    lang: str
    tokenized: bool = False
    lowercase: bool = False
    protocol: tuple[str, Segmenter] | None = None  # a name, and the tokeniser that it prescribes
    comet_model: str = DEFAULT_MODEL
    device: str = "auto"  # of COMET
    meteor_jar: StrPath | None = None

    def __post_init__(self) -> None:
        check_language("lang", self.lang)
        check_type("protocol", self.protocol, tuple | None, "a pair of a name and a segmenter")
        if self.protocol and self.tokenized:
            raise InputError("A protocol takes raw text, so it cannot go with tokenized.")

    def metric(self, name: str, sources: Sequence[str] | None = None) -> MeasuringMetric:
        """Of ours, only COMET reads the `sources`. It takes text as it is, whatever the protocol.

        Your own is named `package.module:Class`. It is given those of `lang`, `tokenized`,
        `lowercase` and `sources` that it has as parameters.
        """
        name = metric_name(name)
        if name == "comet":
            if sources is None:
                raise InputError("COMET reads the source sentences too. Pass them as sources.")
            return analysis.Comet(sources, self.comet_model, self.device)
        tokenized = self.tokenized or self.protocol is not None
        splitting = {"tokenized": tokenized, "lowercase": self.lowercase}
        metric: MeasuringMetric
        if name == "bleu":
            metric = Bleu(self.lang, **splitting)
        elif name == "chrf":
            metric = analysis.Chrf(lowercase=self.lowercase)
        elif name == "ter":
            metric = analysis.Ter(self.lang, tokenized=tokenized)
        elif name == "ribes":
            metric = analysis.Ribes(self.lang, **splitting)
        elif name == "meteor":
            metric = analysis.Meteor(self.lang, **splitting, jar=self.meteor_jar)
        elif name == "cider":
            metric = analysis.Cider(self.lang, **splitting)
        else:
            metric = import_metric(name, lang=self.lang, **splitting, sources=sources)
        return Segmented(metric, self.protocol[1], self.protocol[0]) if self.protocol else metric
