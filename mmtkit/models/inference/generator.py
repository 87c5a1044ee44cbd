"""What translators and captioners share: a network with its text sides, store and search."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core.bleu import Bleu
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.images import ImageList, Provenance
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.batches import Examples, cut_batches
from mmtkit.models.inference.search import Hypothesis, SearchSettings, beam_search
from mmtkit.models.networks import Batch, Network, NetworkSettings
from mmtkit.models.networks.base import previous_tokens
from mmtkit.models.side import Side
from mmtkit.models.vocabulary import END, MARKERS, PAD, START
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


@dataclass(frozen=True, repr=False)
class Generator:
    network: Network
    sides: tuple[Side, ...]  # a translator's source and target, or a captioner's languages
    search: SearchSettings
    length_slack: int  # an output has at most twice its source's tokens, and this many more
    tokenized: bool
    provenance: Provenance | None = None  # of the features that it was trained on
    store: FeatureStore | None = None
    batch_size: int = DEFAULT_BATCH_SIZE

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {self.batch_size}.")
        if self.store is not None and self.uses_images:
            self.check_features(self.store)

    @property
    def uses_images(self) -> bool:
        return self.network.uses_images

    def check_features(self, store: FeatureStore) -> None:
        if self.provenance is None:
            return
        info, dim = store.info, self.network.sizes.image_dim
        conflicts = self.provenance.conflicts(info.provenance)
        if conflicts := conflicts + [f"size {dim} against {info.dim}"] * (dim != info.dim):
            raise InputError(
                f"The model was trained on other features than those in {store}: "
                f"{', '.join(conflicts)}. Extract them as they were for training."
            )

    def require_store(self, has_image_ids: bool = True) -> FeatureStore:
        if self.store is None or not has_image_ids:
            raise InputError(
                "This model reads images. Give it --images LIST and --features STORE "
                "(in Python: image_ids, and features= when loading)."
            )
        return self.store

    def with_search(self, **changes: Any) -> Self:
        """The same model with other SearchSettings, such as `beam=1`. None changes nothing."""
        values = self.search.model_dump() | {k: v for k, v in changes.items() if v is not None}
        return replace(self, search=SearchSettings.parse(values, "search"))

    def bleu(self, side: Side | None = None) -> Bleu:
        """The BLEU that suits its outputs: tokenised if they are, and without case if they are."""
        side = side or self.sides[-1]
        lowercase = any(isinstance(step, Lower) for step in side.segmenter.steps)
        return _OwnOutputBleu(side.lang, tokenized=self.tokenized, lowercase=lowercase)

    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, for the record of a corpus that it writes."""
        weights = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
        return {
            "network": type(self.network).__name__,
            "weights": weights.hexdigest(),
            "search": self.search.model_dump(mode="json"),
            "features": self.provenance and asdict(self.provenance),
        }

    def _image_ids(self, names: Sequence[str] | None, needed: Sequence[object]) -> list[str]:
        images = ImageList(names or (), self.require_store(names is not None), "image_ids")
        return [images.find(name, n + 1) if needed[n] else "" for n, name in enumerate(names or ())]

    def _batches(
        self, examples: Examples, rows: Sequence[int], beam: int = 1
    ) -> Iterator[tuple[list[int], Batch]]:
        """These rows in batches of similar length."""
        self.network.eval()
        texts = [examples.sources, *filter(None, [examples.targets])]
        lengths = np.array([[len(ids) for ids in text] for text in texts], dtype=np.int64).max(0)
        order = np.array(sorted(rows, key=lengths.__getitem__), dtype=np.int64)
        max_tokens = BATCH_TOKENS * self.batch_size // DEFAULT_BATCH_SIZE // -(-beam // 8)
        for batch in cut_batches(order, lengths + 1, max_tokens, self.batch_size):
            yield batch.tolist(), examples.batch(batch, self.network.device)

    @torch.inference_mode()
    def _score(self, examples: Examples, rows: Sequence[int]) -> list[NDArray[np.float32]]:
        """The log-probability of each target token and of the end. Other rows get none."""
        results = [np.zeros(0, dtype=np.float32) for _ in examples.sources]
        for members, batch in self._batches(examples, rows):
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
            for row, scores in zip(members, by_row, strict=True):
                results[row] = scores.numpy()
        return results

    @torch.inference_mode()
    def _generate(
        self, examples: Examples, rows: Sequence[int], n: int = 1
    ) -> Iterator[tuple[int, list[Hypothesis], int]]:
        """Each row, its `n` best hypotheses, and its length limit.

        Where `examples` have targets, which must be of one length, the search goes on after them.
        """
        if self.search.sample and n > 1:
            raise InputError("Sampling gives one output. For more, sample again with other seeds.")
        search = self.with_search(beam=1 if self.search.sample else max(n, self.search.beam)).search
        for members, batch in self._batches(examples, rows, search.beam):
            limits = 2 * ((batch.source != PAD).sum(1) - 1) + self.length_slack
            if positions := self.network.settings.max_positions:
                given = 0 if batch.target is None else batch.target.size(1)
                limits = limits.clamp_max(positions - 1 - given)
            draws = self._draws(examples, members, limits) if search.sample else None
            found = self._search(batch, limits, search, n, draws)
            if not all(found):
                raise MmtkitError("The model's scores are not finite. Train it again.")
            yield from zip(members, found, limits.tolist(), strict=True)

    def _search(
        self, batch: Batch, limits: Tensor, search: SearchSettings, n: int, draws: Tensor | None
    ) -> list[list[Hypothesis]]:
        network = self.network
        state = network.start(network.encode(batch))
        if batch.target is not None:
            for tokens in previous_tokens(batch.target).split(1, 1):
                network.step(tokens, state)

        def step(tokens: Tensor) -> Tensor:
            if batch.target is not None:  # what is given has ended, and that starts the rest
                tokens = tokens.masked_fill(tokens == START, END)
            return network.logits(network.step(tokens, state)).log_softmax(-1)

        return beam_search(step, state, limits, search, n, self._silent_tokens, draws)

    def _draws(self, examples: Examples, rows: Sequence[int], limits: Tensor) -> Tensor:
        """Random numbers that follow from each row's own input, and so not from its batch."""
        draws = []
        for row in rows:
            given = [*examples.sources[row], *(examples.targets[row] if examples.targets else ())]
            image = examples.image_ids[row].encode() if examples.image_ids else b""
            lang = self.sides[-1].lang.encode()  # or two captioners would draw alike
            rng = np.random.default_rng([self.search.seed, *lang, len(given), *given, *image])
            draws.append(rng.random(int(limits.max()) + 1))
        return torch.tensor(np.array(draws), device=limits.device)

    @cached_property
    def _silent_tokens(self) -> list[int]:
        """SentencePiece's bare word start, which joins to nothing."""
        side = self.sides[-1]
        return [i for i in side.vocabulary.encode(["▁"]) if i >= MARKERS and not side.decode([i])]
