"""Segmenting each line once, where a file is checked whole before any of it is translated."""

import sqlite3
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from mmtkit.models.inference.translator import Model
from mmtkit.models.tokenizer import Tokenizer

T = TypeVar("T")


class _RememberingTokenizer:
    """The same as `tokenizer`. The ids go to a temporary database, so memory does not grow."""

    def __init__(self, tokenizer: Tokenizer, database: sqlite3.Connection) -> None:
        self._tokenizer, self._database = tokenizer, database
        database.execute("CREATE TABLE lines (text TEXT PRIMARY KEY, ids BLOB)")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)

    def encode(self, text: str) -> list[int]:
        key = text.encode(errors="surrogatepass")
        found = self._database.execute("SELECT ids FROM lines WHERE text = ?", [key]).fetchone()
        if found:
            return array("i", found[0]).tolist()
        ids = self._tokenizer.encode(text)
        self._database.execute("INSERT INTO lines VALUES (?, ?)", [key, array("i", ids).tobytes()])
        return ids


@contextmanager
def remembering_sources(model: T) -> Iterator[T]:
    """A `Model` that segments no source twice, for this thread. Any other kind stays as it is."""
    if not isinstance(model, Model):
        yield model
        return
    with closing(sqlite3.connect("")) as database:  # without a name, it is deleted on closing
        source: Any = _RememberingTokenizer(model.source, database)
        yield replace(model, tokenizers=[source, model.target])
