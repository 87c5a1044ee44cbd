"""What translators and captioners share: scoring and searching."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core import MmtkitError
from mmtkit.core.bleu import Bleu
from mmtkit.core.hardware import Precision, use_bfloat16
from mmtkit.models.config import SearchSettings
from mmtkit.models.data.batches import Examples
from mmtkit.models.inference.base import TrainedModel, shown
from mmtkit.models.inference.constraints import Constraint
from mmtkit.models.inference.decoder import NetworkDecoder, ShortlistDecoder
from mmtkit.models.inference.search import Hypothesis, Indices, beam_search
from mmtkit.models.inference.shortlist import Shortlist
from mmtkit.models.inference.workers import one_thread, run_by_workers
from mmtkit.models.kernels.inference import InferenceKernels
from mmtkit.models.networks import Batch, Network

R = TypeVar("R")


@dataclass(frozen=True, repr=False)
class Generator(TrainedModel):
    network: Network
    _: KW_ONLY
    search: SearchSettings
    length_slack: int  # an output has at most twice its source's tokens, and this many more
    source_only: Sequence[int] = ()  # tokens that no target of its training had; see `Shortlist`
    precision: Precision = "float32"  # of the matrix products
    in_service: bool = False  # it gets many small calls, which together repay the compiled kernels

    def with_search(self, **changes: Any) -> Self:
        """The same model with other SearchSettings, such as `beam=1`. None changes nothing."""
        return replace(self, search=self.search.changed(changes))

    def bleu(self, lang: str | None = None) -> Bleu:
        """The BLEU that suits its outputs: tokenised if they are, and without case if they are."""
        written = next((t for t in self.tokenizers if t.lang == lang), self.tokenizers[-1])
        bleu = Bleu(written.lang, tokenized=written.tokenized, lowercase=written.lowercases)
        return bleu.unchecked()

    def describe(self) -> dict[str, Any]:
        search = self.search.model_dump(mode="json")
        return super().describe() | {"search": search, "bfloat16": self._in_bfloat16}

    @property
    def _in_bfloat16(self) -> bool:
        return use_bfloat16(self.precision, self.network.device.type)

    def _score(self, examples: Examples, rows: Sequence[int]) -> list[NDArray[np.float32]]:
        """The log-probability of each target token and of the end. Other rows get none."""

        def score(network: Network, _: list[int], batch: Batch) -> Sequence[Tensor]:
            assert batch.target is not None
            hidden = network.teacher_forced(batch.target, network.encode(batch))
            real = batch.target != examples.special_ids.pad
            chosen = [
                network.logits(states).float().log_softmax(-1).gather(1, wanted[:, None])[:, 0]
                for states, wanted in zip(
                    hidden[real].split(256), batch.target[real].split(256), strict=True
                )
            ]
            return torch.cat(chosen).cpu().split(real.sum(1).tolist())

        results = [np.zeros(0, dtype=np.float32) for _ in examples.sources]
        kernels = InferenceKernels(self.network, bfloat16=self._in_bfloat16)
        for row, scores in self._run(score, kernels, examples, rows):
            results[row] = scores.numpy()
        return results

    def _generate(
        self,
        examples: Examples,
        rows: Sequence[int],
        n: int = 1,
        constraints: Sequence[Constraint] | None = None,
        *,
        true_scores: bool = False,
    ) -> Iterator[tuple[int, list[Hypothesis], int]]:
        """Each row, its `n` best hypotheses, and its length limit, in any order.

        Where `examples` have targets, which must be of one length, the search goes on after them.
        A row that cannot meet its one of the `constraints` has no hypothesis. With `true_scores`,
        they come from the whole softmax, and not from a shortlist's.
        """
        search, sources = self.search.for_outputs(n), examples.sources
        tokenizer, limits = self.tokenizers[-1], self._length_limits(examples, rows)
        # A translation is about as long as its source. A caption has none, and half its limit.
        tokens = sum(len(sources[row]) or self.length_slack // 2 for row in rows) * search.beam
        kernels = InferenceKernels(
            self.network,
            bfloat16=self._in_bfloat16,
            tokens=tokens,
            always_compiled=self.in_service and len(rows) > 1,  # one line gains nothing
        )
        shortlist = None
        whole_softmax = true_scores or constraints or search.exact or search.sample
        if rows and self.source_only and not whole_softmax:
            shortlist = Shortlist(self.network, self.source_only, sources)

        def find(network: Network, members: list[int], batch: Batch) -> list[list[Hypothesis]]:
            if shortlist is None:
                decoder = NetworkDecoder(network, batch, kernels)
            else:
                lines = [sources[row] for row in members]
                decoder = ShortlistDecoder(network, batch, kernels, shortlist, lines)
            lists = beam_search(
                decoder,
                limits[members],
                search,
                tokenizer.special_ids,
                n,
                decoder.columns(tokenizer.silent_ids),
                self._draws(examples, members, limits[members]) if search.sample else None,
                None if constraints is None else [constraints[row] for row in members],
                kernels.selection,
            )
            return [
                [h._replace(tokens=decoder.ids(sentence, h.tokens)) for h in found]
                for sentence, found in enumerate(lists)
            ]

        for row, found in self._run(find, kernels, examples, rows, search.beam):
            if constraints is None and not found:
                raise MmtkitError("The model's scores are not finite. Train it again.")
            yield row, found, int(limits[row])

    def _run(
        self,
        work: Callable[[Network, list[int], Batch], Sequence[R]],
        kernels: InferenceKernels[Network],
        examples: Examples,
        rows: Sequence[int],
        beam: int = 1,
    ) -> Iterator[tuple[int, R]]:
        """Each row, and what `work` gives for it. No batch depends on the number of workers."""

        def run(members_and_batch: tuple[list[int], Batch]) -> list[tuple[int, R]]:
            members, batch = members_and_batch
            threads = one_thread() if kernels.suits_one_thread else nullcontext()
            with threads, kernels.running() as network:
                return list(zip(members, work(network, members, batch), strict=True))

        device = self.network.device
        cut = self._cut(examples, rows, beam)[::-1]  # so that all end on short batches, together
        batches = ((members, examples.batch(members, device)) for members in cut)
        done = run_by_workers(run, batches, len(cut) if device.type == "cpu" else 1)
        for results in shown(done, len(cut)):
            yield from results

    def _length_limits(self, examples: Examples, rows: Sequence[int]) -> Indices:
        limits = 2 * np.array([len(ids) for ids in examples.sources], np.int64) + self.length_slack
        if rows and (positions := self.network.settings.max_positions):
            given = 0 if examples.targets is None else len(examples.targets[rows[0]]) + 1
            return limits.clip(max=positions - 1 - given)
        return limits

    def _draws(self, examples: Examples, rows: Sequence[int], limits: Indices) -> Tensor:
        """Random numbers that follow from each row's own input, and so not from its batch."""
        draws = []
        for row in rows:
            given = [*examples.sources[row], *(examples.targets[row] if examples.targets else ())]
            image = examples.image_ids[row].encode() if examples.image_ids else b""
            lang = self.tokenizers[-1].lang.encode()  # or two captioners would draw alike
            rng = np.random.default_rng([self.search.seed, *lang, len(given), *given, *image])
            draws.append(rng.random(int(limits.max()) + 1))
        device = self.network.device
        dtype = torch.float32 if device.type == "mps" else torch.float64  # Apple's GPUs lack it
        return torch.tensor(np.array(draws), dtype=dtype, device=device)
