"""`mmtkit analysis subwords`."""

from collections.abc import Sequence
from typing import Any

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import (
    METRIC,
    check_table,
    make_scoring,
    scoring_options,
    show,
    side_options,
    table_option,
    training_options,
)
from mmtkit.analysis.files import parse_scores
from mmtkit.analysis.reporting.findings import example_table, segmentation_table
from mmtkit.analysis.systems import Runs
from mmtkit.core.commands import force_option, json_option
from mmtkit.core.lines import read_lines


@click.command()
@side_options("--{}", "The test sentences as system {} splits them.", required=True)
@side_options("--scores-{}", "The score of {} on each sentence, one a line.")
@side_options("--output-{}", "The translations of {}, scored here if there are no scores.")
@training_options
@click.option(
    "--metric", type=METRIC, default="chrf", show_default=True, help="Scores the translations."
)
@scoring_options
@click.option("--top", type=click.IntRange(min=0), default=10, help="Words and sentences to show.")
@table_option
@force_option
@json_option
def subwords(
    metric: str,
    references: Sequence[str],
    source: str | None,
    top: int,
    table: str | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Relate how differently two systems split each sentence to how differently they score.

    \b
    mmtkit analysis subwords --a test.general.en --b test.domain.en \\
        --scores-a general.chrf --scores-b domain.chrf
    """
    splits, scores, outputs, training = (
        {side: path for side in "ab" if (path := options.pop(kind + side))}
        for kind in ("", "scores_", "output_", "train_")
    )
    if len(scores) != 2 and (scores or len(outputs) != 2):
        raise click.UsageError(
            "Give --scores-a and --scores-b, or --output-a, --output-b and --ref."
        )
    texts = [*splits.values(), *scores.values(), *references, source]
    check_table(table, force, *texts, *outputs.values(), *training.values())
    runs = Runs.read({side: [path] for side, path in outputs.items()}, *texts)
    if scores:
        by_sentence = {side: parse_scores(runs.lines[path], path) for side, path in scores.items()}
        signature = None
    else:
        measured = runs.measure(make_scoring(references, **options), metric, references, source)
        by_sentence = {side: found.sentences for side, (found,) in measured.items()}
        signature = f"{metric}|{measured['a'][0].score.signature}"
    a, b = (
        analysis.Segmentation(
            runs.lines[splits[side]],
            by_sentence[side],
            read_lines(training[side]) if side in training else None,
            runs.lines[outputs[side]] if side in outputs else None,
        )
        for side in "ab"
    )
    study = analysis.subword_study(a, b)
    if table:
        analysis.word_table(study).write(table)
    reference = runs.lines[references[0]] if references else None
    show(
        as_json,
        study.to_dict() | {"examples": study.examples(top, reference), "signature": signature},
        segmentation_table(study),
        analysis.word_table(study, top),
        example_table(study, top, reference),
    )
