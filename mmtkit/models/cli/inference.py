"""`mmtkit models translate`, `score` and `caption`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from mmtkit import features, models
from mmtkit.core import commands, write_lines
from mmtkit.core.commands import check_text_output, option_group, shows_progress
from mmtkit.core.manifests import to_json
from mmtkit.core.progress import track
from mmtkit.core.score_files import LOG_PROBABILITY, PERPLEXITY, write_scores
from mmtkit.models.cli.inputs import Rows, checked_files
from mmtkit.models.data.images import needs_images
from mmtkit.models.folder.manifest import MODEL_FILES
from mmtkit.models.inference.base import DEFAULT_BATCH_SIZE
from mmtkit.models.inference.translator import warn_of_cut_lines

model_options = option_group(
    commands.output_option,
    commands.images_option,
    commands.loading_options,
    commands.count_option("--batch-size", DEFAULT_BATCH_SIZE, "Lines at a time."),
    commands.force_option,
)
inference_options = option_group(
    click.argument("folders", nargs=-1, required=True, metavar="MODEL..."),
    commands.input_option,
    model_options,
)
image_option = click.option(
    "--image", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="One picture."
)


@click.command()
@inference_options
@click.option("--text", metavar="SENTENCE", help="Translate this, in place of the input.")
@image_option
@commands.search_options
@click.option(
    "--nbest",
    type=click.IntRange(min=1),
    help="Write this many for each line, as: line number, score and text, with tabs between.",
)
def translate(
    folders: Sequence[str],
    source: str,
    text: str | None,
    image: Path | None,
    output: str,
    images: str | None,
    nbest: int | None,
    force: bool,
    **options: Any,
) -> None:
    """Translate each line. Several models translate as an ensemble.

    \b
    mmtkit models translate model --text "A man at a bank." --image photo.jpg
    mmtkit models translate model -i test.en --images test.images --image-dir photos -o test.out
    """
    typed = text is not None
    if (typed and (source != "-" or images)) or (image and not typed):
        raise click.UsageError("Give either --text with its --image, or -i with its --images.")
    check_text_output(output, force, source, images, image, *_model_files(*folders))
    model, cut_lines = _load(folders, **options), []
    if model.uses_images and typed and not image:
        raise needs_images()

    def lines(rows: Rows) -> Iterator[str]:
        found = (
            translations
            for sources, _, pictures in rows.blocks()
            for translations in model.nbest(sources, pictures, nbest or 1, warn=typed)
        )
        shown = track(found, "Translating", rows.total, show=shows_progress(output))
        for line, translations in enumerate(shown, 1):
            if not translations[0].complete:
                cut_lines.append(f"line {line}")
            for translation, score, _ in translations:
                yield f"{line}\t{score:.4f}\t{translation}" if nbest else translation

    if text is not None:
        write_lines(output, lines(Rows(1, [(text, "", image)])))
    else:
        with checked_files(model, source, None, images) as rows:
            write_lines(output, lines(rows))
    warn_of_cut_lines(cut_lines)


@click.command()
@inference_options
@click.option("--targets", required=True, metavar="FILE", help="Each line's translation.")
@click.option("--perplexity", is_flag=True, help="Write each target's perplexity instead.")
@commands.json_option
def score(
    folders: Sequence[str],
    source: str,
    targets: str,
    output: str,
    images: str | None,
    perplexity: bool,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Write the total log-probability of each target, given its source.

    \b
    mmtkit models score model -i test.en --targets test.de
    """
    check_text_output(output, force, source, targets, images, *_model_files(*folders))
    model = _load(folders, **options)
    with checked_files(model, source, targets, images) as checked:
        scores = (scores for block in checked.blocks() for scores in model.log_probs(*block))
        shown = track(scores, "Scoring", checked.total, show=shows_progress(output))
        if perplexity:
            name, key = PERPLEXITY, "perplexities"
            rows = ((math.exp(-float(s.mean())) if len(s) else None, 0) for s in shown)
        else:
            name, key = LOG_PROBABILITY, "log_probs"
            rows = ((float(s.sum()) if len(s) else None, len(s)) for s in shown)
        if as_json:
            write_lines(output, to_json({key: [value for value, _ in rows]}).split("\n"))
        else:
            written = (("" if value is None else f"{value:.6f}", n or None) for value, n in rows)
            write_scores(output, written, name, "base:e|end-of-sentence:yes")


@click.command()
@click.argument("folder", metavar="MODEL")
@model_options
@image_option
@commands.search_options
def caption(
    folder: str, image: Path | None, images: str | None, output: str, force: bool, **options: Any
) -> None:
    """Caption each picture. A joint captioner writes its two languages with a tab between.

    \b
    mmtkit models caption captioner --images test.images --image-dir photos
    """
    if bool(image) == bool(images):
        raise click.UsageError("Give either --image FILE or --images LIST.")
    check_text_output(output, force, images, image, *_model_files(folder))
    found = features.open_optional(options.pop("stores"), options.pop("image_dir"))
    model = models.load_captioner(folder, features=found, **options)
    one = nullcontext(Rows(1, [("", "", image)]))
    with one if image else checked_files(model, None, None, images) as rows:
        blocks = (model.caption(pictures).values() for _, _, pictures in rows.blocks())
        lines = ("\t".join(filter(None, row)) for b in blocks for row in zip(*b, strict=True))
        write_lines(output, track(lines, "Captioning", rows.total, show=shows_progress(output)))


def _load(
    folders: Sequence[str], stores: Sequence[str], image_dir: str | None, **options: Any
) -> models.Model:
    found = features.open_optional(stores, image_dir)
    return models.ensemble([models.load(folder, features=found, **options) for folder in folders])


def _model_files(*folders: str) -> list[str]:
    return [str(Path(folder) / name) for folder in folders for name in MODEL_FILES]
