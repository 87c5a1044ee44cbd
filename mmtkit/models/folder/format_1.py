"""Opening a model of format 1, which has no checksums, and does not say how it reads text."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

from mmtkit.core import InputError, Provenance
from mmtkit.core.manifests import digest, read_json
from mmtkit.models.tokenizer import SubwordTokenizer, composed
from mmtkit.tokenize import Bpe

LACKING: dict[str, Any] = {"boxes": None, "characters": {}, "checksums": {}}  # keys of model.json


def check_settings(settings: Mapping[str, Any], path: Path, record: Path) -> None:
    """A key that is missing would silently take its default. The training's record has them all."""
    recorded = _read(record).get("settings", {}).get("model", settings)
    if changed := [key for key in recorded if settings.get(key) != recorded[key]]:
        raise InputError(
            f"{path} is damaged: its setting {changed[0]} is not that in {record.name}. "
            "Copy it again."
        )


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
    if "init" not in recorded.get("summary", {}):  # an inherited token may be of other codes
        text = recorded.get("settings", {}).get("text", {})
        if text.get("joint_bpe"):
            _check_joint_codes(tokenizers, text["merges"], folder)
        for name, tokenizer in tokenizers.items():
            _check_codes(tokenizer, tokenizers if joint_vocabulary else {name: tokenizer}, folder)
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


def _check_codes(
    tokenizer: SubwordTokenizer, sharing: Mapping[str, SubwordTokenizer], folder: Path
) -> None:
    """Codes that were cut short cannot make some tokens of the vocabulary that they gave."""
    codes = {name: other.segmenter.steps[-1] for name, other in sharing.items() if _has_bpe(other)}
    if len(codes) < len(sharing):
        return
    made = set(tokenizer.segmenter.protected)
    for bpe in codes.values():
        assert isinstance(bpe, Bpe)
        made |= {(left + right).removesuffix("</w>") for left, right in bpe.merges}
        made |= bpe.whole_words
    for token in tokenizer.vocabulary.tokens:
        piece = token.removesuffix("@@")
        # Text that looks like BPE's own marks splits by rules of its own.
        if len(piece) > 1 and piece not in made and "@" not in piece and "</w" not in piece:
            files = " or ".join(_codes_file(name, other) for name, other in sharing.items())
            raise InputError(
                f"In {folder}, {files} was cut short: no merge makes the token {token!r}. "
                "Copy the whole folder again."
            )


def _check_joint_codes(
    tokenizers: Mapping[str, SubwordTokenizer], learned: int, folder: Path
) -> None:
    """Each language has a copy of them, so one that was cut short is the start of the other."""
    steps = {_codes_file(n, s): s.segmenter.steps[-1] for n, s in tokenizers.items() if _has_bpe(s)}
    merges = {file: bpe.merges for file, bpe in steps.items() if isinstance(bpe, Bpe)}
    for (file, cut), (_, whole) in permutations(merges.items(), 2):
        if len(cut) < len(whole) == learned and cut == whole[: len(cut)]:
            raise InputError(f"{folder / file} was cut short. Copy the whole folder again.")


def _has_bpe(tokenizer: SubwordTokenizer) -> bool:
    return bool(tokenizer.segmenter.steps) and isinstance(tokenizer.segmenter.steps[-1], Bpe)


def _codes_file(name: str, tokenizer: SubwordTokenizer) -> str:
    return f"{name}.segmenter/{len(tokenizer.segmenter.steps)}.bpe"
