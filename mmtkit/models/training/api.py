"""`train`, `train_captioner` and `pretrain`: corpora in, a saved model out."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.sequences import as_strings
from mmtkit.core.stores import as_store
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.pretrained import Pretrained
from mmtkit.models.inference.translator import Model
from mmtkit.models.manifest import open_manifest
from mmtkit.models.networks import OBJECTIVES, Network
from mmtkit.models.training.preparation import Steps
from mmtkit.models.training.pretraining import PretrainingRun
from mmtkit.models.training.run import Run


def train(
    corpus: Corpus,
    valid: Corpus,
    *,
    src: str,
    tgt: str,
    out: StrPath,
    arch: str | type[Network] | None = None,
    features: FeatureStore | StrPath | None = None,
    src_steps: Steps | None = None,
    tgt_steps: Steps | None = None,
    captions: Corpus | None = None,
    **options: Any,
) -> Model:
    """Train a translator from `src` to `tgt`, save it in the folder `out`, and return it.

    `src_steps` and `tgt_steps` replace a side's whole pipeline; among them, a bare `"bpe"` is
    learned from the data. `captions` are images captioned in `src`, for `imagination`.

    `arch` is by default that of a translator `init`, or else `transformer`. The `options` are
    `preset`, `preset_pairs`, `config` (a TOML file, which overrides the preset), `settings` (such
    as `{"max_steps": 500}`, which override both), `tokenized`, `init`, `cross_attention`,
    `adapt_min_count`, `user_modules`, `seed`, `device`, `workers`, `resume`, `force` and `team`.
    """
    network_class = _architecture(arch, "transformer", options)
    name = architecture_name(network_class)
    if not network_class.reads_text:
        raise InputError(f"{name} is a captioner: leave out --src (in Python: train_captioner).")
    if captions is not None and not network_class.imagines:
        raise InputError(
            f"{name} cannot learn from captions without translations; imagination can."
        )
    steps = _both_sides(src, tgt, src_steps, tgt_steps)
    return Run(network_class, steps, as_store(features), out, **options)(corpus, valid, captions)


def pretrain(
    corpus: Corpus,
    valid: Corpus,
    *,
    objective: str,
    src: str,
    tgt: str,
    out: StrPath,
    features: FeatureStore | StrPath | None = None,
    src_steps: Steps | None = None,
    tgt_steps: Steps | None = None,
    **options: Any,
) -> Pretrained:
    """Pre-train an encoder by the `objective` tlm or vtlm, to be the `init` of `train`.

    The other arguments are those of `train`.
    """
    if objective not in OBJECTIVES:
        raise unknown_name("objective", objective, OBJECTIVES)
    steps = _both_sides(src, tgt, src_steps, tgt_steps)
    return PretrainingRun(OBJECTIVES[objective], steps, as_store(features), out, **options)(
        corpus, valid
    )


def train_captioner(
    corpus: Corpus,
    valid: Corpus,
    *,
    languages: Sequence[str],
    features: FeatureStore | StrPath | None,
    out: StrPath,
    arch: str | type[Network] | None = None,
    steps: Mapping[str, Steps | None] | None = None,
    **options: Any,
) -> CaptionModel:
    """Train a captioner on every caption of each image. The `options` are those of `train`.

    With two `languages`, `corpus` must be parallel, and the model writes both captions in turn.
    `steps` are by language.
    """
    network_class = _architecture(arch, "object-relation", options)
    languages = as_strings("languages", languages)
    if network_class.reads_text:
        raise InputError(f"{architecture_name(network_class)} is a translator, and needs --src.")
    if not 1 <= len(set(languages)) == len(languages) <= 2:
        raise InputError("A captioner writes one language, or two different ones.")
    by_language = {lang: (steps or {}).get(lang) for lang in languages}
    return Run(network_class, by_language, as_store(features), out, **options)(corpus, valid)


def _both_sides(src: str, tgt: str, *steps: Steps | None) -> dict[str, Steps | None]:
    if src == tgt:
        raise InputError(f"The source and the target are both {src}.")
    return dict(zip((src, tgt), steps, strict=True))


def _architecture(
    arch: str | type[Network] | None, default: str, options: Mapping[str, Any]
) -> type[Network]:
    if arch is None and options.get("init"):
        manifest = open_manifest(options["init"])
        if manifest.arch not in OBJECTIVES:
            return find_architecture(manifest.arch, options.get("user_modules", ()))
    return find_architecture(arch or default)
