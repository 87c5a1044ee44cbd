"""`train`, `train_captioner` and `pretrain`: corpora in, a saved model out."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mmtkit.core import Corpus, InputError, Metric, StrPath, unknown_name
from mmtkit.core.model_names import is_hub_name, local_name
from mmtkit.core.sequences import as_strings
from mmtkit.core.stores import Features
from mmtkit.core.team import ALONE, Team
from mmtkit.models.architectures import find_architecture
from mmtkit.models.choices import CrossAttention
from mmtkit.models.folder.manifest import open_manifest
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.masked_lm import Pretrained
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import (
    OBJECTIVES,
    TUNINGS,
    Network,
    PretrainedTranslator,
    Trainable,
    VisualAdapters,
)
from mmtkit.models.training.fit import Options, fit
from mmtkit.models.training.tasks import Captioning, MaskedPretraining, Translating
from mmtkit.models.training.trainer import OnValidation
from mmtkit.models.training.tuning import VISUAL_TASKS, Tuning
from mmtkit.tokenize import Steps


def train(
    corpus: Corpus,
    valid: Corpus,
    *,
    src: str,
    tgt: str,
    out: StrPath,
    arch: str | type[Network] | None = None,
    tune: str | None = None,
    objective: str | None = None,
    src_steps: Steps | None = None,
    tgt_steps: Steps | None = None,
    captions: Corpus | None = None,
    cross_attention: CrossAttention | None = None,
    features: Features | None = None,
    extractor: str | None = None,
    preset: str | None = None,
    preset_pairs: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    tokenized: bool = False,
    init: StrPath | None = None,
    adapt_min_count: int | None = None,
    user_modules: Collection[str] = (),
    seed: int = 1,
    device: str = "auto",
    workers: int | None = None,
    resume: bool = False,
    force: bool = False,
    team: Team = ALONE,
    valid_metric: str | Metric | None = None,
    on_validation: OnValidation | None = None,
) -> Model:
    """Train a translator, save it, and return it.

    Args:
        corpus: The pairs to train on, with their images if the architecture reads any.
        valid: The pairs that choose the weights. Training never sees them.
        src: The language to translate from.
        tgt: The language to translate into.
        out: The folder to save it in.
        arch: A name, or a class of your own. By default that of `init`, or else `transformer`.
        tune: What of a pre-trained translator trains: `lora` (the default), `adapters` or `full`.
        objective: For `visual-adapters`: `vgamt` (the default), or `zerommt` for captions alone.
        src_steps: Replace the source's whole pipeline. A bare `"bpe"` is learned from the data.
        tgt_steps: The same for the target.
        captions: For `imagination` and `vgamt`: images captioned in `src`, without translations.
        cross_attention: After pre-training: start it at `random`, or as a `copy` of self-attention.
        features: A feature store, a folder of pictures, or the path of either.
        extractor: For a folder of pictures. By default that of `init`, or else the architecture's.
        preset: The recipe to start from. By default the architecture's.
        preset_pairs: The corpus size that the preset goes by, if not the corpus's own.
        config: A TOML file of settings, which override the preset.
        settings: Such as `{"max_steps": 500}`. They override both.
        tokenized: The words are split already, and outputs stay split.
        init: A saved model, or a pre-trained translator as `hf:NAME`, to start from.
        adapt_min_count: With `init`: keep whole each word that `corpus` has so often.
        user_modules: The modules that `init` may import its own classes from.
        seed: Of all random choices.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: The processes that segment a large corpus.
        resume: Go on from the checkpoint in `out`, or start if there is none.
        force: Replace the model in `out`, once the new one is complete.
        team: The processes that share the work, from `torchrun_team`.
        valid_metric: Chooses the weights: a metric, or its name. It overrides that setting.
        on_validation: Gets the step and the figures of each validation. True from it ends training.
    """
    init = local_name(init)
    network_class = translator_architecture(arch, tune, init, user_modules)
    task = _translation_task(network_class, objective)(
        network_class, [src, tgt], [src_steps, tgt_steps]
    )
    if isinstance(task, Tuning) and init is None:
        raise InputError(f"{task.arch} needs a pre-trained translator: --init hf:NAME.")
    return fit(task, corpus, valid, Options.among(locals()))


def train_captioner(
    corpus: Corpus,
    valid: Corpus,
    *,
    languages: Sequence[str],
    out: StrPath,
    arch: str | type[Network] | None = None,
    steps: Mapping[str, Steps | None] | None = None,
    features: Features | None = None,
    extractor: str | None = None,
    preset: str | None = None,
    preset_pairs: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    tokenized: bool = False,
    init: StrPath | None = None,
    adapt_min_count: int | None = None,
    user_modules: Collection[str] = (),
    seed: int = 1,
    device: str = "auto",
    workers: int | None = None,
    resume: bool = False,
    force: bool = False,
    team: Team = ALONE,
    valid_metric: str | Metric | None = None,
    on_validation: OnValidation | None = None,
) -> CaptionModel:
    """Train a captioner on every caption of each image.

    With two `languages`, `corpus` must be parallel, and the model writes both captions in turn.
    `steps` are by language. The other arguments are those of `train`.
    """
    init = local_name(init)
    network_class = _architecture(arch, "object-relation", init, user_modules)
    languages = as_strings("languages", languages)
    task = Captioning(network_class, languages, [(steps or {}).get(lang) for lang in languages])
    return fit(task, corpus, valid, Options.among(locals()))


def pretrain(
    corpus: Corpus,
    valid: Corpus,
    *,
    objective: str,
    src: str,
    tgt: str,
    out: StrPath,
    src_steps: Steps | None = None,
    tgt_steps: Steps | None = None,
    features: Features | None = None,
    extractor: str | None = None,
    preset: str | None = None,
    preset_pairs: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    tokenized: bool = False,
    init: StrPath | None = None,
    adapt_min_count: int | None = None,
    user_modules: Collection[str] = (),
    seed: int = 1,
    device: str = "auto",
    workers: int | None = None,
    resume: bool = False,
    force: bool = False,
    team: Team = ALONE,
    on_validation: OnValidation | None = None,
) -> Pretrained:
    """Pre-train an encoder by the `objective` tlm or vtlm, to be the `init` of `train`.

    The other arguments are those of `train`.
    """
    if objective not in OBJECTIVES:
        raise unknown_name("objective", objective, OBJECTIVES)
    init = local_name(init)
    task = MaskedPretraining(OBJECTIVES[objective], [src, tgt], [src_steps, tgt_steps])
    return fit(task, corpus, valid, Options.among(locals()))


def translator_architecture(
    arch: str | type[Network] | None,
    tune: str | None,
    init: StrPath | None,
    user_modules: Collection[str] = (),
) -> type[Trainable]:
    """The network that `train` builds for these of its arguments."""
    if tune is None:
        default = "lora" if is_hub_name(init) else "transformer"
        return _architecture(arch, default, init, user_modules)
    if tune not in TUNINGS:
        raise unknown_name("way to tune", tune, TUNINGS)
    if not issubclass(network_class := find_architecture(arch or tune), TUNINGS[tune]):
        raise InputError(f"The architecture {arch} cannot be tuned by {tune}. Leave out one.")
    return network_class


def _translation_task(network_class: type[Trainable], objective: str | None) -> type[Translating]:
    if issubclass(network_class, VisualAdapters):
        if objective not in (None, *VISUAL_TASKS):
            raise unknown_name("objective", str(objective), VISUAL_TASKS)
        return VISUAL_TASKS[objective or "vgamt"]
    if objective is not None:
        raise InputError("In a translator's training, --objective is for visual-adapters.")
    return Tuning if issubclass(network_class, PretrainedTranslator) else Translating


def _architecture(
    arch: str | type[Network] | None,
    default: str,
    init: StrPath | None,
    user_modules: Collection[str],
) -> type[Trainable]:
    saved = open_manifest(init).arch if arch is None and init and not is_hub_name(init) else None
    if saved and saved not in OBJECTIVES:
        return find_architecture(saved, user_modules)
    return find_architecture(arch or default)
