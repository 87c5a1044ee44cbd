"""Flickr30k Entities and its Japanese translation, Flickr30kEnt-JP, as corpora."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import Levenshtein

from mmtkit.core.arguments import as_path
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import image_id
from mmtkit.core.lines import count_lines, read_lines
from mmtkit.core.outputs import StrPath, claim_folder
from mmtkit.core.progress import track
from mmtkit.core.text import is_blank, words
from mmtkit.datasets.dropped import Dropped
from mmtkit.datasets.writing import write_corpora

Captions = Literal["multi30k", "first", "first-two", "all"]

SPLITS = ("train", "val", "test2016")
MIN_LIKENESS = 0.8  # Multi30k mended some spellings, so its sentence may differ a little

_PHRASE = re.compile(r"(?:([0-9]+):)?\[/EN#([0-9]+)\S* ([^\[\]]*)\]")
_VERSION_1_LINES = 2


def convert_entities(
    english: StrPath,
    japanese: StrPath,
    multi30k: StrPath,
    *,
    out: StrPath,
    captions: Captions = "multi30k",
    force: bool = False,
) -> dict[str, Corpus]:
    """Write en-ja corpora under `out`, split as the corpora in the folder `multi30k` are.

    `captions` are those to train on. Validation and test have one for each image: the first with
    `first` and `first-two`, and otherwise Multi30k's.
    """
    if captions not in get_args(Captions):
        raise unknown_name("captions", str(captions), get_args(Captions))
    if as_path("out", out).resolve() == as_path("multi30k", multi30k).resolve():
        raise InputError(f"{out} holds Multi30k, which this reads. Write to another folder.")
    folders = (
        _sentence_folder(as_path("english", english)),
        _sentence_folder(as_path("japanese", japanese)),
    )
    one: Captions = "first" if captions.startswith("first") else "multi30k"
    corpora = {
        split: _convert(Path(multi30k, split), *folders, captions if split == "train" else one)
        for split in SPLITS
    }
    with claim_folder(Path(out)):
        made_by = {"dataset": "flickr30k-entities-jp", "captions": captions}
        return write_corpora(Path(out), corpora, made_by, force=force)


def _sentence_folder(folder: Path) -> Path:
    """The folder of `<image>.txt` files: this one, or the one inside it."""
    found = [f for f in [folder, *sorted(folder.glob("[!.]*/"))] if any(f.glob("[0-9]*.txt"))]
    if len(found) != 1:
        choices = f" Choose from: {', '.join(map(str, found))}." * bool(found)
        raise InputError(f"{folder} is not one folder with a .txt file for each image.{choices}")
    return found[0]


def _convert(prefix: Path, english: Path, japanese: Path, captions: Captions) -> Corpus:
    split = Corpus.read(prefix, ["en"] if captions == "multi30k" else [])
    names = split["images"]
    sentences = split["en"] if captions == "multi30k" else names
    rows, dropped, longest = [], Dropped(), 0
    for number, (name, sentence) in enumerate(
        zip(track(names, prefix.name), sentences, strict=True), 1
    ):
        paths = [f / f"{image_id(name).rpartition('/')[2]}.txt" for f in (english, japanese)]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{prefix}.images:{number}: there is no {missing[0]}.")
        pairs, translated = _read_pairs(*paths)
        longest = max(longest, translated)
        if captions == "multi30k":
            lines = _nearest(sentence, [source for source, _ in pairs])
            if not lines:
                dropped.add("that match no caption of their image", f"{prefix}.en:{number}")
        else:
            lines = range(len(pairs))[: {"first": 1, "first-two": 2}.get(captions)]
        for line in lines:
            if any(map(is_blank, pairs[line])):
                dropped.add("with a blank side", f"{paths[1]}:{line + 1}")
            elif "/EN#" in "".join(pairs[line]):
                dropped.add(
                    "whose markup is broken, or not the English line's", f"{paths[1]}:{line + 1}"
                )
            else:
                rows.append((*pairs[line], name))
    if longest <= _VERSION_1_LINES and not captions.startswith("first"):
        raise InputError(
            f"{japanese} has only the first two captions, as version 1 of Flickr30kEnt-JP does. "
            "Get version 2, or choose --captions first."
        )
    dropped.report(prefix.name)
    if not rows:
        raise InputError(f"No pair is left for {prefix.name}.")
    sources, targets, images = zip(*rows, strict=True)
    return Corpus.from_columns({"en": sources, "ja": targets}, images)


def _read_pairs(english: Path, japanese: Path) -> tuple[list[tuple[str, str]], int]:
    """An image's captions beside their translations, and how many lines the Japanese has."""
    sources, targets = list(read_lines(english)), list(read_lines(japanese))
    if count_lines(targets).filled > len(sources):
        raise InputError(f"{japanese} has {len(targets)} lines, and {english} has {len(sources)}.")
    pairs = []
    for row, source in enumerate(sources):
        target = targets[row] if row < len(targets) else ""
        chains = [phrase[2] for phrase in _PHRASE.finditer(source)]
        own = {phrase[2] for phrase in _PHRASE.finditer(target)}
        if own - set(chains) and _VERSION_1_LINES < len(targets) < len(sources):
            raise InputError(
                f"{japanese}:{row + 1} does not translate {english}:{row + 1}. "
                "Its blank lines must stay, since they keep the others in place."
            )
        unrelated = own and own.isdisjoint(chains)  # it keeps its markup, and so is dropped
        pairs.append(
            (
                without_markup(source, chains),
                target if unrelated else without_markup(target, chains),
            )
        )
    return pairs, len(targets)


def without_markup(line: str, chains: Sequence[str]) -> str:
    """`chains` are those of the English line's phrases, in order."""

    def text(phrase: re.Match[str]) -> str:
        # The text may itself end in digits, right before the phrase's number: 背番号10 and 2:[...].
        digits, chain, inside = phrase.groups(default="")
        numbers = [str(n) for n, own in enumerate(chains, 1) if own == chain]
        number = max(filter(digits.endswith, numbers), key=len, default=digits)
        return digits.removesuffix(number) + inside

    return " ".join(words(_PHRASE.sub(text, line)))


def _nearest(sentence: str, captions: Sequence[str]) -> Sequence[int]:
    """The line of the caption that is this sentence, whatever its tokenisation; or none."""
    wanted, *others = (re.sub(r"\W", "", text.casefold()) for text in (sentence, *captions))
    likeness = [Levenshtein.ratio(wanted, other) for other in others]
    return [likeness.index(max(likeness))] if max(likeness, default=0) >= MIN_LIKENESS else []
