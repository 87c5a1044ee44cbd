"""`mmtkit demo`."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from mmtkit.core.commands import json_option, seed_option
from mmtkit.core.manifests import to_json
from mmtkit.studies.demo import run_demo

EXAMPLES = 3


@click.command()
@click.option(
    "-o", "--output", metavar="DIR", help="Keep the scenes, models and translations here."
)
@seed_option
@json_option
def demo(output: str | None, seed: int, as_json: bool) -> None:
    """Run the whole pipeline on generated scenes, with no download.

    \b
    mmtkit demo -o demo
    """
    with ExitStack() as stack:
        training_notices = logging.getLogger("mmtkit.models")
        stack.callback(training_notices.setLevel, training_notices.level)
        training_notices.setLevel(logging.WARNING)
        folder = output or stack.enter_context(tempfile.TemporaryDirectory(prefix="mmtkit-demo-"))
        test, outcomes = run_demo(Path(folder), seed)
        sources, references = test["ja"], test["en"]
    if as_json:
        systems = {
            name: {
                "bleu": outcome.bleu.score,
                "signature": outcome.bleu.signature,
                "exact": outcome.exact,
            }
            for name, outcome in outcomes.items()
        }
        click.echo(to_json({"data": "generated", "seed": seed, "systems": systems}))
        return
    click.echo(
        "\nThe data is generated: scenes of shapes, whose Japanese captions leave number and\n"
        "colour unsaid. These scores show that the pipeline works, and nothing about real text.\n"
    )
    for row in range(EXAMPLES):
        click.echo(f"  {'source':<11} {sources[row]}\n  {'reference':<11} {references[row]}")
        for name, outcome in outcomes.items():
            click.echo(f"  {name:<11} {outcome.translations[row]}")
        click.echo()
    click.echo(f"On {len(sources)} unseen scenes:")
    for name, outcome in outcomes.items():
        click.echo(
            f"  {name:<11} BLEU {outcome.bleu.score:5.1f}   exactly right {outcome.exact:6.1%}"
        )
    if output:
        click.echo(f"\nThe scenes, models and translations are in {output}.")
