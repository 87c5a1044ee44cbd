"""`mmtkit models import`."""

from typing import Any, get_args

import click

from mmtkit import features, models
from mmtkit.core.commands import force_option, out_option
from mmtkit.models.choices import BoxOrder


@click.command("import")
@click.argument("checkpoint")
@click.option(
    "--format",
    type=click.Choice(["xlm"]),
    required=True,
    expose_value=False,
    help="xlm is that of VTLM and of its English-Japanese version.",
)
@out_option("MODEL")
@click.option("--codes", metavar="FILE", help="Its BPE codes. Default: guessed from its words.")
@click.option("--src", metavar="LANG", help="If it was trained in several directions.")
@click.option("--tgt", metavar="LANG", help="Likewise.")
@click.option(
    "--features", "store", metavar="STORE", help="Features of the kind that it was trained on."
)
@click.option(
    "--boxes",
    type=click.Choice(get_args(BoxOrder)),
    help="The order of a box's corners in its training. The English-German models need none.",
)
@click.option("--tokenized", is_flag=True, help="Its input will be split into words already.")
@force_option
def import_(checkpoint: str, store: str | None, out: str, **options: Any) -> None:
    """Save another toolkit's checkpoint as a model that translates, or starts a training.

    \b
    mmtkit models import best-valid_en-de_mt_bleu.pth --format xlm --codes bpe50k.codes -o model
    """
    found = features.open_store(store) if store else None
    model = models.import_xlm(checkpoint, out=out, features=found, **options)
    languages = " and ".join(tokenizer.lang for tokenizer in model.tokenizers)
    click.echo(f"Saved {models.architecture_name(type(model.network))} for {languages} in {out}.")
