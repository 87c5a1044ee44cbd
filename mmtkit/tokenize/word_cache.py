"""Most words of a corpus have come before, and so need to be split only once."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

MAX_WORDS = 40_000
MAX_LETTERS = 100  # a longer word will hardly come again


class WordCache(dict[str, list[str]]):
    """`cache[word]` is `split(word)`. Unlike `lru_cache`, it can be sent to another process."""

    def __init__(self, split: Callable[[str], list[str]]) -> None:
        self._split = split

    def __missing__(self, word: str) -> list[str]:
        tokens = self._split(word)
        if len(self) >= MAX_WORDS:
            self.clear()
        if len(word) <= MAX_LETTERS:
            self[word] = tokens
        return tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return WordCache, (self._split,)

    def split_all(self, words: Iterable[str]) -> list[str]:
        return list(chain.from_iterable(map(self.__getitem__, words)))
