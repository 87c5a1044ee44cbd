"""The one way in which a command opens a translator, and what it may then ask of it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from mmtkit import features, models
from mmtkit.core import Described, InputError, Picture, Scorer, StoreReader, Translator
from mmtkit.core.commands import refuse_unused

if TYPE_CHECKING:
    from mmtkit.core.bleu import Bleu


@runtime_checkable
class LoadedTranslator(Translator, Scorer, StoreReader, Described, Protocol):
    """What a `Model`, a vision-language model and a reranked model all offer."""

    def nbest(
        self,
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        n: int = 1,
        *,
        warn: bool = True,
    ) -> list[list["models.Translation"]]: ...

    def check_lengths(
        self, lines: Iterable[str], name: str, *, target: bool = False, warn: bool = False
    ) -> None: ...

    def bleu(self, lang: str | None = None) -> "Bleu": ...


def open_translator(
    *names: str,
    stores: Sequence[str] = (),
    image_dir: str | None = None,
    has_images: bool = False,
    rerank: str | None = None,
    rerank_weight: float | None = None,
    lexicon: str | None = None,
    device: str = "auto",
    **options: Any,
) -> LoadedTranslator:
    """From the values of a command's options. Several `names` make an ensemble.

    `has_images` says that the user named pictures, which a vision-language model must then read.
    The other `options` are those of `models.load`.
    """
    if rerank is None:
        refuse_unused("without --rerank", "rerank_weight", "lexicon")
    models.keep_freed_memory()
    # The model may read a store while the matcher reads the pictures.
    found = features.open_optional(stores, None if rerank and stores else image_dir)
    members = [models.load(name, features=found, device=device, **options) for name in names]
    model = members[0] if len(members) == 1 else _ensemble(names, members)
    if has_images and isinstance(model, models.ChatTranslator):
        model = replace(model, uses_images=True)
    if rerank is None:
        return model
    return models.rerank(
        model, rerank, pictures=image_dir, weight=rerank_weight, lexicon=lexicon, device=device
    )


def _ensemble(names: Sequence[str], members: Sequence[Any]) -> "models.Model":
    for name, member in zip(names, members, strict=True):
        if not isinstance(member, models.Model):
            raise InputError(
                f"{name} is a vision-language model, which cannot be in an ensemble. Name it alone."
            )
    return models.ensemble(members)
