"""`mmtkit analysis score` and `compare`."""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import (
    check_table,
    check_test,
    given_metric,
    make_scoring,
    metrics_option,
    scoring_options,
    show,
    system_options,
    table_option,
)
from mmtkit.analysis.significance import Test
from mmtkit.analysis.systems import Runs, system_files
from mmtkit.core.commands import (
    check_text_output,
    force_option,
    json_option,
    output_option,
    refuse_unused,
)
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import to_json
from mmtkit.core.score_files import write_scores

logger = logging.getLogger(__name__)


@click.command()
@click.argument("hypotheses", metavar="HYP")
@metrics_option("bleu")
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
    scoring = make_scoring(metrics, references, **options)
    check_text_output(output, force, hypotheses, source, *references)
    runs = Runs.read({"": [hypotheses]}, references, source)
    found = {name: runs.measure(scoring, name)[""][0] for name in metrics}
    if as_json:
        figures = {
            name: {"score": m.score.score, "signature": m.score.signature}
            | ({"sentences": m.sentences} if sentences else {})
            for name, m in found.items()
        }
        write_lines(output, to_json(figures).split("\n"))
    elif sentences:
        (measured,) = found.values()
        rows = ((repr(value), None) for value in measured.sentences)
        whole = measured.score
        write_scores(output, rows, whole.name, whole.signature, whole.higher_is_better)
    else:
        write_lines(output, (str(m.score) for m in found.values()))


@click.command()
@system_options
@metrics_option("bleu")
@scoring_options
@click.option(
    "--scores",
    is_flag=True,
    help="The files hold one score a line. --metric may name their metric.",
)
@table_option
@force_option
@json_option
def compare(
    files: Sequence[str],
    specs: Sequence[str],
    test: Test,
    resamples: int,
    seed: int,
    metrics: Sequence[str],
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
    check_test(systems)
    if scores:
        refuse_unused("on files of scores", "references")
        metric = given_metric(metrics)
        runs = Runs.read({}, others=chain(*systems.values()))
        measured = [runs.given_scores(systems, metric)]
        if next(iter(measured[0].values()))[0].score.name == "score":
            logger.warning(
                "These files do not say what they hold, so they are taken to be of one metric, "
                "whose higher scores are better. Write them with -o FILE, or name it with --metric."
            )
    else:
        scoring = make_scoring(metrics, references, **options)
        runs = Runs.read(systems, references, source)
        measured = [runs.measure(scoring, name) for name in metrics]
    comparisons = [
        analysis.compare(found, test=test, resamples=resamples, seed=seed) for found in measured
    ]
    tables = list(map(analysis.comparison_table, comparisons))
    if table and len(tables) == 1:
        tables[0].write(table)
    elif table:
        analysis.summary_table({found.metric: found for found in comparisons}).write(table)
    figures = comparisons[0].to_dict()
    if len(comparisons) > 1:
        figures["metrics"] = dict(zip(metrics, (c.to_dict() for c in comparisons), strict=True))
    show(as_json, figures, *tables)
