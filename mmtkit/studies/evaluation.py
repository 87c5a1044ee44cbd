"""The steps that translate and score test sets, and probe a model's use of the image."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from mmtkit import analysis, tokenize
from mmtkit.core import Corpus, InputError, Score, read_lines, write_lines
from mmtkit.core.manifests import read_json, write_json
from mmtkit.studies.metrics import study_metrics
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Trained, Workshop
from mmtkit.studies.translators import Judged
from mmtkit.tokenize import Pipeline, multi30k_steps

RESULT = "result.json"


@dataclass(frozen=True)
class Run:
    """One model, and the steps that judge it. They are by test set, and then by metric."""

    translator: Judged
    translations: dict[str, Step] = field(default_factory=dict)
    scores: dict[tuple[str, str], Step] = field(default_factory=dict)
    image_use: dict[str, Step] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        judging = (self.translations, self.scores, self.image_use)
        training = filter(None, [self.translator.model.step])
        return [*training, *(step for steps in judging for step in steps.values())]


class Evaluation:
    """Adds the steps that judge a model on each test set, and reads what they wrote."""

    def __init__(self, workshop: Workshop) -> None:
        self.workshop, self.study, self.config = workshop, workshop.study, workshop.config
        config = self.config
        self.tests = {name: config.locate(prefix) for name, prefix in config.tests.items()}
        protocol = None
        if config.protocol:
            protocol = config.protocol, Pipeline(multi30k_steps(config.tgt))
        self.scoring = analysis.Scoring(
            config.tgt,
            config.tokenized,
            config.lowercase,
            protocol,
            device=workshop.device,
            **config.metric_options(),
        )
        self.metrics = study_metrics(config.metrics, self.scoring)

    def add(self, name: str, model: Trained | Judged) -> Run:
        """The steps are named `translate/NAME/TEST`, and so on."""
        translator = model if isinstance(model, Judged) else Judged(model)
        run, src, tgt = Run(translator), self.config.src, self.config.tgt
        if translator.model.lowercases and not (self.config.lowercase or self.config.protocol):
            raise InputError(
                f"{name} writes lower case, and would lose for that alone. "
                'Set lowercase = true, or protocol = "multi30k".'
            )
        how = self.config.model_dump(include={"tgt", "tokenized", "lowercase", "protocol"})
        for test, prefix in self.tests.items():
            inputs = partial(self._corpus_inputs, prefix)
            run.translations[test] = translation = self.study.add(
                f"translate/{name}/{test}",
                partial(self._translate, translator, test),
                inputs=[*translator.inputs, *inputs([src], translator.image_sources)],
                settings=translator.settings,
                code=translator.code,
            )
            inputs([src, tgt])  # checks that they line up
            for metric, found in self.metrics.items():
                more = [*(inputs([src]) if found.reads_sources else ()), *found.files]
                run.scores[test, metric] = self.study.add(
                    f"score/{name}/{test}/{found.step_name}",
                    partial(self._score, translation, test, metric),
                    inputs=[translation, *inputs([tgt]), *more],
                    settings=how,
                    code=[tokenize, *found.code],
                    cheap=True,  # and scores that share a column must share their signature
                )
            if translator.image_sources:
                run.image_use[test] = self.study.add(
                    f"image-use/{name}/{test}",
                    partial(self._probe, translator, test),
                    inputs=[*translator.inputs, *inputs([src, tgt], translator.image_sources)],
                    settings=[translator.settings, how],
                    code=[analysis, *translator.code],
                )
        return run

    def corpus(self, test: str) -> Corpus:
        return Corpus.read(self.tests[test], [self.config.src, self.config.tgt])

    def translations(self, step: Step, lines: int) -> list[str]:
        """Blank lines at the very end may count in a corpus with its references, and not alone."""
        found = list(read_lines(step.folder / f"output.{self.config.tgt}"))
        return found + [""] * (lines - len(found))

    def measurement(self, step: Step, metric: str) -> analysis.Measurement:
        saved = read_json(step.folder / RESULT)
        total = self.metrics[metric].metric.total
        statistics = np.array(saved["statistics"])
        return analysis.Measurement(Score(**saved["score"]), saved["sentences"], statistics, total)

    def image_use(self, step: Step) -> analysis.ImageUse:
        return analysis.ImageUse.from_dict(read_json(step.folder / RESULT))

    def _corpus_inputs(
        self, prefix: Path, languages: Sequence[str], image_sources: Sequence[Path] = ()
    ) -> list[Path]:
        """The test set's files. Each of the `image_sources` must have all its images."""
        files = self.workshop.materials.corpus_inputs(prefix, languages)
        for source in image_sources:
            files = self.workshop.materials.corpus_inputs(prefix, languages, source)
        return files

    def _translate(self, model: Judged, test: str, folder: Path) -> None:
        corpus = Corpus.read(self.tests[test], [self.config.src])
        translator, sources = model.load(), corpus[self.config.src]
        translator.check_lengths(sources, f"{corpus.name}.{self.config.src}")
        outputs = translator.translate(sources, corpus.images if translator.uses_images else None)
        write_lines(folder / f"output.{self.config.tgt}", outputs)

    def _score(self, translation: Step, test: str, metric: str, folder: Path) -> None:
        corpus = self.corpus(test)
        outputs: Sequence[str] = self.translations(translation, len(corpus))
        scorer = self.scoring.metric(metric, corpus[self.config.src])
        found = scorer.measure(outputs, corpus[self.config.tgt])
        result = {"score": asdict(found.score), "sentences": found.sentences}
        write_json(folder / RESULT, result | {"statistics": found.statistics.tolist()})

    def _probe(self, model: Judged, test: str, folder: Path) -> None:
        result = analysis.image_use(
            model.load(), self.corpus(test), metric=self.scoring.metric("bleu")
        )
        write_json(folder / RESULT, asdict(result))
