"""`mmtkit models`."""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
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
    seed_option,
    shows_progress,
    user_module_option,
    workers_option,
)
from mmtkit.core.corpus import Corpus
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import to_json
from mmtkit.core.progress import track
from mmtkit.models.inference.streams import CheckedInput, checked_input
from mmtkit.models.inference.translator import DEFAULT_BATCH_SIZE, warn_of_cut_lines
from mmtkit.models.networks import ARCHITECTURES
from mmtkit.models.recipe import parse_assignment, preset_names
from mmtkit.models.saving import MODEL_FILES


@click.group(cls=Group)
def main() -> None:
    """Train translators, translate, and score pairs."""


@main.command()
@click.option("--train", "prefixes", multiple=True, required=True, metavar="PREFIX")
@click.option("--valid", required=True, metavar="PREFIX")
@click.option("--src", required=True, metavar="LANG")
@click.option("--tgt", required=True, metavar="LANG")
@click.option("-o", "--output", "out", required=True, metavar="MODEL")
@click.option(
    "--arch",
    default="transformer",
    show_default=True,
    help=f"{', '.join(ARCHITECTURES)}, or your own package.module:Class.",
)
@features_option
@click.option("--preset", help=f"{', '.join(preset_names())}.")
@click.option("--config", metavar="FILE", help="TOML settings that override the preset.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting.")
@click.option("--tokenized", is_flag=True, help="Words are split already, and outputs stay split.")
@click.option("--merges", type=int, help="BPE merges to learn; 0 keeps words whole.")
@click.option("--src-step", "src_steps", multiple=True, help="Replaces the source's pipeline.")
@click.option("--tgt-step", "tgt_steps", multiple=True, help="Replaces the target's pipeline.")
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
    """Train a translator on raw parallel text and, if it is multimodal, on image features.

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
    languages = [options["src"], options["tgt"]]
    models.train(
        reduce(operator.add, (Corpus.read(prefix, languages) for prefix in prefixes)),
        Corpus.read(valid, languages),
        features=features.Store(store) if store else None,
        settings=settings,
        src_steps=src_steps or None,
        tgt_steps=tgt_steps or None,
        **options,
    )
    summary = models.read_summary(options["out"])
    click.echo(
        to_json(summary)
        if as_json
        else "Validation BLEU {valid_bleu:.2f} after {steps} steps in {train_seconds:.0f} s "
        "({target_tokens_per_second:,.0f} target tokens/s).".format(**summary)
    )


inference_options = option_group(
    click.argument("folder", metavar="MODEL"),
    input_option,
    output_option,
    click.option("--images", metavar="LIST", help="Each line's picture, one a line."),
    features_option,
    click.option(
        "--batch-size",
        type=click.IntRange(min=1),
        default=DEFAULT_BATCH_SIZE,
        show_default=True,
    ),
    user_module_option,
    device_option,
    force_option,
)


@main.command()
@inference_options
@click.option("--beam", type=int, help="Default: the model's own, 5 unless trained with another.")
@click.option("--length-penalty", type=float, help="Scores are divided by length to this power.")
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
                cut_lines.append(line)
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


def _model_files(folder: str) -> list[str]:
    return [str(Path(folder) / name) for name in MODEL_FILES]
