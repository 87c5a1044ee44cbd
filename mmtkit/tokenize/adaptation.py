"""Adapting the BPE inside a pipeline to a new domain."""

from collections.abc import Iterable

from mmtkit.core.errors import InputError
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.parallel import segment_lines
from mmtkit.tokenize.pipeline import Pipeline


def adapt_pipeline(pipeline: Pipeline, lines: Iterable[str], min_count: int) -> Pipeline:
    """The same steps, with a BPE that keeps whole the frequent words of the raw `lines`."""
    steps = list(pipeline.steps)
    for place, step in enumerate(steps):
        if isinstance(step, Bpe):
            split = segment_lines(Pipeline(steps[:place], pipeline.protected), lines)
            steps[place] = step.adapt(split, min_count)
            return Pipeline(steps, pipeline.protected)
    raise InputError("Only BPE can be adapted, and these segmenters have none.")
