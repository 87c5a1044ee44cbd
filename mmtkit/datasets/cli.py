"""`mmtkit datasets`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_args

import click

from mmtkit import datasets, features
from mmtkit.core.commands import (
    Group,
    count_option,
    features_option,
    force_option,
    image_dir_option,
    json_option,
    option_group,
    out_option,
    seed_option,
)
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import MmtkitError
from mmtkit.core.manifests import to_json
from mmtkit.datasets import multi30k
from mmtkit.datasets.captions import COCO_FIELDS, NAME_FIELDS
from mmtkit.datasets.entities import Captions
from mmtkit.datasets.scenes import SPLITS

caption_options = option_group(
    click.option("--image-dir", metavar="DIR", help="The pictures; or else give --features."),
    features_option,
    out_option("PREFIX"),
    force_option,
    json_option,
)


@click.group(cls=Group)
def main() -> None:
    """Make corpora, and check them."""


@main.command()
@click.argument("dataset", type=click.Choice(["multi30k"]), expose_value=False)
@click.argument("out", metavar="DIR")
@click.option(
    "--corpus", "corpora", multiple=True, type=click.Choice(multi30k.CORPORA), help="Default: all."
)
@click.option(
    "--lang",
    "languages",
    multiple=True,
    type=click.Choice(multi30k.LANGUAGES),
    help="Default: all.",
)
@click.option("--url", default=multi30k.URL, help="A mirror of the data set's repository.")
@force_option
@json_option
def download(as_json: bool, **options: Any) -> None:
    """Download Multi30k's text and image lists. Run it again to resume.

    \b
    mmtkit datasets download multi30k data/multi30k
    """
    _list(datasets.download_multi30k(**options), as_json)
    click.echo(multi30k.PHOTOGRAPHS, err=True)


@main.command()
@click.option("--english", required=True, metavar="DIR", help="Flickr30k Entities' Sentences.")
@click.option("--japanese", required=True, metavar="DIR", help="Flickr30kEnt-JP's sentences.")
@click.option("--multi30k", required=True, metavar="DIR", help="As `datasets download` wrote it.")
@click.option(
    "--captions",
    type=click.Choice(get_args(Captions)),
    default="multi30k",
    show_default=True,
    help="Those to train on. Validation and test keep one for each image.",
)
@out_option("DIR")
@force_option
@json_option
def entities(as_json: bool, **options: Any) -> None:
    """Make English-Japanese corpora of Flickr30k Entities and Flickr30kEnt-JP.

    \b
    mmtkit datasets entities --english Sentences --japanese Sentences_jp_v2 \\
        --multi30k data/multi30k -o data/entities
    """
    _list(datasets.convert_entities(**options), as_json)


@main.command()
@click.argument("path", metavar="TSV")
@click.option(
    "--names", default="{name}", show_default=True, help=f"The pictures' names. {NAME_FIELDS}."
)
@click.option(
    "--lang", metavar="LANG", help="Of the captions. Default: en, and for VTLM's table en,de."
)
@caption_options
def conceptual(**options: Any) -> None:
    """Make a corpus of a table of captions and URLs, for the pictures that you could download.

    \b
    mmtkit datasets conceptual Train_GCC-training.tsv --image-dir cc --names '{row}' -o cc/train
    """
    _write_captions(datasets.read_conceptual, **options)


@main.command()
@click.argument("path", metavar="JSON")
@click.option(
    "--names", default="{name}", show_default=True, help=f"The pictures' names. {COCO_FIELDS}."
)
@click.option("--lang", metavar="LANG", default="en", show_default=True, help="Of the captions.")
@click.option("--skip-missing", is_flag=True, help="Drop the captions whose picture is not there.")
@caption_options
def coco(**options: Any) -> None:
    """Make a corpus of a COCO caption file.

    \b
    mmtkit datasets coco captions_train2017.json --image-dir train2017 -o coco/train
    """
    _write_captions(datasets.read_coco, **options)


def _write_captions(
    read: Any,
    path: str,
    image_dir: str | None,
    stores: Sequence[str],
    out: str,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    if bool(image_dir) == bool(stores):
        raise click.UsageError("Give either --image-dir or --features.")
    pictures = features.PictureFolder(image_dir) if image_dir else features.open_store(*stores)
    corpus = read(path, pictures, **options)
    made_by = {"converted": path, **options, "lang": ",".join(corpus.languages)}
    corpus.write(out, made_by=made_by, force=force)
    _list({out: Corpus.read(out, corpus.languages)}, as_json)


@main.command()
@click.argument("folder", metavar="DIR")
@count_option("--train", SPLITS["train"], "Scenes in the training set.")
@count_option("--val", SPLITS["val"], "Scenes in the validation set.")
@count_option("--test", SPLITS["test"], "Scenes in the test set.")
@seed_option
@json_option
def scenes(folder: str, seed: int, as_json: bool, **sizes: int) -> None:
    """Draw scenes of shapes, with Japanese captions that omit what the English ones state.

    \b
    mmtkit datasets scenes data --train 500
    """
    made = datasets.make_scenes(folder, {split: sizes[split] for split in SPLITS}, seed=seed)
    _list(made, as_json)


@main.command()
@click.argument("prefix")
@click.option(
    "--lang", "languages", multiple=True, metavar="LANG", help="Default: all that the prefix has."
)
@features_option
@image_dir_option
@click.option("--against", multiple=True, metavar="PREFIX", help="Another split, for overlap.")
@json_option
def check(stores: Sequence[str], image_dir: str | None, as_json: bool, **options: Any) -> None:
    """Describe a corpus, and say what looks wrong. Exits with 1 if training would refuse it.

    \b
    mmtkit datasets check data/train --features store --against data/test2016
    """
    found = datasets.check_corpus(features=features.open_optional(stores, image_dir), **options)
    click.echo(to_json(asdict(found)) if as_json else _describe(found))
    if found.faults:
        raise MmtkitError("\n".join(found.faults))


def _describe(found: datasets.Checkup) -> str:
    lines = [f"{found.rows:,} rows, of which {found.duplicate_rows:,} repeat an earlier one."]
    for name, figures in found.columns.items():
        parts = ["{lines:,} lines, {empty:,} empty, {repeated:,} repeated".format(**figures)]
        for unit in ("words", "characters") if name != IMAGES and figures["words"] else ():
            parts.append(
                "{min} to {max} {unit}, mean {mean:.1f}".format(unit=unit, **figures[unit])
            )
        lines.append(f"  {name}: {'; '.join(parts)}")
    if found.missing_images == 0:
        lines.append("Every image is there.")
    lines += [f"No overlap with {k}." for k, v in found.overlap.items() if not any(v.values())]
    return "\n".join(lines + found.warnings)


def _list(corpora: Mapping[str, Corpus], as_json: bool) -> None:
    facts = {c.name: {"rows": len(c), "languages": c.languages} for c in corpora.values()}
    lines = (f"{c.name}: {len(c):,} rows in {', '.join(c.languages)}" for c in corpora.values())
    click.echo(to_json(facts) if as_json else "\n".join(lines))
