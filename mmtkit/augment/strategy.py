"""What all strategies share: checks, tagging, sharding, progress and resuming."""

import hashlib
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

from mmtkit.augment.arguments import check_type
from mmtkit.augment.parts import Parts
from mmtkit.core.arguments import as_path
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import class_path
from mmtkit.core.prefixes import check_neighbours
from mmtkit.core.progress import progress_bar
from mmtkit.core.protocols import Described
from mmtkit.core.sequences import as_list, check_lists, chunks, shard_range
from mmtkit.core.team import ALONE, Team
from mmtkit.core.text import check_token, is_blank

logger = logging.getLogger(__name__)

BLOCK = 500  # rows: enough to batch well, and little to lose


class Row(NamedTuple):
    source: str = ""
    target: str = ""
    image: str = ""


class Strategy(ABC):
    """Makes pairs to train a model from `src` to `tgt`. Call it on a corpus.

    A subclass says which `rows` it takes from the corpus, and how to `complete` them. Its models
    are given by role, and go into the record of how the corpus was made.
    """

    def __init__(self, *, src: str, tgt: str, **models: Any) -> None:
        check_type(str, src=src, tgt=tgt)
        if src == tgt:
            raise InputError(f"The source and the target are both {src}.")
        self.src, self.tgt, self.models = src, tgt, models

    @abstractmethod
    def rows(self, corpus: Corpus) -> Iterable[Row]:
        """What is given of each new pair. It is read whole once, as a check, before any work."""

    @abstractmethod
    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Fill in a block of rows."""

    def check(self, corpus: Corpus) -> None:  # noqa: B027 (most strategies need no more checks)
        """Refuse data that the models cannot take."""

    def settings(self) -> Mapping[str, Any]:
        """What else decides the result."""
        return {}

    def __call__(
        self,
        corpus: Corpus,
        out: StrPath | None = None,
        *,
        tag: str | None = None,
        shard: tuple[int, int] = (1, 1),
        force: bool = False,
        team: Team = ALONE,
    ) -> Corpus:
        """The synthetic pairs: in memory, or streamed to the prefix `out`.

        The same call again takes up an interrupted `out`. `tag` starts each source, and stays
        whole under any segmenter. `shard=(2, 8)` does the second eighth of the rows. The processes
        of a `team` take turns at the blocks.
        """
        check_type(Corpus, corpus=corpus)
        check_type(str, optional=True, tag=tag)
        check_token(tag)
        out = None if out is None else as_path("out", out)
        fingerprint, total = hashlib.sha256(), 0
        for total, row in enumerate(self.rows(corpus), 1):  # noqa: B007
            fingerprint.update(json.dumps(row).encode())
        if not total:
            raise InputError(f"{corpus.name} gives nothing to work on.")
        start, stop = shard_range(total, _as_shard(shard))
        self.check(corpus)
        languages = [self.src, self.tgt]
        protected = [*corpus.protected, *filter(None, [tag])]

        def blocks_after(done: int) -> Iterator[list[Row]]:
            return self._blocks(corpus, min(stop, start + done * BLOCK), stop, tag, team)

        if out is None:
            rows = [row for block in blocks_after(0) for row in block]
            sources, targets, images = map(list, zip(*rows, strict=True))
            texts = {self.src: sources, self.tgt: targets}
            return Corpus.from_columns(texts, images if corpus.has_images else None, protected)

        made_by = {
            "strategy": class_path(type(self)),
            "settings": {"src": self.src, "tgt": self.tgt, "tag": tag, **self.settings()},
            "models": {role: _describe(model) for role, model in self.models.items()},
            "data": {"name": corpus.name, "sha256": fingerprint.hexdigest(), "rows": [start, stop]},
        }
        check_neighbours(out, languages, (r.image for r in islice(self.rows(corpus), start, stop)))
        parts = Parts(out, languages, made_by)
        # Two models of a class that cannot describe itself may be anything.
        known = all(isinstance(model, Described) for model in self.models.values())
        if team.rank:
            for _ in blocks_after(team.share(0)):
                pass
        elif known and parts.is_complete() and not force:
            logger.info("%s is complete already.", out)
            team.share(total)
            parts.discard()
        else:
            with parts.claimed(corpus.files, force=force, afresh=force and not known):
                for block in blocks_after(team.share(parts.blocks)):
                    parts.add(block)
                parts.finish(has_images=corpus.has_images, protected=protected)
        team.gather(None)
        return Corpus.read(out, languages)

    def _blocks(
        self, corpus: Corpus, start: int, stop: int, tag: str | None, team: Team
    ) -> Iterator[list[Row]]:
        blocks = chunks(islice(self.rows(corpus), start, stop), BLOCK)
        with progress_bar("Generating", stop - start) as bar:
            for turn in chunks(blocks, team.size):
                own = turn[team.rank] if team.rank < len(turn) else []
                completed = team.gather(self.complete(own) if own else [])
                for block, done in zip(turn, completed, strict=False):
                    check_lists(rows=block, completed=done)
                    yield [_tagged(row, tag) for row in done]
                    bar.advance(len(block))


def _as_shard(shard: Any) -> tuple[int, int]:
    numbers = [] if isinstance(shard, str) else as_list("shard", shard)
    if len(numbers) != 2 or not all(isinstance(number, Integral) for number in numbers):
        raise InputError(f"shard must be two whole numbers, such as (2, 8), and not {shard!r:.60}.")
    return int(numbers[0]), int(numbers[1])


def _tagged(row: Row, tag: str | None) -> Row:
    return row._replace(source=f"{tag} {row.source}") if tag and not is_blank(row.source) else row


def _describe(model: Any) -> Any:
    return model.describe() if isinstance(model, Described) else class_path(type(model))


def image_names(corpus: Corpus) -> Iterator[str]:
    if not corpus.has_images:
        raise InputError(f"This strategy needs images, but there is no {corpus.name}.{IMAGES}.")
    return corpus.column(IMAGES)
