"""Pipelines whose BPE is learned from the text that they are to split."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain

from mmtkit.core.lines import spooled
from mmtkit.core.protocols import Segmenter
from mmtkit.core.sequences import as_list
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.parallel import segment_lines
from mmtkit.tokenize.pipeline import Pipeline

Steps = Sequence[Segmenter | str]

LEARNED_BPE = "bpe"


class PipelinePlan:
    """Steps, among which a bare `"bpe"` is still to be learned."""

    def __init__(self, steps: Steps, protected: Iterable[str] = ()) -> None:
        steps = as_list("steps", steps)
        self.learns_bpe = LEARNED_BPE in steps
        place = steps.index(LEARNED_BPE) if self.learns_bpe else len(steps)
        self.before = Pipeline(steps[:place], protected)
        self.after = Pipeline(steps[place + 1 :], self.before.protected)


@contextmanager
def learn_pipelines(
    plans: Sequence[PipelinePlan],
    texts: Sequence[Iterable[str]],
    merges: int,
    *,
    joint: bool = True,
    workers: int | None = None,
) -> Iterator[list[tuple[Pipeline, Iterator[str]]]]:
    """For each plan, its finished pipeline, and a stream of its text as that splits it.

    If `joint`, plans that all learn a BPE learn the same one. With no `merges`, they learn none.
    """
    with ExitStack() as stack:
        # Kept on disk, so that the slow word tokenisers run once and not again after BPE.
        words = [
            stack.enter_context(spooled(segment_lines(plan.before, lines, workers)))
            for plan, lines in zip(plans, texts, strict=True)
        ]
        shared = None
        if merges and joint and all(plan.learns_bpe for plan in plans):
            shared = Bpe.learn(chain(*words), merges)
        results = []
        for plan, lines in zip(plans, words, strict=True):
            rest = plan.after
            if merges and plan.learns_bpe:
                rest = Pipeline([shared or Bpe.learn(lines, merges), rest])
            results.append((Pipeline([plan.before, rest]), segment_lines(rest, lines, workers)))
        yield results
