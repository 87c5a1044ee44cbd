"""Reading other systems' files: translations, fairseq logs, and sentence scores."""

import math
import re
from collections.abc import Iterable, Sequence

from mmtkit.core.errors import InputError
from mmtkit.core.lines import aligned_length, display_name, read_aligned, read_lines
from mmtkit.core.outputs import StrPath

_FAIRSEQ_HYPOTHESIS = re.compile(r"([HD])-(\d+)\t(?:-?\d[\d.e+-]*|-?inf|nan)(?:\t(.*))?")


def read_output(path: StrPath) -> list[str]:
    """A system's translations: plain lines, or a fairseq-generate log put back in order.

    From a log come the detokenised `D-` lines if it has them, and the best of an n-best list.
    """
    lines = list(read_lines(path))
    found: dict[str, dict[int, str]] = {"D": {}, "H": {}}
    for match in filter(None, map(_FAIRSEQ_HYPOTHESIS.fullmatch, lines)):
        found[match[1]].setdefault(int(match[2]), match[3] or "")
    if not (translations := found["D"] or found["H"]):
        return lines
    for number in range(len(translations)):
        if number not in translations:
            raise InputError(
                f"{display_name(path)} is a fairseq log without sentence {number}. "
                "Generate it again whole, without skipping long sentences."
            )
    return [translations[number] for number in range(len(translations))]


def read_together(outputs: Iterable[str], texts: Iterable[str]) -> dict[str, list[str]]:
    """The lines of systems' `outputs` and of other aligned `texts`, by path."""
    files = {path: read_output(path) for path in dict.fromkeys(outputs)}
    files |= {path: list(read_lines(path)) for path in dict.fromkeys(texts) if path not in files}
    length = aligned_length({display_name(path): lines for path, lines in files.items()})
    return {path: lines[:length] for path, lines in files.items()}


def parse_scores(lines: Sequence[str], path: StrPath) -> list[float]:
    """One number a line."""
    scores = []
    for number, line in enumerate(lines, 1):
        try:
            scores.append(float(line))
        except ValueError:
            scores.append(math.nan)
        if not math.isfinite(scores[-1]):
            raise InputError(
                f"{display_name(path)}:{number}: {line[:40]!r} is not a score. Each line needs "
                "one number with a decimal point, such as 0.53, and the file has no header."
            )
    return scores


def read_scores(*paths: StrPath) -> list[list[float]]:
    """Aligned files of one score a line."""
    return list(map(parse_scores, read_aligned(paths), paths))
