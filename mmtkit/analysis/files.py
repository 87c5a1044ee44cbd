"""Reading other people's files: translations, test sets, fairseq logs, and sentence scores."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mmtkit.analysis.markup import Key, Role, is_markup, parse_segments
from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.lines import display_name, read_aligned, read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.score_checks import check_sentences, table_error
from mmtkit.core.score_files import ScoreFile

_FAIRSEQ_HYPOTHESIS = re.compile(r"([HD])-(\d+)\t(?:-?\d[\d.e+-]*|-?inf|nan)(?:\t(.*))?")
_DELIMITERS = {",": "commas", ";": "semicolons", "|": "bars"}
_FEWEST_ROWS = 5  # fewer lines may have equally many commas by chance


class Sentences(NamedTuple):
    lines: list[str]
    keys: list[Key] | None = None  # the ids of the segments, where the file has them

    def ordered_like(self, other: "Sentences") -> list[str]:
        """The SGM files of one test set may list its documents in different orders."""
        if self.keys is None or other.keys is None or set(self.keys) != set(other.keys):
            return self.lines
        by_key = dict(zip(self.keys, self.lines, strict=True))
        return [by_key[key] for key in other.keys]


def read_output(path: StrPath) -> list[str]:
    """A system's translations: plain lines, SGM or XML, or a fairseq-generate log.

    A log is put back in order. From it come the detokenised `D-` lines if it has them, and the
    best of an n-best list.
    """
    as_path("path", path)
    return parse_sentences(list(read_lines(path)), path, "hyp")[0].lines


def read_references(path: StrPath) -> list[list[str]]:
    """Each set of references in a file. Plain lines are one set; SGM or XML may hold several."""
    as_path("path", path)
    return [found.lines for found in parse_sentences(list(read_lines(path)), path, "ref")]


def parse_sentences(lines: list[str], path: StrPath, role: Role) -> list[Sentences]:
    """The sets of sentences in a file's `lines`. Only references come in several."""
    name = display_name(path)
    if is_markup(lines):
        segments = parse_segments(lines, name, role)
        sets = [Sentences(list(t), list(segments)) for t in zip(*segments.values(), strict=True)]
        if role != "ref" and len(sets) > 1:
            raise InputError(
                f"{name} holds {len(sets)} translations of each segment, where one is needed. "
                "Give each system's output in a file of its own."
            )
        return sets
    if role == "hyp" and (logged := _from_fairseq(lines, name)):
        return [Sentences(logged)]
    check_sentences(name, lines)
    _check_delimiters(name, lines)
    return [Sentences(lines)]


def _from_fairseq(lines: Sequence[str], name: str) -> list[str]:
    found: dict[str, dict[int, str]] = {"D": {}, "H": {}}
    for match in filter(None, map(_FAIRSEQ_HYPOTHESIS.fullmatch, lines)):
        found[match[1]].setdefault(int(match[2]), match[3] or "")
    translations = found["D"] or found["H"]
    for number in range(len(translations)):
        if number not in translations:
            raise InputError(
                f"{name} is a fairseq log without sentence {number}. "
                "Generate it again whole, without skipping long sentences."
            )
    return [translations[number] for number in range(len(translations))]


def _check_delimiters(name: str, lines: Sequence[str]) -> None:
    """In CSV, nearly all rows have equally many fields, and no space follows the delimiter."""
    rows = {line.replace("\r", " ") for line in lines if line}
    for delimiter, called in _DELIMITERS.items():
        tight = re.compile(re.escape(delimiter) + r"\S")
        candidates = list(filter(tight.search, rows))
        enough = max(_FEWEST_ROWS, 0.8 * len(rows))
        if len(candidates) >= enough:
            widths = Counter(len(next(csv.reader([r], delimiter=delimiter))) for r in candidates)
            width, count = widths.most_common(1)[0]
            if width > 1 and count >= enough:
                raise table_error(name, called)


def read_scores(*paths: StrPath) -> list[list[float]]:
    """Aligned files of one score a line."""
    return [file.scores for file in read_score_files(*paths)]


def read_score_files(*paths: StrPath) -> list[ScoreFile]:
    if not paths:
        raise InputError("Name at least one file of scores.")
    for path in paths:
        as_path("each of paths", path)
    return list(map(ScoreFile.parse, read_aligned(paths), paths))
