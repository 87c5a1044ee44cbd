"""`mmtkit augment`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click

from mmtkit import augment, features
from mmtkit.core.commands import (
    TRANSLATOR_OPTIONS,
    Group,
    data_option,
    force_option,
    loading_options,
    option_group,
    out_option,
    refuse_unused,
    search_options,
    seed_option,
    shard_option,
    translator_options,
)
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.model_names import is_hub_name, local_name
from mmtkit.core.protocols import Captioner
from mmtkit.core.team import torchrun_place

logger = logging.getLogger(__name__)


def _parse_ratio(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    real, colon, synthetic = text.partition(":")
    try:
        return float(real) / float(synthetic if colon else 1)
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter("write it as 0.5, or as 1:2.") from None


direction_options = option_group(
    click.option(
        "--src", required=True, metavar="LANG", help="The language that the new model will read."
    ),
    click.option("--tgt", required=True, metavar="LANG", help="The language that it will write."),
    out_option("PREFIX"),
    force_option,
)
strategy_options = option_group(
    data_option,
    direction_options,
    click.option("--tag", metavar="TOKEN", help="Start each source with this, such as '<bt>'."),
    shard_option,
)
generating_options = option_group(strategy_options, loading_options, search_options)


def translator_option(direction: str = "From the target language to the source.") -> Any:
    help = f"{direction} A folder, or hf:NAME."
    return option_group(
        click.option("--translator", required=True, metavar="MODEL", help=help), translator_options
    )


def captioner_option(side: str, *, required: bool = True) -> Any:
    return click.option(
        f"--{side}-captioner",
        required=required,
        metavar="MODEL",
        help="A captioner of that language.",
    )


@dataclass
class _Job:
    """What every strategy's command is given. The options that are left are for its models."""

    data: str
    direction: dict[str, Any]
    out: str
    writing: dict[str, Any]
    loading: dict[str, Any]

    @classmethod
    def of(cls, data: str, src: str, tgt: str, out: str, **options: Any) -> "_Job":
        writing = {name: options.pop(name) for name in ("tag", "shard", "force")}
        if torchrun_place()[1] > 1:
            from mmtkit import models  # imports torch

            writing["team"] = click.get_current_context().with_resource(models.torchrun_team())
        return cls(data, {"src": src, "tgt": tgt}, out, writing, options)

    def translator(self, name: str, *, forward: bool = False) -> Any:
        src, tgt = self.direction.values()
        languages = (src, tgt) if forward else (tgt, src)
        return _open_translator(name, *languages, **self.loading)

    def captioner(self, folder: str) -> Captioner:
        from mmtkit import models  # imports torch

        if is_hub_name(folder := local_name(folder)):
            raise InputError(
                f"{folder} cannot be a captioner. Train one: "
                "mmtkit models train --arch object-relation."
            )
        models.keep_freed_memory()
        options = {k: v for k, v in self.loading.items() if k not in TRANSLATOR_OPTIONS}
        stores, image_dir = options.pop("stores"), options.pop("image_dir")
        if stores and self.loading.get("rerank"):  # the pictures are for the matcher
            image_dir = None
        found = features.open_optional(stores, image_dir)
        return models.load_captioner(folder, features=found, **options)

    def run(self, strategy: augment.Strategy, *languages: str) -> None:
        made = strategy(Corpus.read(self.data, languages), self.out, **self.writing)
        logger.info("%s has %s pairs.", self.out, f"{len(made):,}")


def _open_translator(name: str, src: str, tgt: str, **options: Any) -> Any:
    """A saved model has its own languages, which the strategy or the filter checks."""
    from mmtkit.models.cli.opening import open_translator  # imports torch

    if is_hub_name(name):
        options |= {"src": src, "tgt": tgt}
    return open_translator(name, **options)


def _open_scorer(name: str, src: str, tgt: str, **options: Any) -> Any:
    """An hf: model that knows only the other direction, as T5 may, scores in that one."""
    try:
        return _open_translator(name, src, tgt, **options)
    except InputError:
        if is_hub_name(name):
            with suppress(InputError):
                return _open_translator(name, tgt, src, **options)
        raise


@click.group(cls=Group)
def main() -> None:
    """Make synthetic training pairs. Run a command again to resume it."""


@main.command("back-translate")
@translator_option()
@generating_options
def back_translate(translator: str, **options: Any) -> None:
    """Translate target-language text into the source language.

    \b
    mmtkit augment back-translate --data spare --src de --tgt en --translator en-de -o synthetic
    """
    job = _Job.of(**options)
    job.run(augment.BackTranslation(job.translator(translator), **job.direction), options["tgt"])


@main.command("multimodal-back-translate")
@translator_option()
@generating_options
def multimodal_back_translate(translator: str, **options: Any) -> None:
    """Translate target-language captions into the source language, with their images.

    \b
    mmtkit augment multimodal-back-translate --data spare --src de --tgt en \\
        --translator en-de --features store -o synthetic
    """
    job = _Job.of(**options)
    strategy = augment.MultimodalBackTranslation(job.translator(translator), **job.direction)
    job.run(strategy, options["tgt"])


@main.command("forward-translate")
@translator_option("From the source to the target.")
@generating_options
def forward_translate(translator: str, **options: Any) -> None:
    """Translate source-language captions, to make a corpus for pre-training.

    \b
    mmtkit augment forward-translate --data captions --src en --tgt ja --translator en-ja -o general
    """
    job = _Job.of(**options)
    model = job.translator(translator, forward=True)
    job.run(augment.ForwardTranslation(model, **job.direction), options["src"])


@main.command("caption-back-translate")
@captioner_option("tgt")
@translator_option()
@generating_options
def caption_back_translate(tgt_captioner: str, translator: str, **options: Any) -> None:
    """Caption images in the target language, and back-translate the captions.

    \b
    mmtkit augment caption-back-translate --data spare --src de --tgt en \\
        --tgt-captioner captioner-en --translator en-de --features store -o synthetic
    """
    job = _Job.of(**options)
    models = job.captioner(tgt_captioner), job.translator(translator)
    job.run(augment.CaptionBackTranslation(*models, **job.direction))


@main.command("dual-caption")
@captioner_option("src")
@captioner_option("tgt")
@generating_options
def dual_caption(src_captioner: str, tgt_captioner: str, **options: Any) -> None:
    """Caption images in each language, independently.

    \b
    mmtkit augment dual-caption --data spare --src de --tgt en \\
        --src-captioner captioner-de --tgt-captioner captioner-en --features store -o synthetic
    """
    job = _Job.of(**options)
    captioners = job.captioner(src_captioner), job.captioner(tgt_captioner)
    job.run(augment.DualCaptioning(*captioners, **job.direction))


@main.command("joint-caption")
@captioner_option("src", required=False)
@captioner_option("tgt", required=False)
@generating_options
def joint_caption(src_captioner: str | None, tgt_captioner: str | None, **options: Any) -> None:
    """Caption images with one model that writes both languages. Name it with either flag.

    \b
    mmtkit augment joint-caption --data spare --src de --tgt en \\
        --tgt-captioner captioner-en-de --features store -o synthetic
    """
    folders = set(filter(None, [src_captioner, tgt_captioner]))
    if len(folders) != 1:
        raise click.UsageError("Name one captioner of both languages: --tgt-captioner MODEL.")
    job = _Job.of(**options)
    job.run(augment.JointCaptioning(job.captioner(folders.pop()), **job.direction))


@main.command("pair-captions")
@strategy_options
@click.option("--pairs-per-image", type=int, default=1, show_default=True, help="The most to take.")
# Unused, so that one command line serves all strategies.
@click.option("--features", multiple=True, hidden=True, expose_value=False)
@click.option("--image-dir", hidden=True, expose_value=False)
@seed_option
def pair_captions(pairs_per_image: int, seed: int, **options: Any) -> None:
    """Pair captions of one image that were written independently: the control.

    \b
    mmtkit augment pair-captions --data captions/train --src de --tgt en -o paired
    """
    job = _Job.of(**options)
    strategy = augment.PairCaptions(pairs_per_image=pairs_per_image, seed=seed, **job.direction)
    job.run(strategy, *job.direction.values())


@main.command("filter")
@data_option
@direction_options
@click.option("--max-length-ratio", type=float, help="Of the longer side's bytes to the shorter's.")
@click.option("--scorer", metavar="MODEL", help="A translator, in either direction.")
@click.option("--min-score", type=float, help="The least mean log-probability for a token.")
@click.option("--keep-best", type=float, metavar="SHARE", help="Keep this share, by score.")
@click.option("--matcher", metavar="NAME", help="Says how well a pair fits its picture: siglip2.")
@click.option("--min-fit", type=float, help="The least fit of each side; 0 is that of any picture.")
@click.option("--keep-fittest", type=float, metavar="SHARE", help="Keep this share, by fit.")
@loading_options
@translator_options
def filter_pairs(
    data: str,
    src: str,
    tgt: str,
    out: str,
    force: bool,
    scorer: str | None,
    matcher: str | None,
    **options: Any,
) -> None:
    """Drop pairs with an empty side, a lopsided length, a low score or a poor fit to the picture.

    \b
    mmtkit augment filter --data synthetic --src de --tgt en --max-length-ratio 2 -o kept
    mmtkit augment filter --data synthetic --src de --tgt en \\
        --matcher siglip2 --image-dir photos --min-fit 5 -o kept
    """
    tests = {name: options.pop(name) for name in ("max_length_ratio", "min_score", "keep_best")}
    if (scorer is None) != (tests["min_score"] is None and tests["keep_best"] is None):
        raise click.UsageError("--scorer goes with --min-score or --keep-best, and they with it.")
    fit_tests = {name: options.pop(name) for name in ("min_fit", "keep_fittest")}
    if not matcher:
        refuse_unused("without --matcher", *fit_tests)
    elif not options["image_dir"] or set(fit_tests.values()) == {None}:
        raise click.UsageError("--matcher needs --image-dir, and --min-fit or --keep-fittest.")
    if not scorer:
        refuse_unused("without --scorer", *TRANSLATOR_OPTIONS)
    refuse_unused("on translations that are given", "lexicon")
    corpus = Corpus.read(data, [src, tgt])
    corpus.check_output(out, force=force)
    made_by = {"filtered": data, **tests}
    if matcher:
        made_by |= {"matcher": matcher, **fit_tests}
        tests |= fit_tests
        tests["matcher"] = features.make_matcher(matcher, options["device"])
        tests["pictures"] = features.PictureFolder(options["image_dir"])
        if options["stores"] and not options["rerank"]:  # the scorer reads those
            options["image_dir"] = None
    model = _open_scorer(scorer, src, tgt, **options) if scorer else None
    kept = augment.filter_pairs(corpus, src=src, tgt=tgt, scorer=model, **tests)
    made_by["scorer"] = model and model.describe()
    kept.write(out, made_by=made_by, force=force)


@main.command()
@click.option(
    "--real", multiple=True, required=True, metavar="PREFIX", help="Several count as one."
)
@click.option(
    "--synthetic", multiple=True, required=True, metavar="PREFIX", help="Several count as one."
)
@direction_options
@click.option("--ratio", required=True, callback=_parse_ratio, help="Real to synthetic: 2, or 2:1.")
@click.option(
    "--subsample", is_flag=True, help="Drop surplus synthetic pairs; repeat no real ones."
)
@seed_option
def mix(
    real: Sequence[str],
    synthetic: Sequence[str],
    src: str,
    tgt: str,
    out: str,
    force: bool,
    **options: Any,
) -> None:
    """Join real and synthetic pairs at a ratio, repeating the side that falls short.

    \b
    mmtkit augment mix --real train --synthetic synthetic --src de --tgt en --ratio 2:1 -o mixed
    """
    corpora = Corpus.read_all(real, [src, tgt]), Corpus.read_all(synthetic, [src, tgt])
    made_by = {"real": real, "synthetic": synthetic, **options}
    augment.mix(*corpora, **options).write(out, made_by=made_by, force=force)
