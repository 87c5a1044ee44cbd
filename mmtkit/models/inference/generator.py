"""What translators and captioners share: scoring and searching."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core import InputError, MmtkitError
from mmtkit.core.arguments import as_count
from mmtkit.core.bleu import Bleu
from mmtkit.models.config import SearchSettings
from mmtkit.models.data.batches import Examples
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.inference.constraints import Constraint
from mmtkit.models.inference.search import Hypothesis, beam_search
from mmtkit.models.networks import Batch, Network


@dataclass(frozen=True, repr=False)
class Generator(TrainedModel):
    network: Network
    _: KW_ONLY
    search: SearchSettings
    length_slack: int  # an output has at most twice its source's tokens, and this many more

    def with_search(self, **changes: Any) -> Self:
        """The same model with other SearchSettings, such as `beam=1`. None changes nothing."""
        values = self.search.model_dump() | {k: v for k, v in changes.items() if v is not None}
        return replace(self, search=SearchSettings.parse(values, "search"))

    def bleu(self, lang: str | None = None) -> Bleu:
        """The BLEU that suits its outputs: tokenised if they are, and without case if they are."""
        written = next((t for t in self.tokenizers if t.lang == lang), self.tokenizers[-1])
        bleu = Bleu(written.lang, tokenized=written.tokenized, lowercase=written.lowercases)
        return bleu.unchecked()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"search": self.search.model_dump(mode="json")}

    @torch.inference_mode()
    def _score(self, examples: Examples, rows: Sequence[int]) -> list[NDArray[np.float32]]:
        """The log-probability of each target token and of the end. Other rows get none."""
        results = [np.zeros(0, dtype=np.float32) for _ in examples.sources]
        for members, batch in self._batches(examples, rows):
            assert batch.target is not None
            hidden = self.network.teacher_forced(batch.target, self.network.encode(batch))
            real = batch.target != examples.special_ids.pad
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
        self,
        examples: Examples,
        rows: Sequence[int],
        n: int = 1,
        constraints: Sequence[Constraint] | None = None,
    ) -> Iterator[tuple[int, list[Hypothesis], int]]:
        """Each row, its `n` best hypotheses, and its length limit.

        Where `examples` have targets, which must be of one length, the search goes on after them.
        A row that cannot meet its one of the `constraints` has no hypothesis.
        """
        if as_count("n", n, least=1) > 1 and self.search.sample:
            raise InputError("Sampling gives one output. For more, sample again with other seeds.")
        search = self.with_search(beam=1 if self.search.sample else max(n, self.search.beam)).search
        for members, batch in self._batches(examples, rows, search.beam):
            lengths = batch.source.new_tensor([len(examples.sources[row]) for row in members])
            limits = 2 * lengths + self.length_slack
            if positions := self.network.settings.max_positions:
                given = 0 if batch.target is None else batch.target.size(1)
                limits = limits.clamp_max(positions - 1 - given)
            draws = self._draws(examples, members, limits) if search.sample else None
            own = None if constraints is None else [constraints[row] for row in members]
            found = self._search(batch, limits, search, n, draws, own)
            if constraints is None and not all(found):
                raise MmtkitError("The model's scores are not finite. Train it again.")
            yield from zip(members, found, limits.tolist(), strict=True)

    def _search(
        self,
        batch: Batch,
        limits: Tensor,
        search: SearchSettings,
        n: int,
        draws: Tensor | None,
        constraints: Sequence[Constraint] | None,
    ) -> list[list[Hypothesis]]:
        network, tokenizer = self.network, self.tokenizers[-1]
        special = tokenizer.special_ids
        state = network.start(network.encode(batch))
        if batch.target is not None:
            for tokens in network.previous_tokens(batch.target).split(1, 1):
                network.step(tokens, state)

        def step(tokens: Tensor) -> Tensor:
            if batch.target is not None:  # what is given has ended, and that starts the rest
                tokens = tokens.masked_fill(tokens == special.start, special.end)
            logits = network.logits(network.step(tokens, state)).float()
            return torch.log_softmax(logits, -1, out=logits)

        silent = tokenizer.silent_ids
        return beam_search(step, state, limits, search, special, n, silent, draws, constraints)

    def _draws(self, examples: Examples, rows: Sequence[int], limits: Tensor) -> Tensor:
        """Random numbers that follow from each row's own input, and so not from its batch."""
        draws = []
        for row in rows:
            given = [*examples.sources[row], *(examples.targets[row] if examples.targets else ())]
            image = examples.image_ids[row].encode() if examples.image_ids else b""
            lang = self.tokenizers[-1].lang.encode()  # or two captioners would draw alike
            rng = np.random.default_rng([self.search.seed, *lang, len(given), *given, *image])
            draws.append(rng.random(int(limits.max()) + 1))
        dtype = torch.float32 if limits.is_mps else torch.float64  # Apple's GPUs have no float64
        return torch.tensor(np.array(draws), dtype=dtype, device=limits.device)
