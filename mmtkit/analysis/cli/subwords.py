"""`mmtkit analysis subwords`."""

from collections.abc import Sequence
from typing import Any

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import (
    check_table,
    given_metric,
    make_scoring,
    metrics_option,
    scoring_options,
    show,
    side_options,
    table_option,
    training_options,
)
from mmtkit.analysis.reporting.findings import example_table, segmentation_table
from mmtkit.analysis.systems import Runs
from mmtkit.core.commands import force_option, json_option
from mmtkit.core.lines import read_lines


@click.command()
@side_options("--{}", "The test sentences as system {} splits them.", required=True)
@side_options("--scores-{}", "The score of {} on each sentence, one a line.")
@side_options("--output-{}", "The translations of {}, scored here if there are no scores.")
@training_options
@metrics_option("chrf", "Scores the translations.")
@scoring_options
@click.option("--top", type=click.IntRange(min=0), default=10, help="Words and sentences to show.")
@table_option
@force_option
@json_option
def subwords(
    metrics: Sequence[str],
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
    if len(metrics) > 1:
        raise click.UsageError("The study takes one --metric. Run it once for each.")
    others = [*splits.values(), *scores.values()]
    check_table(table, force, *others, *references, source, *outputs.values(), *training.values())
    runs = Runs.read({side: [path] for side, path in outputs.items()}, references, source, others)
    if scores:
        files = {side: [path] for side, path in scores.items()}
        measured = runs.given_scores(files, given_metric(metrics))
        signature = f"{measured['a'][0].score.name}|{measured['a'][0].score.signature}"
    else:
        measured = runs.measure(make_scoring(metrics, references, **options), metrics[0])
        signature = f"{metrics[0]}|{measured['a'][0].score.signature}"
    a, b = (
        analysis.Segmentation(
            runs.others[splits[side]],
            measured[side][0].sentences,
            read_lines(training[side]) if side in training else None,
            runs.outputs[outputs[side]] if side in outputs else None,
        )
        for side in "ab"
    )
    study = analysis.subword_study(a, b)
    if table:
        analysis.word_table(study).write(table)
    reference = runs.references[0] if references else None
    show(
        as_json,
        study.to_dict() | {"examples": study.examples(top, reference), "signature": signature},
        segmentation_table(study),
        analysis.word_table(study, top),
        example_table(study, top, reference),
    )
