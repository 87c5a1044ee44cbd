"""`mmtkit datasets`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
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
    refuse_unused,
    seed_option,
)
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import MmtkitError
from mmtkit.core.manifests import to_json
from mmtkit.core.outputs import check_output
from mmtkit.core.prefixes import languages_of, taken_paths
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
languages_option = click.option(
    "--lang", "languages", multiple=True, metavar="LANG", help="Default: all that the prefix has."
)


@click.group(cls=Group)
def main() -> None:
    """Make corpora, divide them, and check them."""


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
    _write({out: corpus}, made_by, force, as_json)


@main.command()
@click.argument("path", metavar="FILE")
@click.option(
    "--columns",
    required=True,
    metavar="NAME,...",
    help="What each column holds: a language, image, a box's x, y, width, height (or x2, y2), "
    "or - to pass it over. NAME=TITLE takes a column by its title or number.",
)
@click.option("--separator", metavar="CHAR", help="Default: tab, comma, semicolon or |, as found.")
@click.option(
    "--header/--no-header",
    default=None,
    help="Whether the first row holds titles. Default: as found.",
)
@click.option(
    "--quotes/--no-quotes",
    default=None,
    help="Whether double quotes enclose cells, as in CSV, or are text. Default: as found.",
)
@click.option("--skip-damaged", is_flag=True, help="Drop rows that have wrong cells or no box.")
@out_option("PREFIX")
@force_option
@json_option
def table(path: str, out: str, force: bool, as_json: bool, **options: Any) -> None:
    """Make a corpus of a TSV, CSV, JSON lines or Parquet file.

    \b
    mmtkit datasets table hindi-visual-genome-train.txt \\
        --columns image,x,y,width,height,en,hi -o data/train
    mmtkit datasets table pairs.parquet --columns en=source,de=target,image=file -o data/train
    """
    corpus = datasets.read_table(path, **options)
    _write({out: corpus}, {"converted": path, **options}, force, as_json)


def _parse_size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise click.BadParameter("give lines, such as 1000, or a share, such as 0.1.") from None


@main.command()
@click.argument("prefix")
@click.option("--val", callback=_parse_size, metavar="SIZE", help="Lines, or a share below 1.")
@click.option("--test", callback=_parse_size, metavar="SIZE", help="Lines, or a share below 1.")
@languages_option
@seed_option
@out_option("DIR")
@force_option
@json_option
def split(
    prefix: str, languages: Sequence[str], out: str, force: bool, as_json: bool, **options: Any
) -> None:
    """Divide a corpus at random into train, val and test. A picture's lines stay together.

    \b
    mmtkit datasets split data/all --val 1000 --test 0.1 -o data
    """
    parts = datasets.split_corpus(_read(prefix, languages), **options)
    corpora = {str(Path(out, name)): part for name, part in parts.items()}
    _write(corpora, {"split": prefix, **options}, force, as_json)


@main.command()
@click.argument("prefix")
@click.option("--lines", metavar="FILE", help="Keep these lines: their numbers from 1, one a line.")
@click.option("--images", metavar="LIST", help="Keep the lines of these pictures.")
@click.option("--image-dir", metavar="DIR", help="Keep the lines whose picture is in this folder.")
@click.option(
    "--features", "stores", multiple=True, metavar="STORE", help="Or whose image is in this store."
)
@click.option("--first", type=click.IntRange(min=1), metavar="N", help="Then keep the first N.")
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Or keep N at random.")
@languages_option
@seed_option
@out_option("PREFIX")
@force_option
@json_option
def select(
    prefix: str,
    languages: Sequence[str],
    image_dir: str | None,
    stores: Sequence[str],
    out: str,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Keep some lines of a corpus, in their order: by list, by the pictures at hand, or by count.

    \b
    mmtkit datasets select data/train --image-dir photos --sample 5000 -o small/train
    """
    if options["sample"] is None:
        refuse_unused("without --sample", "seed")
    known = features.open_optional(stores, image_dir)
    corpus = datasets.select_rows(_read(prefix, languages), features=known, **options)
    for path in taken_paths(out, corpus.languages):
        check_output(path, force=True, inputs=filter(None, [options["lines"], options["images"]]))
    made_by = {"selected": prefix, "image_dir": image_dir, "features": stores, **options}
    _write({out: corpus}, made_by, force, as_json)


def _read(prefix: str, languages: Sequence[str]) -> Corpus:
    return Corpus.read(prefix, languages or languages_of(prefix))


def _write(
    corpora: Mapping[str, Corpus], made_by: Mapping[str, Any], force: bool, as_json: bool
) -> None:
    """Write each corpus to its prefix, once it is clear that all of them may be written."""
    for prefix, corpus in corpora.items():
        corpus.check_output(prefix, force=force)
    for prefix, corpus in corpora.items():
        corpus.write(prefix, made_by=made_by, force=force)
    _list({prefix: Corpus.read(prefix, c.languages) for prefix, c in corpora.items()}, as_json)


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
@languages_option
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
