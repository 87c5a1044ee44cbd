"""`mmtkit analysis score` and `compare`."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import (
    check_table,
    make_scoring,
    metric_option,
    metrics_option,
    scoring_options,
    show,
    system_options,
    table_option,
)
from mmtkit.analysis.significance import Test
from mmtkit.analysis.systems import Runs, system_files
from mmtkit.core.commands import check_text_output, force_option, json_option, output_option
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import to_json


@click.command()
@click.argument("hypotheses", metavar="HYP")
@metrics_option
@scoring_options
@click.option("--sentences", is_flag=True, help="Write one score a line.")
@output_option
@force_option
@json_option
def score(
    hypotheses: str,
    metrics: Sequence[str],
    references: Sequence[str],
    source: str | None,
    sentences: bool,
    output: str,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Score a file of translations against one or more references.

    \b
    mmtkit analysis score test.out --ref test.de --lang de --metric bleu --metric chrf
    """
    if sentences and len(metrics) > 1 and not as_json:
        raise click.UsageError("--sentences writes one score a line, so it takes one --metric.")
    scoring = make_scoring(references, **options)
    check_text_output(output, force, hypotheses, source, *references)
    runs = Runs.read({"": [hypotheses]}, source, *references)
    found = {name: runs.measure(scoring, name, references, source)[""][0] for name in metrics}
    if as_json:
        figures = {
            name: {"score": m.score.score, "signature": m.score.signature}
            | ({"sentences": m.sentences} if sentences else {})
            for name, m in found.items()
        }
        write_lines(output, to_json(figures).split("\n"))
    elif sentences:
        write_lines(output, map(repr, found[metrics[0]].sentences))
    else:
        write_lines(output, (str(m.score) for m in found.values()))


@click.command()
@system_options
@metric_option
@scoring_options
@click.option("--scores", is_flag=True, help="The files hold one score a line, not translations.")
@table_option
@force_option
@json_option
def compare(
    files: Sequence[str],
    specs: Sequence[str],
    test: Test,
    resamples: int,
    seed: int,
    metric: str,
    references: Sequence[str],
    source: str | None,
    scores: bool,
    table: str | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether systems differ from a baseline. Files may be fairseq-generate logs.

    \b
    mmtkit analysis compare text.out gated.out --ref test.de --lang de
    mmtkit analysis compare --system 'text=text-*.out' --system 'gated=gated-*.out' \\
        --ref test.de --lang de
    """
    systems = system_files(files, specs)
    check_table(table, force, source, *references, *chain(*systems.values()))
    runs = Runs.read(systems, source, *references)
    if scores:
        measured = runs.as_scores()
    else:
        measured = runs.measure(make_scoring(references, **options), metric, references, source)
    comparison = analysis.compare(measured, test=test, resamples=resamples, seed=seed)
    if table:
        analysis.comparison_table(comparison).write(table)
    show(as_json, comparison.to_dict(), analysis.comparison_table(comparison))
