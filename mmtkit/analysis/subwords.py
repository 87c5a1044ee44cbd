"""Hirasawa & Komachi's study: do sentences that two segmentations split differently score so?"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import Levenshtein
import numpy as np

from mmtkit.analysis.correlation import Correlation, pearson, spearman
from mmtkit.analysis.segmented_words import (
    JOINER,
    WORD_START,
    Word,
    align,
    count_words,
    letters,
    plain,
    sentence_letters,
    split_words,
    unmarked,
    with_joiners,
)
from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.errors import InputError
from mmtkit.core.score_arguments import as_numbers, as_text
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.core.tabular import Record, Tabular
from mmtkit.core.text import compose, words

logger = logging.getLogger(__name__)

Spelling = tuple[str, ...]  # a run of words, each made plain


@dataclass(frozen=True)
class Segmentation:
    """The test sentences as one system splits them, and how that system did on each."""

    lines: Sequence[str]
    scores: Sequence[float]
    training: Iterable[str] | None = None  # its training text, split in the same way
    outputs: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lines", as_text("lines", self.lines))
        object.__setattr__(self, "scores", as_numbers("scores", self.scores))
        if self.outputs is not None:
            object.__setattr__(self, "outputs", as_text("outputs", self.outputs))
        if self.training is not None and not isinstance(self.training, Iterator):  # a stream stays
            object.__setattr__(self, "training", as_strings("training", self.training))


@dataclass(frozen=True)
class SegmentationFigures:
    pieces_per_word: float
    unknown_rate: float | None  # the share of its tokens that its training text lacks


@dataclass(frozen=True)
class SplitWord:
    word: str
    count: int  # in the test sentences
    a: str
    b: str
    training_count_a: int | None
    training_count_b: int | None


@dataclass(frozen=True)
class SubwordStudy(Tabular):
    a: Segmentation
    b: Segmentation
    distances: list[int]
    differences: list[float]  # a's score less b's
    pearson: Correlation
    spearman: Correlation
    figures: tuple[SegmentationFigures, SegmentationFigures]
    words: list[SplitWord]  # those split differently, the most frequent first

    @property
    def mean_distance(self) -> float:
        return float(np.mean(self.distances))

    def examples(self, count: int, references: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """The sentences whose scores differ most, in either direction."""
        count = as_count("count", count)
        if references is not None:
            references = as_text("references", references)
            check_lists(lines=self.a.lines, references=references)
        return [
            {
                "line": row + 1,
                "distance": self.distances[row],
                "difference": self.differences[row],
                "reference": references[row] if references else None,
                "a": _example(self.a, row),
                "b": _example(self.b, row),
            }
            for row in np.argsort(-np.abs(self.differences), kind="stable")[:count].tolist()
        ]

    def records(self) -> list[Record]:
        """A row for each sentence."""
        return [
            {
                "line": row + 1,
                "a": self.a.lines[row],
                "b": self.b.lines[row],
                "distance": distance,
                "score_a": self.a.scores[row],
                "score_b": self.b.scores[row],
                "difference": self.differences[row],
            }
            for row, distance in enumerate(self.distances)
        ]

    def _note(self) -> str:
        return f"Distance against difference: Pearson {self.pearson}; Spearman {self.spearman}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": len(self.distances),
            "mean_distance": self.mean_distance,
            "pearson": asdict(self.pearson),
            "spearman": asdict(self.spearman),
            "a": asdict(self.figures[0]),
            "b": asdict(self.figures[1]),
            "words": [asdict(word) for word in self.words],
        }


def subword_study(a: Segmentation, b: Segmentation) -> SubwordStudy:
    """Correlate each sentence's token edit distance with a's score less b's."""
    check_type("a", a, Segmentation, "a Segmentation")
    check_type("b", b, Segmentation, "a Segmentation")
    check_lists(a=a.lines, b=b.lines, scores_a=a.scores, scores_b=b.scores)
    check_lists(a=a.lines, outputs_a=a.outputs, outputs_b=b.outputs)
    pairs = list(zip(a.lines, b.lines, strict=True))
    for number, (first, second) in enumerate(pairs, 1):
        if sentence_letters(first) != sentence_letters(second):
            raise InputError(
                f"a and b are not segmentations of the same sentences. Line {number} is "
                f"{first[:80]!r} in a, and {second[:80]!r} in b."
            )
    # The finer of the two word tokenisers counts the words, so that the figures compare.
    word_count = max(sum(map(count_words, side.lines)) for side in (a, b))
    differences = np.subtract(a.scores, b.scores, dtype=np.float64).tolist()
    if not word_count:
        raise InputError("The study needs sentences.")
    # Against BPE, each of SentencePiece's word starts would count as a difference.
    schemes = {any(WORD_START in line for line in side.lines) for side in (a, b)}
    tokens = with_joiners if len(schemes) > 1 else words
    distances = [Levenshtein.distance(tokens(first), tokens(second)) for first, second in pairs]

    differing = _differing_words(pairs)
    in_a = _read_training(a, {_spelling(runs[0]) for runs in differing}, word_count)
    in_b = _read_training(b, {_spelling(runs[1]) for runs in differing}, word_count)
    table = [
        SplitWord(
            plain("".join(word.text for word in min(first, second, key=len))),
            count,
            _pieces(first),
            _pieces(second),
            in_a.count_of(first),
            in_b.count_of(second),
        )
        for (first, second), count in differing.most_common()
    ]
    correlations = pearson(distances, differences), spearman(distances, differences)
    return SubwordStudy(
        a, b, distances, differences, *correlations, (in_a.figures, in_b.figures), table
    )


def _example(side: Segmentation, row: int) -> dict[str, Any]:
    output = side.outputs[row] if side.outputs else None
    return {"segmentation": side.lines[row], "output": output, "score": float(side.scores[row])}


def _differing_words(pairs: Iterable[tuple[str, str]]) -> Counter[tuple[tuple[Word, ...], ...]]:
    """Each way in which the sides cut a word differently, as first seen, and how often."""
    first_seen: dict[tuple[Spelling, ...], tuple[tuple[Word, ...], ...]] = {}
    counts: Counter[tuple[tuple[Word, ...], ...]] = Counter()
    for pair in pairs:
        for runs in align(*(split_words(line, finest=True) for line in pair)):
            cuts = tuple(map(_cuts, runs))
            if cuts[0] != cuts[1]:
                counts[first_seen.setdefault(cuts, tuple(map(tuple, runs)))] += 1
    return counts


def _pieces(run: Sequence[Word]) -> str:
    return " ".join(piece for word in run for piece in word.pieces)


def _cuts(run: Sequence[Word]) -> Spelling:
    return tuple(filter(None, (letters(unmarked(p)) for word in run for p in word.pieces)))


def _spelling(run: Sequence[Word]) -> Spelling:
    return tuple(plain(word.text) for word in run)


class _Training(NamedTuple):
    figures: SegmentationFigures
    counts: Counter[Spelling] | None

    def count_of(self, run: Sequence[Word]) -> int | None:
        return None if self.counts is None else self.counts[_spelling(run)]


def _read_training(side: Segmentation, wanted: set[Spelling], word_count: int) -> _Training:
    """One pass over the training text, for its tokens and its counts of the `wanted` words."""
    tokens = [token for line in side.lines for token in words(line)]
    if side.training is None:
        return _Training(SegmentationFigures(len(tokens) / word_count, None), None)
    by_first_word = defaultdict(list)
    for spelling in wanted:
        by_first_word[spelling[0]].append(spelling)
    known: set[str] = set()
    counts: Counter[Spelling] = Counter()
    for line in side.training:
        check_type("each line of training", line, str, "a string")
        line = compose(line)
        known.update(line.split())
        sentence = _spelling(split_words(line, finest=True))
        for place, word in enumerate(sentence):
            for spelling in by_first_word.get(word, ()):
                counts[spelling] += sentence[place : place + len(spelling)] == spelling
    unknown_rate: float | None = sum(token not in known for token in tokens) / len(tokens)
    if _has_subwords(tokens) and not _has_subwords(known):
        logger.warning("A training text is not split into subwords, so it gives no unknown rate.")
        unknown_rate = None
    return _Training(SegmentationFigures(len(tokens) / word_count, unknown_rate), counts)


def _has_subwords(tokens: Iterable[str]) -> bool:
    return any(token[1:].endswith(JOINER) or token[0] == WORD_START for token in tokens)
