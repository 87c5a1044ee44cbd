"""`mmtkit analysis`."""

from collections.abc import Sequence

import click

from mmtkit.analysis.metrics import METRICS, Segmented, make_metric
from mmtkit.core.commands import Group, json_option
from mmtkit.core.lines import read_aligned
from mmtkit.core.manifests import to_json
from mmtkit.core.protocols import Metric
from mmtkit.tokenize import Pipeline, multi30k_steps


@click.group(cls=Group)
def main() -> None:
    """Score translations."""


@main.command()
@click.argument("hypotheses", metavar="HYP")
@click.option("--ref", "references", multiple=True, required=True, metavar="FILE")
@click.option("--lang", required=True, help="The language of the translations.")
@click.option(
    "--metric", "metrics", multiple=True, default=["bleu"], type=click.Choice(METRICS, False)
)
@click.option("--tokenized", is_flag=True, help="Split at spaces only.")
@click.option("--lowercase", is_flag=True)
@click.option(
    "--protocol",
    type=click.Choice(["multi30k"]),
    help="Lower-case, normalise and tokenise raw text, as published scores do.",
)
@json_option
def score(
    hypotheses: str,
    references: Sequence[str],
    lang: str,
    metrics: Sequence[str],
    tokenized: bool,
    lowercase: bool,
    protocol: str | None,
    as_json: bool,
) -> None:
    """Score a file of translations against one or more references.

    \b
    mmtkit analysis score test.out --ref test.de --lang de --metric bleu --metric chrf
    """
    texts = read_aligned([hypotheses, *references])
    scores = {
        name: _metric(name, lang, tokenized, lowercase, protocol).corpus(*texts) for name in metrics
    }
    if as_json:
        click.echo(
            to_json({n: {"score": s.score, "signature": s.signature} for n, s in scores.items()})
        )
    else:
        click.echo("\n".join(map(str, scores.values())))


def _metric(name: str, lang: str, tokenized: bool, lowercase: bool, protocol: str | None) -> Metric:
    if not protocol:
        return make_metric(name, lang, tokenized=tokenized, lowercase=lowercase)
    if tokenized:
        raise click.UsageError("--protocol takes raw text, so it cannot go with --tokenized.")
    return Segmented(
        make_metric(name, lang, tokenized=True), Pipeline(multi30k_steps(lang)), protocol
    )
