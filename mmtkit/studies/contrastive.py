"""The steps that judge a system on ambiguous sentences, as in CoMMuTE."""

from functools import partial
from pathlib import Path

from mmtkit import analysis, features
from mmtkit.core import FeatureStore, write_lines
from mmtkit.studies.config import ContrastiveTest
from mmtkit.studies.runs import Run, output_path, read_translations, write_measurement
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Workshop
from mmtkit.studies.translators import Judged

TRANSLATED, RANKED = "translated", "ranked"


class Contrasting:
    """One contrastive test. It reads and checks the test's files at once."""

    def __init__(
        self, workshop: Workshop, name: str, test: ContrastiveTest, scoring: analysis.Scoring
    ) -> None:
        config = workshop.config
        self.name, self.study, self.materials = name, workshop.study, workshop.materials
        self.folder, self.scoring = config.locate(test.contrastive), scoring
        self.data = analysis.ContrastiveSet.read(self.folder, config.src, config.tgt)
        self.image_dir = config.locate(test.image_dir) if test.image_dir else None
        if self.image_dir:
            self.data.image_ids(features.PictureFolder(self.image_dir))

    @property
    def columns(self) -> dict[tuple[str, str], str]:
        """Every system has a translated accuracy, so that column comes first."""
        return {(self.name, kind): f"{self.name} {kind} accuracy" for kind in (TRANSLATED, RANKED)}

    def add_model(self, run: Run, name: str, translator: Judged) -> None:
        translator = self._with_images(translator)
        sources, *candidates, images = self.data.files
        inputs = [*translator.inputs, sources, *[images] * bool(translator.image_sources)]
        run.translations[self.name] = self.study.add(
            f"translate/{name}/{self.name}",
            partial(self._translate, translator),
            inputs=inputs,
            settings=translator.settings,
            code=translator.code,
        )
        self.add_scores(run, name)
        run.scores[self.name, RANKED] = self.study.add(
            f"score/{name}/{self.name}/{RANKED}",
            partial(self._rank, translator),
            inputs=[*inputs, *candidates],
            settings=translator.settings,
            code=[analysis, *translator.code],
        )

    def add_scores(self, run: Run, name: str) -> None:
        """Of the translations that the `run` has."""
        translation = run.translations[self.name]
        run.scores[self.name, TRANSLATED] = self.study.add(
            f"score/{name}/{self.name}/{TRANSLATED}",
            partial(self._score, translation),
            inputs=[translation, *self.data.files],
            code=[analysis],
            cheap=True,
        )

    def _with_images(self, translator: Judged) -> Judged:
        store = translator.model.store
        if self.image_dir and not (store and self._is_imported(store)):
            return translator.reading([self.image_dir], self.image_dir)
        translator = translator.reading([], self.image_dir)
        for source in set(translator.image_sources) - {self.image_dir}:
            self.data.image_ids(self.materials.known_images(source))
        if store is None:
            return translator
        ids = self.data.image_ids(self.materials.known_images(store))
        return translator.reading(self.materials.stores(store, self.folder.name, ids))

    def _is_imported(self, store: Path) -> bool:
        """A model cannot make such features from a picture."""
        known = self.materials.known_images(store)
        return isinstance(known, FeatureStore) and not features.is_repeatable(known.info.provenance)

    def _translate(self, translator: Judged, folder: Path) -> None:
        model, data = translator.load(), self.data
        data.check(model)
        outputs = model.translate(data.sources, data.images if model.uses_images else None)
        write_lines(output_path(folder, data.tgt), outputs)

    def _score(self, translation: Step, folder: Path) -> None:
        outputs = read_translations(translation, self.data.tgt, len(self.data.sources))
        found = analysis.Translated.of(outputs, self.data, self.scoring.metric("bleu"))
        write_measurement(folder, found.measurement)

    def _rank(self, translator: Judged, folder: Path) -> None:
        write_measurement(
            folder, analysis.contrastive_accuracy(translator.load(), self.folder).measurement
        )
