"""`mmtkit datasets`."""

import click

from mmtkit.core.commands import Group, seed_option
from mmtkit.datasets.scenes import SPLITS, make_scenes


@click.group(cls=Group)
def main() -> None:
    """Make corpora."""


@main.command()
@click.argument("folder", metavar="DIR")
@click.option("--train", type=click.IntRange(min=1), default=SPLITS["train"], show_default=True)
@click.option("--val", type=click.IntRange(min=1), default=SPLITS["val"], show_default=True)
@click.option("--test", type=click.IntRange(min=1), default=SPLITS["test"], show_default=True)
@seed_option
def scenes(folder: str, seed: int, **sizes: int) -> None:
    """Draw scenes of shapes, with Japanese captions that omit what the English ones state.

    \b
    mmtkit datasets scenes data --train 500
    """
    for corpus in make_scenes(
        folder, {split: sizes[split] for split in SPLITS}, seed=seed
    ).values():
        click.echo(f"{corpus.name}: {len(corpus)} generated scenes")
