"""Subwords of raw text through SentencePiece."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import sentencepiece

from mmtkit.core.errors import InputError
from mmtkit.core.lines import MAX_LINE_BYTES, spooled
from mmtkit.core.outputs import StrPath, write_bytes
from mmtkit.core.progress import progress_bar
from mmtkit.core.sequences import stream_strings
from mmtkit.core.text import words


class SentencePiece:
    """Split text into pieces; `▁` marks where a word starts. `model` is a model file's content."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.LoadFromSerializedProto(model)
        self._markers = {
            self._processor.id_to_piece(index)
            for index in range(len(self._processor))
            if self._processor.is_control(index) or self._processor.is_unknown(index)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return SentencePiece, (self._model,)

    @classmethod
    def load(cls, path: StrPath) -> SentencePiece:
        try:
            return cls(Path(path).read_bytes())
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{path} is not a SentencePiece model. "
                "Make one with: mmtkit tokenize learn-sentencepiece"
            ) from error

    @classmethod
    def learn(cls, lines: Iterable[str], size: int) -> SentencePiece:
        """Learn a unigram model of up to `size` pieces that keeps every character as it is."""
        model = io.BytesIO()
        # Spooled first, because the trainer would swallow an error in reading the lines.
        spaced = (" ".join(words(line)) for line in stream_strings("lines", lines))
        with spooled(spaced) as text, progress_bar("Learning"):
            try:
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=iter(text),
                    model_writer=model,
                    vocab_size=size,
                    hard_vocab_limit=False,
                    character_coverage=1.0,
                    normalization_rule_name="identity",
                    max_sentence_length=MAX_LINE_BYTES,
                    minloglevel=2,
                )
            except (RuntimeError, ValueError) as error:
                raise InputError(f"SentencePiece cannot learn from this text: {error}") from error
        return cls(model.getvalue())

    def save(self, path: StrPath) -> None:
        write_bytes(path, self._model)

    def checksum(self) -> str:
        return hashlib.sha256(self._model).hexdigest()

    def segment(self, text: str) -> list[str]:
        tokens: list[str] = []
        for piece in self._processor.encode(" ".join(words(text)), out_type=str):
            # A run of unknown characters may spell <s>, which decoding would drop.
            tokens += piece if piece in self._markers else words(piece)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(words(self._processor.decode_pieces(list(tokens)) if tokens else ""))
