"""The saved model that `--init` names: what a training inherits from it, and must agree with."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Any, get_args

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.languages import same_language
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.inference.bound import BoundNetwork
from mmtkit.models.networks import NetworkSettings, Tlm, Trainable, Transformer
from mmtkit.models.networks.masked import TlmSettings
from mmtkit.models.networks.regions import RegionReader
from mmtkit.models.recipe import Inherited, Recipe
from mmtkit.models.side import Side, composed
from mmtkit.models.training.preparation import LEARNED_BPE, SidePlan, Steps
from mmtkit.models.training.transfer import CrossAttention, transfer_weights, translator_tensors
from mmtkit.models.vocabulary import UNKNOWN, Vocabulary
from mmtkit.tokenize import Bpe, Pipeline, adapt_pipeline, step_name

logger = logging.getLogger(__name__)

# Endings of the settings that no weight depends on.
_FREE = ("dropout", "weight_init", "margin", "translation_weight", "mask_rate", "region_mask")
BPE_SETTINGS = ("merges", "_bpe", "lossless")  # endings too; a saved model brings its own steps


@dataclass(frozen=True)
class Origin:
    model: BoundNetwork
    network_class: type[Trainable]  # that it is to start
    languages: Sequence[str]
    cross_attention: CrossAttention | None = None
    adapt_min_count: int | None = None

    def __post_init__(self) -> None:
        saved = [side.lang for side in self.model.sides]
        # A pre-trained encoder has no direction.
        if not (
            self._has(self.languages)
            or (self._becomes_translator and self._has(self.languages[::-1]))
        ):
            check_same("the languages", saved, list(self.languages))
        if self._becomes_translator and not (
            issubclass(self.network_class, Transformer) and self.network_class.reads_text
        ):
            raise InputError("A pre-trained model starts transformer, concat or another fusion.")
        if (kind := self.cross_attention or "random") not in get_args(CrossAttention):
            raise unknown_name("cross-attention", kind, get_args(CrossAttention))
        if self.cross_attention and not self._becomes_translator:
            raise InputError("--cross-attention is for a translator that starts from pre-training.")

    def _has(self, languages: Sequence[str]) -> bool:
        saved = [side.lang for side in self.model.sides]
        return len(saved) == len(languages) and all(map(same_language, saved, languages))

    @property
    def _becomes_translator(self) -> bool:
        return isinstance(self.model.network, Tlm) and not issubclass(self.network_class, Tlm)

    @property
    def _places(self) -> list[int]:
        """Where each of the new training's languages stands among the saved model's."""
        places = list(range(len(self.languages)))
        return places if self._has(self.languages) else places[::-1]

    @property
    def sides(self) -> list[Side]:
        """Under the new training's codes for their languages."""
        pairs = zip(self._places, self.languages, strict=True)
        return [replace(self.model.sides[place], lang=lang) for place, lang in pairs]

    def check_features(self, store: FeatureStore) -> None:
        """Of a pre-trained model, only concat takes the visual layers."""
        if not self._becomes_translator or issubclass(self.network_class, RegionReader):
            self.model.check_features(store)

    def options(self) -> dict[str, Any]:
        """What decides the training, beside the saved weights and the recipe."""
        chosen = {"cross_attention": self.cross_attention, "adapt_min_count": self.adapt_min_count}
        return {key: value for key, value in chosen.items() if value is not None}

    def settings(self) -> Inherited:
        """Those that the saved weights depend on."""
        network = self.model.network
        joint = network.sizes.joint_vocabulary
        return inherited_settings(network.settings, joint, self.network_class)

    def plans(
        self, steps: Mapping[str, Steps | None], data: Corpus, protected: Sequence[str]
    ) -> list[SidePlan]:
        segmenters = []
        for side in self.sides:
            given = steps[side.lang]
            segmenter = side.segmenter if given is None else _checked_steps(side, given)
            if self.adapt_min_count is not None:
                segmenter = adapt_pipeline(
                    segmenter, map(composed, data.column(side.lang)), self.adapt_min_count
                )
            segmenters.append(segmenter)
        # A word that is now whole needs a token even if this data lacks it: it had its pieces.
        added = [
            sorted(_whole_words(segmenter) - _whole_words(side.segmenter))
            for side, segmenter in zip(self.sides, segmenters, strict=True)
        ]
        if self.model.network.sizes.joint_vocabulary:
            added = [list(chain(*added))] * len(added)
        return [
            replace(
                SidePlan.of(side.lang, [segmenter], protected),
                vocabulary=Vocabulary(dict.fromkeys([*side.vocabulary.tokens, *words])),
                characters=side.characters,
            )
            for side, segmenter, words in zip(self.sides, segmenters, added, strict=True)
        ]

    def load_into(self, model: BoundNetwork) -> dict[str, Any]:
        """Copy the weights, and say what was loaded and what is new."""
        origin, network = self.model.network, model.network
        tensors = origin.state_dict()
        if isinstance(origin, Tlm) and isinstance(network, Transformer):
            kind = self.cross_attention or "random"
            tensors = translator_tensors(origin, network, self._places, kind)
        growth: dict[tuple[int, int], dict[int, list[int]]] = {}
        for old, new in zip(self.sides, model.sides, strict=True):
            sizes = len(old.vocabulary), len(new.vocabulary)
            growth.setdefault(sizes, {}).update(_old_pieces(old, new))
        report = transfer_weights(origin, tensors, network, growth)
        added, derived = sum(new - old for old, new in growth), sum(map(len, growth.values()))
        logger.info(f"Tokens new: {added:,}, of which {derived:,} start from their old pieces.")
        return report | {"new_tokens": added, "tokens_from_pieces": derived}


def inherited_settings(
    settings: NetworkSettings, joint_vocabulary: bool, network_class: type[Trainable]
) -> Inherited:
    saved = dict(settings)
    if pretrained := isinstance(settings, TlmSettings) and not issubclass(network_class, Tlm):
        saved |= {"decoder_layers": saved["encoder_layers"], "opening_marker": True}
    inherited = {
        f"model.{key}": value
        for key, value in saved.items()
        if key in network_class.settings_class.model_fields and not key.endswith(_FREE)
    }
    return Inherited(inherited | {"text.joint_vocabulary": joint_vocabulary}, pretrained)


def check_inherited(recipe: Recipe, inherited: Inherited | None) -> None:
    for name, value in inherited.settings.items() if inherited else ():
        check_same(name, value, attrgetter(name)(recipe))


def check_same(kind: str, saved: Any, asked: Any) -> None:
    if saved != asked:
        raise InputError(f"The model of --init has {kind} {saved}, and this training has {asked}.")


def _checked_steps(side: Side, steps: Steps) -> Pipeline:
    """The saved embeddings mean nothing under other subwords; only whole words may be added."""
    saved = side.segmenter
    if LEARNED_BPE not in steps:
        given = Pipeline(steps, saved.protected)
        if _unadapted(given).saved_files() == _unadapted(saved).saved_files():
            return given
    raise InputError(
        f"--init brings its own segmenters: for {side.lang}, "
        f"{' '.join(map(step_name, saved.steps)) or 'none'}. Give no steps, or these same ones, "
        "whose BPE codes may have been through `tokenize adapt`."
    )


def _unadapted(pipeline: Pipeline) -> Pipeline:
    return Pipeline(Bpe(s.merges, s.version) if isinstance(s, Bpe) else s for s in pipeline.steps)


def _whole_words(pipeline: Pipeline) -> set[str]:
    return {word for step in pipeline.steps if isinstance(step, Bpe) for word in step.whole_words}


def _old_pieces(old: Side, new: Side) -> dict[int, list[int]]:
    """For each word that is now a token of its own, the ids of the pieces that it had."""
    found = {}
    for before, now in zip(old.segmenter.steps, new.segmenter.steps, strict=True):
        for word in now.whole_words if isinstance(now, Bpe) else ():
            (row,) = new.vocabulary.encode([word])
            pieces = [id_ for id_ in old.vocabulary.encode(before.segment(word)) if id_ != UNKNOWN]
            if row >= len(old.vocabulary) and pieces:
                found[row] = pieces
    return found
