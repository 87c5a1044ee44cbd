"""A trained network with its segmenters: text in, text out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core.bleu import Bleu
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.images import ImageList, Provenance
from mmtkit.core.lines import check_lists
from mmtkit.core.protocols import FeatureStore, Inspection
from mmtkit.models.batches import Examples, cut_batches
from mmtkit.models.inference.search import Hypothesis, SearchSettings, beam_search
from mmtkit.models.networks import Batch, Network, NetworkSettings
from mmtkit.models.side import Side
from mmtkit.models.vocabulary import MARKERS, PAD
from mmtkit.tokenize import Lower

logger = logging.getLogger(__name__)

MAX_TOKENS = 1000
BATCH_TOKENS = 4096  # keeps a batch of very long lines within memory
DEFAULT_BATCH_SIZE = 64


def token_limit(settings: NetworkSettings) -> int:
    """The most tokens that a sentence may have."""
    return min(MAX_TOKENS, (settings.max_positions or MAX_TOKENS + 1) - 1)


class _OwnOutputBleu(Bleu):
    def check(self, hypotheses: object, references: object) -> None:
        """A model's own output is joined already; a stray @@ in it must not end the training."""


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability, divided by length ** length_penalty
    complete: bool = True  # false if the length limit ended it, and not the model


@dataclass(frozen=True, repr=False)
class Model:
    """A Translator, Scorer and Inspector, bound to its feature store and search settings.

    `models.train` and `models.load` make one.
    """

    network: Network
    source: Side
    target: Side
    search: SearchSettings
    length_slack: int  # an output has at most twice its source's tokens, and this many more
    tokenized: bool
    provenance: Provenance | None = None  # of the features that it was trained on
    store: FeatureStore | None = None
    batch_size: int = DEFAULT_BATCH_SIZE

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {self.batch_size}.")
        if self.store is None or self.provenance is None:
            return
        info, dim = self.store.info, self.network.sizes.image_dim
        conflicts = self.provenance.conflicts(info.provenance)
        if conflicts := conflicts + [f"size {dim} against {info.dim}"] * (dim != info.dim):
            raise InputError(
                f"The model was trained on other features than those in {self.store}: "
                f"{', '.join(conflicts)}. Extract them as they were for training."
            )

    def __repr__(self) -> str:
        return f"<Model {self.src} to {self.tgt}: {type(self.network).__name__}>"

    @property
    def src(self) -> str:
        return self.source.lang

    @property
    def tgt(self) -> str:
        return self.target.lang

    @property
    def uses_images(self) -> bool:
        return self.network.uses_images

    def bleu(self) -> Bleu:
        """The BLEU that suits its outputs: tokenised if they are, and without case if they are."""
        lowercase = any(isinstance(step, Lower) for step in self.target.segmenter.steps)
        return _OwnOutputBleu(self.tgt, tokenized=self.tokenized, lowercase=lowercase)

    def with_search(self, **changes: Any) -> "Model":
        """The same model with another `beam` or `length_penalty`. None changes nothing."""
        values = self.search.model_dump() | {k: v for k, v in changes.items() if v is not None}
        return replace(self, search=SearchSettings.parse(values, "search"))

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        best = [found[0] for found in self.nbest(sentences, image_ids)]
        warn_of_cut_lines([line for line, found in enumerate(best, 1) if not found.complete])
        return [found.text for found in best]

    @torch.inference_mode()
    def nbest(
        self, sentences: Sequence[str], image_ids: Sequence[str] | None = None, n: int = 1
    ) -> list[list[Translation]]:
        """The `n` best translations of each sentence, best first. The beam is at least `n`."""
        search = self.with_search(beam=max(n, self.search.beam)).search
        examples = self._examples(sentences, None, image_ids)
        results = [[Translation("", 0.0)] for _ in sentences]
        for rows, batch in self._batches(examples, search.beam):
            limits = 2 * ((batch.source != PAD).sum(1) - 1) + self.length_slack
            if positions := self.network.settings.max_positions:
                limits = limits.clamp_max(positions - 1)
            found = self._search(batch, limits, search, n)
            for row, hypotheses, limit in zip(rows, found, limits.tolist(), strict=True):
                if not hypotheses:
                    raise MmtkitError("The model's scores are not finite. Train it again.")
                results[row] = [
                    Translation(self.target.decode(h.tokens), h.score, len(h.tokens) < limit)
                    for h in hypotheses
                ]
        return results

    @torch.inference_mode()
    def log_probs(
        self, sources: Sequence[str], targets: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> list[NDArray[np.float32]]:
        """For each pair, the log-probability of each target token and of the end.

        An empty source has no translation, so its array is empty.
        """
        examples = self._examples(sources, targets, image_ids)
        results = [np.zeros(0, dtype=np.float32) for _ in sources]
        for rows, batch in self._batches(examples):
            assert batch.target is not None
            hidden = self.network.teacher_forced(batch.target, self.network.encode(batch))
            real = batch.target != PAD
            chosen = [
                self.network.logits(states).log_softmax(-1).gather(1, wanted[:, None])[:, 0]
                for states, wanted in zip(
                    hidden[real].split(256), batch.target[real].split(256), strict=True
                )
            ]
            by_row = torch.cat(chosen).cpu().split(real.sum(1).tolist())
            for row, scores in zip(rows, by_row, strict=True):
                results[row] = scores.numpy()
        return results

    @torch.inference_mode()
    def inspect(self, sentences: Sequence[str], image_ids: Sequence[str]) -> list[Inspection]:
        """Each source token's gate value and attention over regions, where the model has them."""
        results = [Inspection([], None, None, None) for _ in sentences]
        for rows, batch in self._batches(self._examples(sentences, None, image_ids)):
            memory = self.network.encode(batch)
            for n, row in enumerate(rows):
                tokens = self.source.segmenter.segment(sentences[row])
                gate = attention = boxes = None
                if memory.gate is not None:
                    gate = memory.gate[n, : len(tokens)].mean(-1).cpu().numpy()
                if memory.attention is not None and batch.images is not None:
                    regions = ~batch.images.padding[n]
                    attention = memory.attention[n, : len(tokens)][:, regions].cpu().numpy()
                    boxes = batch.images.boxes[n, regions].cpu().numpy()
                results[row] = Inspection(tokens, gate, attention, boxes)
        return results

    def check_lengths(self, lines: Any, name: str, *, target: bool = False) -> None:
        """Refuse a line of the stream `lines` that is past the token limit."""
        side = self.target if target else self.source
        for _ in side.encode_lines(lines, name, token_limit(self.network.settings)):
            pass

    def require_store(self, has_image_ids: bool) -> FeatureStore:
        if self.store is None or not has_image_ids:
            raise InputError(
                "This model reads images. Give it --images LIST and --features STORE "
                "(in Python: image_ids, and features= when loading)."
            )
        return self.store

    def _examples(
        self, sources: Sequence[str], targets: Sequence[str] | None, names: Sequence[str] | None
    ) -> Examples:
        check_lists(sentences=sources, targets=targets, image_ids=names)
        limit = token_limit(self.network.settings)
        source_ids = list(self.source.encode_lines(sources, "sentences", limit))
        target_ids = None
        if targets is not None:
            target_ids = list(self.target.encode_lines(targets, "targets", limit))
        if not self.uses_images:
            return Examples(source_ids, target_ids)
        store = self.require_store(names is not None)
        assert names is not None
        images = ImageList(names, store, "image_ids")
        ids = [images.find(name, n + 1) if source_ids[n] else "" for n, name in enumerate(names)]
        return Examples(source_ids, target_ids, ids, store)

    def _batches(self, examples: Examples, beam: int = 1) -> Iterator[tuple[list[int], Batch]]:
        """Batches of similar length, with their rows. Empty sources are left out."""
        self.network.eval()
        lengths = np.array([len(ids) for ids in examples.sources], dtype=np.int64)
        rows = np.flatnonzero(lengths)
        if examples.targets is not None:
            lengths = np.maximum(lengths, [len(ids) for ids in examples.targets])
        order = rows[np.argsort(lengths[rows], kind="stable")]
        max_tokens = BATCH_TOKENS * self.batch_size // DEFAULT_BATCH_SIZE // -(-beam // 8)
        for batch in cut_batches(order, lengths + 1, max_tokens, self.batch_size):
            yield batch.tolist(), examples.batch(batch, self.network.device)

    def _search(
        self, batch: Batch, limits: Tensor, search: SearchSettings, n: int
    ) -> list[list[Hypothesis]]:
        network = self.network
        state = network.start(network.encode(batch))

        def step(tokens: Tensor) -> Tensor:
            return network.logits(network.step(tokens, state)).log_softmax(-1)

        return beam_search(step, state, limits, search, n, self._silent_tokens)

    @cached_property
    def _silent_tokens(self) -> list[int]:
        """SentencePiece's bare word start, which joins to nothing."""
        ids = self.target.vocabulary.encode(["▁"])
        return [index for index in ids if index >= MARKERS and not self.target.decode([index])]


def warn_of_cut_lines(lines: Sequence[int]) -> None:
    if lines:
        logger.warning(
            "%d translations reached the length limit before the model ended them, "
            "the first on line %d.",
            len(lines),
            lines[0],
        )
