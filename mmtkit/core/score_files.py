"""Files of one score a line. A hidden file beside each says what its numbers are."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mmtkit.core.errors import InputError
from mmtkit.core.lines import display_name, read_lines, write_lines
from mmtkit.core.outputs import StrPath

LOG_PROBABILITY, PERPLEXITY = "log-probability", "perplexity"


@dataclass(frozen=True)
class ScoreFile:
    path: StrPath
    scores: list[float]
    name: str | None = None  # the metric's. Other tools' files have neither this nor a signature.
    signature: str | None = None
    tokens: list[int] | None = None  # where each score is a sum over so many tokens
    higher_is_better: bool = True

    @classmethod
    def parse(cls, lines: Sequence[str], path: StrPath) -> "ScoreFile":
        """From the `lines` of `path`. A signature counts only for the scores that it came with."""
        scores = parse_scores(lines, path)
        note = signature_path(path)
        if path == "-" or not note.is_file():
            return cls(path, scores)
        try:
            head, *rows = map(json.loads, read_lines(note))
            rows = [(float(score), tokens) for score, tokens in rows if score]
            name, signature = str(head["name"]), str(head["signature"])
            tokens = [int(count) for _, count in rows if count is not None]
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{note} is damaged. Write {path} again, or delete {note}.") from None
        if [score for score, _ in rows] != scores:
            return cls(path, scores)
        return cls(path, scores, name, signature, tokens or None, not head.get("lower_is_better"))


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


def write_scores(
    path: StrPath,
    rows: Iterable[tuple[str, int | None]],
    name: str,
    signature: str,
    higher_is_better: bool = True,
) -> None:
    """Each row is a score as it is to be written and, if it is a sum, its number of tokens."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as kept:

        def scores() -> Iterator[str]:
            for row in rows:
                print(json.dumps(row), file=kept)
                yield row[0]

        write_lines(path, scores())
        if path != "-" and Path(path).is_file():
            kept.seek(0)
            head: dict[str, str | bool] = {"name": name, "signature": signature}
            if not higher_is_better:
                head["lower_is_better"] = True
            write_lines(signature_path(path), chain([json.dumps(head)], map(str.rstrip, kept)))


def signature_path(path: StrPath) -> Path:
    """It is hidden, so that a pattern such as runs/* still matches the scores alone."""
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.signature")
