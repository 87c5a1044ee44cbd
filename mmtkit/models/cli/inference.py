"""`mmtkit models translate`, `score` and `caption`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from mmtkit import features, models
from mmtkit.core.commands import (
    check_text_output,
    count_option,
    device_option,
    features_option,
    force_option,
    images_option,
    input_option,
    json_option,
    option_group,
    output_option,
    search_options,
    shows_progress,
    user_module_option,
)
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import to_json
from mmtkit.core.progress import track
from mmtkit.core.score_files import LOG_PROBABILITY, PERPLEXITY, write_scores
from mmtkit.models.inference.bound import DEFAULT_BATCH_SIZE
from mmtkit.models.inference.streams import CheckedInput, checked_images, checked_input
from mmtkit.models.inference.translator import warn_of_cut_lines
from mmtkit.models.manifest import MODEL_FILES

model_options = option_group(
    output_option,
    features_option,
    count_option("--batch-size", DEFAULT_BATCH_SIZE, "Lines at a time."),
    user_module_option,
    device_option,
    force_option,
)
inference_options = option_group(
    click.argument("folders", nargs=-1, required=True, metavar="MODEL..."),
    model_options,
    input_option,
    images_option,
)


@click.command()
@inference_options
@search_options
@click.option(
    "--nbest",
    type=click.IntRange(min=1),
    help="Write this many for each line, as: line number, score and text, with tabs between.",
)
def translate(
    folders: Sequence[str],
    source: str,
    output: str,
    images: str | None,
    stores: Sequence[str],
    nbest: int | None,
    force: bool,
    **options: Any,
) -> None:
    """Translate each line. Several models translate as an ensemble.

    \b
    mmtkit models translate model -i test.en --images test.images --features store -o test.out
    """
    check_text_output(output, force, source, images, *_model_files(*folders))
    model = _load(folders, stores, options)
    cut_lines = []

    def lines(checked: CheckedInput) -> Iterator[str]:
        found = (
            translations
            for sources, _, image_ids in checked.blocks()
            for translations in model.nbest(sources, image_ids, nbest or 1, warn=False)
        )
        shown = track(found, "Translating", checked.lines, show=shows_progress(output))
        for line, translations in enumerate(shown, 1):
            if not translations[0].complete:
                cut_lines.append(f"line {line}")
            for text, score, _ in translations:
                yield f"{line}\t{score:.4f}\t{text}" if nbest else text

    with checked_input(model, source, images=images) as checked:
        write_lines(output, lines(checked))
    warn_of_cut_lines(cut_lines)


@click.command()
@inference_options
@click.option("--targets", required=True, metavar="FILE", help="Each line's translation.")
@click.option("--perplexity", is_flag=True, help="Write each target's perplexity instead.")
@json_option
def score(
    folders: Sequence[str],
    source: str,
    targets: str,
    output: str,
    images: str | None,
    stores: Sequence[str],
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
    model = _load(folders, stores, options)
    with checked_input(model, source, targets=targets, images=images) as checked:
        scores = (scores for block in checked.blocks() for scores in model.log_probs(*block))
        shown = track(scores, "Scoring", checked.lines, show=shows_progress(output))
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
@click.option("--images", required=True, metavar="LIST", help="The pictures, one a line.")
@search_options
def caption(
    folder: str, images: str, output: str, stores: Sequence[str], force: bool, **options: Any
) -> None:
    """Caption each picture. A joint captioner writes its two languages with a tab between.

    \b
    mmtkit models caption captioner --images test.images --features store
    """
    check_text_output(output, force, images, *_model_files(folder))
    model = models.load_captioner(folder, features=features.open_optional(stores), **options)
    with checked_images(model, images) as checked:
        found = (model.caption(image_ids).values() for _, _, image_ids in checked.blocks())
        lines = (
            "\t".join(filter(None, row)) for block in found for row in zip(*block, strict=True)
        )
        write_lines(output, track(lines, "Captioning", checked.lines, show=shows_progress(output)))


def _load(folders: Sequence[str], stores: Sequence[str], options: dict[str, Any]) -> models.Model:
    store = features.open_optional(stores)
    return models.ensemble([models.load(folder, features=store, **options) for folder in folders])


def _model_files(*folders: str) -> list[str]:
    return [str(Path(folder) / name) for folder in folders for name in MODEL_FILES]
