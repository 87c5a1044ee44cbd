"""A trained captioner: images in, text out, in one language or in two."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.core.text import is_blank
from mmtkit.models.batches import Examples
from mmtkit.models.inference.bound import token_limit
from mmtkit.models.inference.generator import Generator
from mmtkit.models.vocabulary import END


class CaptionModel(Generator):
    """A Captioner. `models.train_captioner` and `models.load_captioner` make one.

    With two languages, its one decoder writes the first caption, ends it, and goes on with the
    second, which is therefore a translation of the first.
    """

    def __repr__(self) -> str:
        return f"<CaptionModel {' and '.join(self.languages)}: {type(self.network).__name__}>"

    @property
    def languages(self) -> list[str]:
        return [side.lang for side in self.sides]

    def caption(self, image_ids: Sequence[str]) -> dict[str, list[str]]:
        """For each language, one caption for each image. A blank id gives an empty caption."""
        image_ids = as_strings("image_ids", image_ids)
        examples, rows = self._examples(image_ids)
        groups, captions = [rows], {}
        for side in self.sides:
            written: list[list[int]] = [[] for _ in image_ids]
            for group in groups:
                for row, hypotheses, _ in self._generate(examples, group):
                    written[row] = hypotheses[0].tokens
            captions[side.lang] = list(map(side.decode, written))
            by_length = defaultdict(list)
            for row in rows:
                by_length[len(written[row])].append(row)
            examples, groups = replace(examples, targets=written), list(by_length.values())
        return captions

    def log_probs(
        self, captions: Mapping[str, Sequence[str]], image_ids: Sequence[str]
    ) -> list[NDArray[np.float32]]:
        """For each image, the log-probability of each token of its captions, and of their ends.

        `captions` are by language. Those of a second language may be left out.
        """
        sides = self.sides[: len(captions)]
        if not captions or set(captions) != {side.lang for side in sides}:
            raise InputError(f"{self!r} cannot score captions in {', '.join(captions)} alone.")
        image_ids = as_strings("image_ids", image_ids)
        captions = {lang: as_strings(lang, lines) for lang, lines in captions.items()}
        check_lists(image_ids=image_ids, **captions)
        limit = token_limit(self.network.settings) // len(sides)
        encoded = [side.encode_lines(captions[side.lang], side.lang, limit) for side in sides]
        targets = [
            [i for ids in row for i in (*ids, END)][:-1] for row in zip(*encoded, strict=True)
        ]
        examples, rows = self._examples(image_ids)
        return self._score(replace(examples, targets=targets), rows)

    def _examples(self, names: Sequence[str]) -> tuple[Examples, list[int]]:
        ids = self._image_ids(names, [not is_blank(name) for name in names])
        rows = [row for row, id_ in enumerate(ids) if id_]
        return Examples([()] * len(ids), None, ids, self.store, self.needs_boxes), rows
