"""The steps that translate and score test sets, and probe a model's use of the image."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from mmtkit import analysis, tokenize
from mmtkit.core import Corpus, InputError, write_lines
from mmtkit.core.commands import only_errors_from
from mmtkit.core.errors import unknown_name
from mmtkit.core.lines import aligned_length
from mmtkit.core.manifests import read_json, write_json
from mmtkit.core.measurement import mean_total
from mmtkit.studies.config import StudyConfig
from mmtkit.studies.contrastive import Contrasting
from mmtkit.studies.metrics import study_metrics
from mmtkit.studies.runs import (
    RESULT,
    Run,
    output_path,
    read_measurement,
    read_translations,
    write_measurement,
)
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Trained, Workshop
from mmtkit.studies.translators import Judged
from mmtkit.tokenize import Pipeline, multi30k_steps


class Evaluation:
    """Adds the steps that judge a system on each test set, and reads what they wrote."""

    def __init__(self, workshop: Workshop, config: StudyConfig) -> None:
        self.study, self.materials, self.config = workshop.study, workshop.materials, config
        self.tests = config.test_corpora()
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
        self.contrasting = {
            name: Contrasting(workshop, name, test, self.scoring)
            for name, test in config.contrastive_tests().items()
        }

    @property
    def columns(self) -> dict[tuple[str, str], str]:
        """The heading of each test set and metric."""
        columns = {
            (test, metric): f"{test} {found.metric.name}"
            for test in self.tests
            for metric, found in self.metrics.items()
        }
        for test in self.contrasting.values():
            columns |= test.columns
        return columns

    def add(self, name: str, model: Trained | Judged) -> Run:
        """The steps are named `translate/NAME/TEST`, and so on."""
        translator = model if isinstance(model, Judged) else Judged(model)
        if translator.model.lowercases and not (self.config.lowercase or self.config.protocol):
            raise InputError(
                f"{name} writes lower case, and would lose for that alone. "
                'Set lowercase = true, or protocol = "multi30k".'
            )
        run = Run(translator)
        for test in self.tests:
            self._add_model(run, name, self.with_images(translator, test), test)
        for contrasting in self.contrasting.values():
            contrasting.add_model(run, name, translator)
        return run

    def add_outputs(self, name: str, files: Mapping[str, Path]) -> Run:
        """The same, for another toolkit's translations of some of the test sets."""
        run = Run(None)
        for test, file in files.items():
            if test not in self.config.tests:
                raise unknown_name("test", test, self.config.tests)
            self._outside_translations(file, test)  # checks them
            run.translations[test] = self.study.add(
                f"translate/{name}/{test}",
                partial(self._copy, file, test),
                inputs=[file],
                code=[analysis],
                cheap=True,
            )
            if test in self.contrasting:
                self.contrasting[test].add_scores(run, name)
            else:
                self._add_scores(run, name, test)
        return run

    def with_images(self, translator: Judged, test: str) -> Judged:
        """The translator, with the stores that have this test set's images."""
        for source in translator.image_sources:
            self._corpus_inputs(test, [self.config.src], [source])  # checks that it has them
        store = translator.model.store
        if store is None:
            return translator
        return translator.reading(self.materials.corpus_stores(store, [self.tests[test]]))

    def corpus(self, test: str) -> Corpus:
        return Corpus.read(self.tests[test], [self.config.src, self.config.tgt])

    def translations(self, step: Step, lines: int) -> list[str]:
        return read_translations(step, self.config.tgt, lines)

    def measurement(self, step: Step, metric: str) -> analysis.Measurement:
        total = self.metrics[metric].metric.total if metric in self.metrics else mean_total
        return read_measurement(step, total)

    def image_use(self, step: Step) -> analysis.ImageUse:
        return analysis.ImageUse.from_dict(read_json(step.folder / RESULT))

    @property
    def _how_scored(self) -> dict[str, object]:
        return self.config.model_dump(include={"tgt", "tokenized", "lowercase", "protocol"})

    def _add_model(self, run: Run, name: str, translator: Judged, test: str) -> None:
        src, tgt, images = self.config.src, self.config.tgt, translator.image_sources
        run.translations[test] = self.study.add(
            f"translate/{name}/{test}",
            partial(self._translate, translator, test),
            inputs=[*translator.inputs, *self._corpus_inputs(test, [src], images)],
            settings=translator.settings,
            code=translator.code,
        )
        self._add_scores(run, name, test)
        if images:
            run.image_use[test] = self.study.add(
                f"image-use/{name}/{test}",
                partial(self._probe, translator, test),
                inputs=[*translator.inputs, *self._corpus_inputs(test, [src, tgt], images)],
                settings=[translator.settings, self._how_scored],
                code=[analysis, *translator.code],
            )

    def _add_scores(self, run: Run, name: str, test: str) -> None:
        src, tgt, translation = self.config.src, self.config.tgt, run.translations[test]
        self._corpus_inputs(test, [src, tgt])  # checks that they line up
        for metric, found in self.metrics.items():
            sources = self._corpus_inputs(test, [src]) if found.reads_sources else []
            run.scores[test, metric] = self.study.add(
                f"score/{name}/{test}/{found.step_name}",
                partial(self._score, translation, test, metric),
                inputs=[translation, *self._corpus_inputs(test, [tgt]), *sources, *found.files],
                settings=self._how_scored,
                code=[tokenize, *found.code],
                cheap=True,  # and scores that share a column must share their signature
            )

    def _corpus_inputs(
        self, test: str, languages: Sequence[str], image_sources: Sequence[Path] = ()
    ) -> list[Path]:
        """The test set's files. Each of the `image_sources` must have all its images."""
        files = self.materials.corpus_inputs(self.tests[test], languages)
        for source in image_sources:
            files = self.materials.corpus_inputs(self.tests[test], languages, source)
        return files

    def _outside_translations(self, file: Path, test: str) -> list[str]:
        if test in self.contrasting:
            sources = self.contrasting[test].data.sources
        else:
            sources = self.corpus(test)[self.config.src]
        outputs = analysis.read_output(file)
        aligned_length({str(file): outputs, f"the test {test}": sources})
        return outputs[: len(sources)]

    def _copy(self, file: Path, test: str, folder: Path) -> None:
        write_lines(output_path(folder, self.config.tgt), self._outside_translations(file, test))

    def _translate(self, model: Judged, test: str, folder: Path) -> None:
        corpus = Corpus.read(self.tests[test], [self.config.src])
        translator, sources = model.load(), corpus[self.config.src]
        translator.check_lengths(sources, f"{corpus.name}.{self.config.src}")
        outputs = translator.translate(sources, corpus.images if translator.uses_images else None)
        write_lines(output_path(folder, self.config.tgt), outputs)

    def _score(self, translation: Step, test: str, metric: str, folder: Path) -> None:
        corpus = self.corpus(test)
        outputs = self.translations(translation, len(corpus))
        scorer = self.scoring.metric(metric, corpus[self.config.src])
        write_measurement(folder, scorer.measure(outputs, corpus[self.config.tgt]))

    def _probe(self, model: Judged, test: str, folder: Path) -> None:
        bleu = self.scoring.metric("bleu")
        with only_errors_from("mmtkit.models"):  # translating this set gave the same warnings
            result = analysis.image_use(model.load(), self.corpus(test), metric=bleu)
        write_json(folder / RESULT, asdict(result))
