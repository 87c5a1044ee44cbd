"""`mmtkit features`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from mmtkit import features
from mmtkit.core.commands import (
    Group,
    count_option,
    device_option,
    force_option,
    json_option,
    out_option,
    shard_option,
)
from mmtkit.core.hardware import Precision
from mmtkit.core.manifests import to_json
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.team import torchrun_place
from mmtkit.features.exporting import Array
from mmtkit.features.extraction import DEFAULT_BATCH_SIZE
from mmtkit.features.extractors import EXTRACTORS
from mmtkit.features.formats import FORMATS
from mmtkit.features.formats.source import BoxOrder, Layout
from mmtkit.features.framing import Fit
from mmtkit.features.manifest import is_store


@click.group(cls=Group)
def main() -> None:
    """Turn pictures, or other tools' feature files, into a store of vectors."""


@main.command()
@click.argument("image_dir")
@click.option("--extractor", required=True, metavar="NAME", help=f"{', '.join(EXTRACTORS)}.")
@out_option("STORE")
@click.option(
    "--images", "image_lists", multiple=True, metavar="LIST", help="Only the pictures listed here."
)
@click.option("--fit", type=click.Choice(get_args(Fit)), help="Default: the extractor's own.")
@click.option("--size", type=int, help="Pixels a side. Default: the extractor's own.")
@click.option("--grid", type=int, help="Pool to so many cells a side; 1 gives one vector.")
@count_option("--batch-size", DEFAULT_BATCH_SIZE, "Pictures at a time.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="auto",
    help="auto is bfloat16 on a CPU that has it.",
)
@shard_option
@device_option
@force_option
@json_option
def extract(as_json: bool, **options: Any) -> None:
    """Extract the features of the pictures in a folder. Run it again to resume.

    \b
    mmtkit features extract photos --extractor resnet50-avgpool -o store
    """
    rank, size = torchrun_place()
    if size > 1:
        if options["shard"] != (1, 1) or is_store(Path(options["out"])):
            raise click.UsageError("Under torchrun, give no --shard, and no store as the output.")
        part = Path(options["out"], f"part-{rank + 1}-of-{size}")
        options |= {"out": part, "shard": (rank + 1, size)}
    _report(features.extract(**options), as_json)


@main.command("import")
@click.argument("path")
@click.option("--format", type=click.Choice(list(FORMATS)), required=True, help="The form of PATH.")
@out_option("STORE")
@click.option(
    "--images",
    "image_lists",
    multiple=True,
    metavar="LIST",
    help="Names the rows of npy, hdf5 and pth; of the others, chooses images.",
)
@click.option("--name", metavar="EXTRACTOR", help="What made them. Default: a kind of their own.")
@click.option("--layout", type=click.Choice(get_args(Layout)), help="The axes of an array's row.")
@click.option("--rows", multiple=True, metavar="FILE", help="Each listed image's row.")
@click.option(
    "--rows-from",
    type=click.IntRange(0, 1),
    help="The number of the first row, where --rows does not show it.",
)
@click.option("--dataset", help="The array in an HDF5 file. Default: local_feats.")
@click.option("--boxes", type=click.Choice(get_args(BoxOrder)), help="The order of their numbers.")
@click.option("--box-array", metavar="FILE.npy", help="The boxes of npy, as export writes them.")
@click.option("--padding-array", metavar="FILE.npy", help="The padding of npy, likewise.")
@click.option("--image-dir", metavar="DIR", help="The pictures, for boxes that are in pixels.")
@click.option("--labels", metavar="FILE", help="The names of vtlm's classes: text or JSON.")
@force_option
@json_option
def import_(as_json: bool, **options: Any) -> None:
    """Make a store of another tool's features. Run it again to resume.

    \b
    mmtkit features import train-resnet50-avgpool.npy --format npy --images train.images \\
        --name resnet50-avgpool -o store/train
    """
    _report(features.import_features(**options), as_json)


stores_argument = click.argument("stores", nargs=-1, required=True, metavar="STORE...")


@main.command()
@stores_argument
@click.option("--images", required=True, metavar="LIST", help="A row is written for each line.")
@out_option("FILE.npy")
@click.option(
    "--array",
    type=click.Choice(get_args(Array)),
    default="features",
    show_default=True,
    help="Which of the store's arrays.",
)
@force_option
def export(stores: Sequence[str], **options: Any) -> None:
    """Write a plain array of (images, regions, dim).

    \b
    mmtkit features export store --images test.images -o test.npy
    """
    features.export_features(features.open_store(*stores), **options)


@main.command()
@stores_argument
@json_option
def info(stores: Sequence[str], as_json: bool) -> None:
    """Show a store's size, and what made it.

    \b
    mmtkit features info store --json
    """
    _report(features.open_store(*stores), as_json)


@main.command("add-folder")
@click.argument("store")
@click.argument("folder")
def add_folder(store: str, folder: str) -> None:
    """Record the folder that a store was made from, so that lists may have it in their names.

    \b
    mmtkit features add-folder store data/flickr30k-images
    """
    features.add_folder(store, folder)


def _report(store: FeatureStore, as_json: bool) -> None:
    facts = asdict(store.info)
    facts |= facts.pop("provenance")
    if as_json:
        click.echo(to_json(facts))
        return
    facts |= facts.pop("preprocessing") | {"labels": len(store.info.labels)}
    facts["boxes"] = "yes" if store.info.boxes else "no"
    for name, value in facts.items():
        if value:
            click.echo(f"{name}: {value}")
