"""A trained captioner: images in, text out, in one language or in two."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import InputError, Picture
from mmtkit.core.sequences import as_list, as_strings, check_lists
from mmtkit.core.text import is_blank
from mmtkit.models.data.batches import Examples
from mmtkit.models.inference.base import encode_lines
from mmtkit.models.inference.generator import Generator


class CaptionModel(Generator):
    """A Captioner. `models.train_captioner` and `models.load_captioner` make one.

    With two languages, its one decoder writes the first caption, ends it, and goes on with the
    second, which is therefore a translation of the first.
    """

    @property
    def languages(self) -> list[str]:
        return [tokenizer.lang for tokenizer in self.tokenizers]

    def caption(self, image_ids: Sequence[Picture]) -> dict[str, list[str]]:
        """For each language, one caption for each image. A blank id gives an empty caption."""
        examples, rows = self._examples(image_ids)
        groups, captions = [rows], {}
        for tokenizer in self.tokenizers:
            written: list[list[int]] = [[] for _ in examples.sources]
            for group in groups:
                for row, hypotheses, _ in self._generate(examples, group):
                    written[row] = hypotheses[0].tokens
            captions[tokenizer.lang] = list(map(tokenizer.decode, written))
            by_length = defaultdict(list)
            for row in rows:
                by_length[len(written[row])].append(row)
            examples, groups = replace(examples, targets=written), list(by_length.values())
        return captions

    def log_probs(
        self, captions: Mapping[str, Sequence[str]], image_ids: Sequence[Picture]
    ) -> list[NDArray[np.float32]]:
        """For each image, the log-probability of each token of its captions, and of their ends.

        `captions` are by language. Those of a second language may be left out.
        """
        tokenizers = self.tokenizers[: len(captions)]
        if not captions or set(captions) != {tokenizer.lang for tokenizer in tokenizers}:
            raise InputError(f"{self!r} cannot score captions in {', '.join(captions)} alone.")
        captions = {lang: as_strings(lang, lines) for lang, lines in captions.items()}
        examples, rows = self._examples(image_ids)
        check_lists(image_ids=examples.sources, **captions)
        limit = self.network.settings.max_tokens // len(tokenizers)
        targets, *second = (
            list(encode_lines(t, captions[t.lang], t.lang, limit)) for t in tokenizers
        )
        if second:
            pairs = zip(targets, second[0], strict=True)
            targets = [[*first, examples.special_ids.end, *then] for first, then in pairs]
        return self._score(replace(examples, targets=targets), rows)

    def _examples(self, image_ids: Sequence[Picture]) -> tuple[Examples, list[int]]:
        images = as_list("image_ids", image_ids)
        given = [not (isinstance(image, str) and is_blank(image)) for image in images]
        examples = self._with_images([[] for _ in images], images, given)
        return examples, [row for row, has_image in enumerate(given) if has_image]
