"""`mmtkit models`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from mmtkit import features, models
from mmtkit.core.commands import (
    Group,
    check_text_output,
    device_option,
    features_option,
    force_option,
    input_option,
    json_option,
    option_group,
    output_option,
    search_options,
    seed_option,
    shows_progress,
    user_module_option,
    workers_option,
)
from mmtkit.core.corpus import Corpus
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import to_json
from mmtkit.core.progress import track
from mmtkit.models.inference.generator import DEFAULT_BATCH_SIZE
from mmtkit.models.inference.streams import CheckedInput, checked_images, checked_input
from mmtkit.models.inference.translator import warn_of_cut_lines
from mmtkit.models.networks import ARCHITECTURES
from mmtkit.models.recipe import parse_assignment, preset_names
from mmtkit.models.saving import MODEL_FILES


@click.group(cls=Group)
def main() -> None:
    """Train models, translate, caption, and score pairs."""


@main.command()
@click.option("--train", "prefixes", multiple=True, required=True, metavar="PREFIX")
@click.option("--valid", required=True, metavar="PREFIX")
@click.option("--src", metavar="LANG", help="A captioner has none.")
@click.option(
    "--tgt",
    "targets",
    multiple=True,
    required=True,
    metavar="LANG",
    help="A joint captioner has two.",
)
@click.option("-o", "--output", "out", required=True, metavar="MODEL")
@click.option(
    "--arch",
    help=f"{', '.join(ARCHITECTURES)}, or your own package.module:Class. "
    "Default: transformer, or that of --init.",
)
@features_option
@click.option("--preset", help=f"{', '.join(preset_names())}.")
@click.option("--config", metavar="FILE", help="TOML settings that override the preset.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting.")
@click.option("--tokenized", is_flag=True, help="Words are split already, and outputs stay split.")
@click.option("--merges", type=int, help="BPE merges to learn; 0 keeps words whole.")
@click.option("--src-step", "src_steps", multiple=True, help="Replaces the source's pipeline.")
@click.option("--tgt-step", "tgt_steps", multiple=True, help="Replaces the target's pipeline.")
@click.option("--init", metavar="MODEL", help="Start from its weights, segmenters and vocabulary.")
@click.option(
    "--captions",
    "caption_prefixes",
    multiple=True,
    metavar="PREFIX",
    help="For imagination: images captioned in the source language, without translations.",
)
@user_module_option
@click.option("--max-steps", type=int)
@click.option("--max-minutes", type=float, help="Fit the schedule into this much training time.")
@click.option(
    "--resume", is_flag=True, help="Go on from the checkpoint, or start if there is none."
)
@seed_option
@device_option
@workers_option
@force_option
@json_option
def train(
    prefixes: Sequence[str],
    valid: str,
    src: str | None,
    targets: Sequence[str],
    caption_prefixes: Sequence[str],
    store: str | None,
    assignments: Sequence[str],
    merges: int | None,
    src_steps: Sequence[str],
    tgt_steps: Sequence[str],
    max_steps: int | None,
    max_minutes: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a translator or a captioner on raw text and, if it reads them, image features.

    \b
    mmtkit models train --train data/train --valid data/val --src en --tgt de \\
        --arch gated --features store -o model
    """
    flags = {
        "text.merges": merges,
        "training.max_steps": max_steps,
        "training.max_minutes": max_minutes,
    }
    settings = dict(map(parse_assignment, assignments))
    settings |= {key: value for key, value in flags.items() if value is not None}
    options |= {"settings": settings, "features": features.Store(store) if store else None}
    languages = [*filter(None, [src]), *targets]
    corpora = Corpus.read_all(prefixes, languages), Corpus.read(valid, languages)
    if src is None:
        if src_steps or caption_prefixes:
            raise click.UsageError("--src-step and --captions need --src.")
        if not (options["arch"] or options["init"]):
            raise click.UsageError("A translator needs --src; a captioner, --arch object-relation.")
        steps = dict.fromkeys(targets, tgt_steps or None)
        models.train_captioner(*corpora, languages=targets, steps=steps, **options)
    elif len(targets) > 1:
        raise click.UsageError("A translator has one --tgt.")
    else:
        options |= {"src_steps": src_steps or None, "tgt_steps": tgt_steps or None}
        captions = Corpus.read_all(caption_prefixes, [src]) if caption_prefixes else None
        models.train(*corpora, src=src, tgt=targets[0], captions=captions, **options)
    summary = models.read_summary(options["out"])
    click.echo(
        to_json(summary)
        if as_json
        else "Validation BLEU {valid_bleu:.2f} after {steps} steps in {train_seconds:.0f} s "
        "({target_tokens_per_second:,.0f} target tokens/s).".format(**summary)
    )


model_options = option_group(
    click.argument("folder", metavar="MODEL"),
    output_option,
    features_option,
    click.option(
        "--batch-size", type=click.IntRange(min=1), default=DEFAULT_BATCH_SIZE, show_default=True
    ),
    user_module_option,
    device_option,
    force_option,
)
inference_options = option_group(
    model_options,
    input_option,
    click.option("--images", metavar="LIST", help="Each line's picture, one a line."),
)


@main.command()
@inference_options
@search_options
@click.option(
    "--nbest",
    type=click.IntRange(min=1),
    help="Write this many for each line, as: line number, score and text, with tabs between.",
)
def translate(
    folder: str,
    source: str,
    output: str,
    images: str | None,
    store: str | None,
    nbest: int | None,
    force: bool,
    **options: Any,
) -> None:
    """Translate each line.

    \b
    mmtkit models translate model -i test.en --images test.images --features store -o test.out
    """
    check_text_output(output, force, source, images, *_model_files(folder))
    model = models.load(folder, features=features.Store(store) if store else None, **options)
    cut_lines = []

    def lines(checked: CheckedInput) -> Iterator[str]:
        found = (
            translations
            for sources, _, image_ids in checked.blocks()
            for translations in model.nbest(sources, image_ids, nbest or 1)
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


@main.command()
@inference_options
@click.option("--targets", required=True, metavar="FILE")
@json_option
def score(
    folder: str,
    source: str,
    targets: str,
    output: str,
    images: str | None,
    store: str | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Write the total log-probability of each target, given its source.

    \b
    mmtkit models score model -i test.en --targets test.de
    """
    check_text_output(output, force, source, targets, images, *_model_files(folder))
    model = models.load(folder, features=features.Store(store) if store else None, **options)
    with checked_input(model, source, targets=targets, images=images) as checked:
        scores = (scores for block in checked.blocks() for scores in model.log_probs(*block))
        shown = track(scores, "Scoring", checked.lines, show=shows_progress(output))
        totals = (float(scores.sum()) if len(scores) else None for scores in shown)
        if as_json:
            write_lines(output, to_json({"log_probs": list(totals)}).split("\n"))
        else:
            write_lines(output, ("" if total is None else f"{total:.6f}" for total in totals))


@main.command()
@model_options
@click.option("--images", required=True, metavar="LIST", help="The pictures, one a line.")
@search_options
def caption(
    folder: str, images: str, output: str, store: str | None, force: bool, **options: Any
) -> None:
    """Caption each picture. A joint captioner writes its two languages with a tab between.

    \b
    mmtkit models caption captioner --images test.images --features store
    """
    check_text_output(output, force, images, *_model_files(folder))
    model = models.load_captioner(
        folder, features=features.Store(store) if store else None, **options
    )
    with checked_images(model, images) as checked:
        found = (model.caption(image_ids).values() for _, _, image_ids in checked.blocks())
        lines = (
            "\t".join(filter(None, row)) for block in found for row in zip(*block, strict=True)
        )
        write_lines(output, track(lines, "Captioning", checked.lines, show=shows_progress(output)))


def _model_files(folder: str) -> list[str]:
    return [str(Path(folder) / name) for name in MODEL_FILES]
