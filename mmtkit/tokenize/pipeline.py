"""Segmenters in a row."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from pathlib import Path

from mmtkit.core.arguments import check_type
from mmtkit.core.errors import blamed_on
from mmtkit.core.manifests import digest, read_manifest, write_json
from mmtkit.core.outputs import StrPath, already_exists, atomic_path
from mmtkit.core.protocols import Segmenter
from mmtkit.core.sequences import as_list, as_strings
from mmtkit.core.text import check_token, is_blank, words
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.joiners import Joiners
from mmtkit.tokenize.sentence_piece import SentencePiece
from mmtkit.tokenize.steps import load_step, parse_step, save_step, step_name

FORMAT_VERSION = 1
MANIFEST = "pipeline.json"


class Pipeline:
    """Apply steps in order, and undo them in reverse. With no step, split at spaces.

    A step is a Segmenter or its name, such as `"moses:de"`. No step changes a `protected` token.
    """

    def __init__(self, steps: Iterable[Segmenter | str] = (), protected: Iterable[str] = ()):
        self.steps: list[Segmenter] = []
        tokens = as_strings("protected", protected)
        for step in as_list("steps", steps):
            if isinstance(step, Pipeline):
                self.steps += step.steps
                tokens += step.protected
            else:
                self.steps.append(parse_step(step) if isinstance(step, str) else step)
        self.protected: tuple[str, ...] = tuple(dict.fromkeys(tokens))
        for token in self.protected:
            check_token(token)
        patterns = map(_token_pattern, sorted(self.protected, key=len, reverse=True))
        self._protected_pattern = re.compile(f"({'|'.join(patterns)})")

    def segment(self, text: str) -> list[str]:
        check_type("text", text, str, "one string")
        if not self.protected:
            return self._segment_span("", text, "")
        parts = self._protected_pattern.split(text)
        spans, kept = parts[::2], parts[1::2]  # re.split puts each protected token between two
        tokens: list[str] = []
        for before, span, after in zip(["", *kept], spans, [*kept, ""], strict=True):
            tokens += self._segment_span(before, span, after) + words(after)
        return tokens

    def _segment_span(self, before: str, span: str, after: str) -> list[str]:
        """The text between two protected tokens. `Joiners` records whether it touches them."""
        if before and span and is_blank(span[0]):
            before += " "
        if after and span and is_blank(span[-1]):
            after = " " + after
        tokens = [span]
        for step in self.steps:
            text = " ".join(tokens)
            if isinstance(step, Joiners):
                tokens = step.segment(text, before, after)
            else:
                tokens = step.segment(text)
        # BPE, the usual last step, gives no token that is empty or holds a space.
        return tokens if self.steps and type(self.steps[-1]) is Bpe else words(" ".join(tokens))

    def join(self, tokens: Sequence[str]) -> str:
        text = " ".join(tokens)
        for step in reversed(self.steps):
            if self.protected and isinstance(step, Bpe | SentencePiece):
                # These would glue a protected token to its neighbour.
                runs = groupby(words(text), key=self.protected.__contains__)
                text = " ".join(" ".join(run) if kept else step.join([*run]) for kept, run in runs)
            else:
                text = step.join(words(text))
        return " ".join(words(text))

    def undo(self, line: str) -> str:
        """`join`, for tokens that are written with spaces between."""
        return self.join(words(line))

    def save(self, folder: StrPath) -> None:
        """Write a new folder that holds every file the steps need."""
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise already_exists(Path(folder), forcible=False)
        with atomic_path(folder) as temporary:
            temporary.mkdir()
            steps = [save_step(step, temporary, n) for n, step in enumerate(self.steps, 1)]
            write_json(
                temporary / MANIFEST,
                {"format_version": FORMAT_VERSION, "steps": steps, "protected": self.protected},
            )

    def saved_files(self) -> dict[Path, bytes]:
        """What `save` writes. Two pipelines are the same if this is."""
        with tempfile.TemporaryDirectory() as scratch:
            self.save(folder := Path(scratch, "steps"))
            return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    def checksums(self) -> dict[str, str]:
        """Of what the manifest and each subword file say, by file. Line ends do not count."""
        found = {MANIFEST: digest([list(map(step_name, self.steps)), self.protected])}
        for position, step in enumerate(self.steps, 1):
            if type(step) is Bpe or type(step) is SentencePiece:
                found[f"{position}.{step_name(step)}"] = step.checksum()
        return found

    @classmethod
    def load(cls, folder: StrPath, *, user_modules: Collection[str] = ()) -> Pipeline:
        """Open a saved pipeline. Users' own steps are imported only from `user_modules`."""
        from mmtkit.tokenize.manifest import Manifest  # pydantic is slow to import

        manifest = read_manifest(Path(folder) / MANIFEST, "pipeline", FORMAT_VERSION)
        with blamed_on(str(Path(folder) / MANIFEST)):
            saved = Manifest.parse(manifest)
        steps = [load_step(entry, Path(folder), user_modules) for entry in saved.steps]
        return cls(steps, saved.protected)


def _token_pattern(token: str) -> str:
    """Match `token` beside punctuation or Japanese, but not inside a longer Latin word."""
    letter = "[0-9A-Za-zÀ-ɏ]"
    before = f"(?<!{letter})" if re.match(letter, token) else ""
    after = f"(?!{letter})" if re.match(letter, token[-1]) else ""
    return before + re.escape(token) + after
