"""Opening a model of format 1, which has no checksums, and does not say how it reads text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from mmtkit.core import InputError, Provenance
from mmtkit.core.manifests import digest, read_json
from mmtkit.models.tokenizer import SubwordTokenizer, composed
from mmtkit.tokenize import Bpe

LACKING: dict[str, Any] = {"boxes": None, "characters": {}, "checksums": {}}  # keys of model.json


class _Codes(NamedTuple):
    path: Path
    bpe: Bpe


def check_settings(settings: Mapping[str, Any], path: Path, record: Path) -> None:
    """A key that is missing would silently take its default. The training's record has them all."""
    recorded = _read(record).get("settings", {}).get("model", settings)
    if changed := [key for key in recorded if settings.get(key) != recorded[key]]:
        raise InputError(
            f"{path} is damaged: its setting {changed[0]} is not that in {record.name}. "
            "Copy it again."
        )


def migrate_search(search: Mapping[str, Any]) -> dict[str, Any]:
    """A model from before the fast search keeps the exact one. Its `exact` said when to stop."""
    return {**search, "exact": True, "early_stopping": not search.get("exact", True)}


def had_boxes(features: Provenance | None) -> bool | None:
    """What was extracted had boxes, and so had an imported grid. Of others it is not known."""
    if features is None or not features.preprocessing:
        return None
    return features.preprocessing.get("grid") != "1x1"  # whose one box is the whole picture


def migrate_tokenizers(
    tokenizers: Mapping[str, SubwordTokenizer], joint_vocabulary: bool, record: Path
) -> list[SubwordTokenizer]:
    recorded, folder = _read(record), record.parent
    found = digest([tokenizer.vocabulary.tokens for tokenizer in tokenizers.values()])
    if recorded.get("data", {}).get("vocabulary", found) != found:
        names = " or ".join(f"{name}.vocabulary.json" for name in tokenizers)
        raise InputError(f"In {folder}, {names} has changed. Copy the whole folder again.")
    codes = {}  # by role
    for role, tokenizer in tokenizers.items():
        if (steps := tokenizer.segmenter.steps) and isinstance(bpe := steps[-1], Bpe):
            codes[role] = _Codes(folder / f"{role}.segmenter/{len(steps)}.bpe", bpe)
    settings, fine_tuned = recorded.get("settings", {}), "init" in recorded.get("summary", {})
    if not fine_tuned and settings.get("text", {}).get("joint_bpe"):
        _check_copies(list(codes.values()), settings["text"]["merges"])
    # Fine-tuning with other codes may have kept the token of a word that is no longer whole.
    words_too = not fine_tuned or "adapt_min_count" in settings
    for role, tokenizer in tokenizers.items():
        sharing = list(tokenizers) if joint_vocabulary else [role]
        if all(other in codes for other in sharing):
            _check_tokens(tokenizer, [codes[other] for other in sharing], words_too)
    return list(map(_reading_as_trained, tokenizers.values()))


def _read(record: Path) -> dict[str, Any]:
    """A model may be copied without it."""
    return read_json(record) if record.exists() else {}


def _reading_as_trained(tokenizer: SubwordTokenizer) -> SubwordTokenizer:
    tokens = tokenizer.vocabulary.tokens
    return replace(
        tokenizer,
        characters=frozenset("".join(tokens)),
        composes_accents=all(token == composed(token) for token in tokens),
        splits_unknown=False,
    )


def _check_copies(codes: Sequence[_Codes], learned: int) -> None:
    """Each language has a copy of joint codes, so one that was cut is the start of the other."""
    for (path, cut), (_, whole) in permutations(codes, 2):
        start = cut.merges[:-1]  # its last line may be cut too
        if len(cut.merges) < len(whole.merges) == learned and start == whole.merges[: len(start)]:
            raise InputError(f"{path} was cut short. Copy the whole folder again.")


def _check_tokens(tokenizer: SubwordTokenizer, codes: Sequence[_Codes], words_too: bool) -> None:
    """Codes that were cut short cannot make some tokens of the vocabulary that they gave."""
    made = set(tokenizer.segmenter.protected)
    for _, bpe in codes:
        made |= {(left + right).removesuffix("</w>") for left, right in bpe.merges}
        made |= bpe.whole_words
    for token in tokenizer.vocabulary.tokens:
        piece = token.removesuffix("@@")
        # Text that looks like BPE's own marks splits by rules of its own.
        needs_merges = len(piece) > 1 and "@" not in piece and "</w" not in piece
        if needs_merges and piece not in made and (words_too or piece != token):
            raise InputError(
                f"{' or '.join(str(path) for path, _ in codes)} was cut short: no merge makes the "
                f"token {token!r}. Copy the whole folder again."
            )
