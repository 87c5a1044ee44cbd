"""`mmtkit features`."""

from dataclasses import asdict
from typing import Any, get_args

import click

from mmtkit import features
from mmtkit.core.commands import Group, device_option, force_option, json_option
from mmtkit.core.hardware import Precision
from mmtkit.core.manifests import to_json
from mmtkit.features.extraction import DEFAULT_BATCH_SIZE
from mmtkit.features.extractors import EXTRACTORS
from mmtkit.features.pictures import Fit


@click.group(cls=Group)
def main() -> None:
    """Turn pictures into a store of vectors."""


@main.command()
@click.argument("image_dir")
@click.option("--extractor", required=True, metavar="NAME", help=f"{', '.join(EXTRACTORS)}.")
@click.option("-o", "--output", "out", required=True, metavar="STORE")
@click.option(
    "--images", "image_lists", multiple=True, metavar="LIST", help="Only the pictures listed here."
)
@click.option("--fit", type=click.Choice(get_args(Fit)), help="Default: the extractor's own.")
@click.option("--size", type=int, help="Pixels a side. Default: the extractor's own.")
@click.option("--grid", type=int, help="Pool to so many cells a side; 1 gives one vector.")
@click.option("--batch-size", type=int, default=DEFAULT_BATCH_SIZE, show_default=True)
@click.option("--precision", type=click.Choice(get_args(Precision)), default="auto")
@device_option
@force_option
@json_option
def extract(as_json: bool, **options: Any) -> None:
    """Extract the features of the pictures in a folder. Run it again to resume.

    \b
    mmtkit features extract photos --extractor resnet50-avgpool -o store
    """
    _report(features.extract(**options), as_json)


@main.command()
@click.argument("store")
@json_option
def info(store: str, as_json: bool) -> None:
    """Show a store's size, and what made it.

    \b
    mmtkit features info store --json
    """
    _report(features.Store(store), as_json)


def _report(store: features.Store, as_json: bool) -> None:
    facts = asdict(store.info)
    facts |= facts.pop("provenance")
    if as_json:
        click.echo(to_json(facts))
        return
    facts |= facts.pop("preprocessing") | {"labels": len(store.info.labels)}
    for name, value in facts.items():
        if value:
            click.echo(f"{name}: {value}")
