"""`mmtkit models translate`, `score` and `caption`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast, get_args

import click

from mmtkit import features, models
from mmtkit.core import commands, write_lines
from mmtkit.core.commands import check_text_output, option_group, refuse_unused, shows_progress
from mmtkit.core.hardware import Precision
from mmtkit.core.manifests import to_json
from mmtkit.core.progress import track
from mmtkit.core.score_files import LOG_PROBABILITY, PERPLEXITY, write_scores
from mmtkit.models.choices import DEFAULT_BATCH_SIZE
from mmtkit.models.cli.inputs import Rows, checked_files
from mmtkit.models.cli.opening import LoadedTranslator, open_translator

model_options = option_group(
    commands.output_option,
    commands.images_option,
    commands.loading_options,
    commands.count_option("--batch-size", DEFAULT_BATCH_SIZE, "Lines at a time."),
    click.option(
        "--precision",
        type=click.Choice(get_args(Precision)),
        default="float32",
        show_default=True,
        help="Of the matrix products. auto is bfloat16 on a processor that has it.",
    ),
    commands.force_option,
)
inference_options = option_group(
    click.argument("folders", nargs=-1, required=True, metavar="MODEL..."),
    commands.input_option,
    commands.language_options,
    model_options,
    commands.translator_options,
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
@click.option(
    "--explain",
    is_flag=True,
    help="With --rerank: add the translation without the picture, and the words that the picture "
    "changed, with tabs between.",
)
def translate(
    folders: Sequence[str],
    source: str,
    text: str | None,
    image: Path | None,
    output: str,
    images: str | None,
    nbest: int | None,
    explain: bool,
    force: bool,
    **options: Any,
) -> None:
    """Translate each line. Several models translate as an ensemble.

    MODEL is a folder, or hf:NAME with --src and --tgt.

    \b
    mmtkit models translate model --text "A man at a bank." --image photo.jpg
    mmtkit models translate model -i test.en --images test.images --image-dir photos -o test.out
    mmtkit models translate hf:google-t5/t5-base --src en --tgt de --rerank siglip2 \\
        --text "A man at a bank." --image photo.jpg --explain
    """
    from mmtkit.models.data.images import needs_images
    from mmtkit.models.inference.remembering import remembering_sources

    typed = text is not None
    if (typed and (source != "-" or images)) or (image and not typed):
        raise click.UsageError("Give either --text with its --image, or -i with its --images.")
    if not options["rerank"]:
        refuse_unused("without --rerank", "explain")
    if explain:
        refuse_unused("with --explain, which shows the best translation", "nbest")
    check_text_output(
        output, force, source, images, image, options["lexicon"], *_model_files(*folders)
    )
    model = open_translator(*folders, has_images=bool(image or images), **options)
    if model.uses_images and typed and not image:
        raise needs_images()
    one = nullcontext(Rows(1, [(text or "", "", image)], model.uses_images))
    with (
        remembering_sources(model) as model,
        one if typed else checked_files(model, source, None, images) as rows,
    ):
        if explain:
            found = _explained(cast("models.Reranked", model), rows)
        else:
            found = _translated(model, rows, nbest, warn=typed)
        shown = track(found, "Translating", rows.total, show=shows_progress(output))
        write_lines(output, chain.from_iterable(shown))


def _translated(
    model: LoadedTranslator, rows: Rows, nbest: int | None, *, warn: bool
) -> Iterator[list[str]]:
    """The lines to write for each row."""
    from mmtkit.models.inference.translator import warn_of_cut_lines

    quick = not nbest and isinstance(model, models.Model)  # no score will be shown
    search = cast("models.Model", model).best if quick else partial(model.nbest, n=nbest or 1)
    found = (
        translations
        for sources, _, pictures in rows.blocks()
        for translations in search(sources, pictures, warn=warn)
    )
    cut_lines = []
    for line, translations in enumerate(found, 1):
        if not translations[0].complete:
            cut_lines.append(f"line {line}")
        yield [f"{line}\t{t.score:.4f}\t{t.text}" if nbest else t.text for t in translations]
    warn_of_cut_lines(cut_lines)


def _explained(model: "models.Reranked", rows: Rows) -> Iterator[list[str]]:
    for sources, _, pictures in rows.blocks():
        for found in model.explain(sources, pictures):
            changes = "; ".join(map(str, found.changes))
            yield [f"{found.text}\t{found.text_only}\t{changes}" if found.text else ""]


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
    refuse_unused("on translations that are given", "lexicon")
    check_text_output(output, force, source, targets, images, *_model_files(*folders))
    model = open_translator(*folders, has_images=bool(images), **options)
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
    models.keep_freed_memory()
    found = features.open_optional(options.pop("stores"), options.pop("image_dir"))
    model = models.load_captioner(folder, features=found, **options)
    one = nullcontext(Rows(1, [("", "", image)], has_images=True))
    with one if image else checked_files(model, None, None, images) as rows:
        blocks = (model.caption(pictures).values() for _, _, pictures in rows.blocks())
        lines = ("\t".join(filter(None, row)) for b in blocks for row in zip(*b, strict=True))
        write_lines(output, track(lines, "Captioning", rows.total, show=shows_progress(output)))


def _model_files(*folders: str) -> list[str]:
    from mmtkit.models.folder.manifest import MODEL_FILES

    return [str(Path(folder) / name) for folder in folders for name in MODEL_FILES]
