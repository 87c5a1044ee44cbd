"""`mmtkit analysis contrastive`."""

from dataclasses import asdict
from typing import Any, get_args

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import load_model, model_options, show
from mmtkit.analysis.contrastive import Better
from mmtkit.analysis.proportions import Interval
from mmtkit.core.commands import (
    SEARCH_OPTIONS,
    check_text_output,
    force_option,
    json_option,
    refuse_unused,
    search_options,
)
from mmtkit.core.errors import InputError
from mmtkit.core.lines import write_lines
from mmtkit.core.model_names import is_hub_name


@click.command()
@click.argument("name", metavar="[MODEL]", required=False)
@click.option("--data", metavar="DIR", help="A folder laid out as CoMMuTE's en-de.")
@model_options
@click.option("--translate", is_flag=True, help="Also judge what the model writes.")
@click.option("-o", "--output", metavar="FILE", help="With --translate: keep the translations.")
@search_options
@click.option("--shuffle", is_flag=True, help="Give each line a wrong picture, as a control.")
@click.option(
    "--scores-correct",
    metavar="FILE",
    help="Without MODEL: what `models score` wrote, or perplexities.",
)
@click.option("--scores-incorrect", metavar="FILE", help="Those of the other translations.")
@click.option(
    "--better",
    type=click.Choice(get_args(Better)),
    help="For other scores, which must be means per token: which ones are better.",
)
@force_option
@json_option
def contrastive(
    name: str | None,
    data: str | None,
    scores_correct: str | None,
    scores_incorrect: str | None,
    better: Better | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Count how often a model prefers the translation that fits the picture.

    \b
    mmtkit analysis contrastive model --data CoMMuTE/en-de --image-dir CoMMuTE/images
    mmtkit analysis contrastive hf:google-t5/t5-base --data CoMMuTE/en-de \\
        --image-dir CoMMuTE/images --rerank siglip2 --translate
    """
    if name and data and not (scores_correct or scores_incorrect):
        refuse_unused("with MODEL", "better")
        found = _of_model(name, data, **options)
    elif scores_correct and scores_incorrect and not name:
        refuse_unused("on files of scores", "data", *options)
        found = analysis.Contrast.read(scores_correct, scores_incorrect, better)
    else:
        raise click.UsageError("Give MODEL and --data, or --scores-correct and --scores-incorrect.")
    figures = {key: getattr(found, key) for key in ("accuracy", "interval", "ties", "n")}
    lines = [
        f"Accuracy {_percent(found.accuracy, found.interval)} on {found.n} lines. "
        f"Ties, which fail: {found.ties}."
    ]
    if translated := found.translated:
        figures["translated_accuracy"] = translated.accuracy
        figures["translated_interval"] = translated.interval
        figures["bleu"] = asdict(translated.bleu)
        lines.append(f"Translated accuracy {_percent(translated.accuracy, translated.interval)}.")
        lines.append(str(translated.bleu))
    show(as_json, figures, "\n".join(lines))


def _of_model(
    name: str,
    folder: str,
    translate: bool,
    output: str | None,
    shuffle: bool,
    force: bool,
    **options: Any,
) -> analysis.Contrast:
    if not translate:
        refuse_unused("without --translate", "output", *SEARCH_OPTIONS)
        if options["lexicon"]:
            click.echo("The lexicon has no part in ranking. --translate would use it.", err=True)
    if not (shuffle or options["sample"]):
        refuse_unused("without --shuffle or --sample", "seed")
    if output == "-":
        raise click.UsageError("The figures go to standard output. Name a file: -o FILE.")
    if is_hub_name(name):
        data = analysis.ContrastiveSet.read(folder, options["src"], options["tgt"])
        options["src"], options["tgt"] = options["src"] or data.src, options["tgt"] or data.tgt
    model = load_model(name, **options)
    if shuffle and not model.uses_images:
        raise InputError(f"--shuffle has no effect, since {name} reads no pictures here.")
    if output:
        files = analysis.ContrastiveSet.read(folder, model.src, model.tgt).files
        check_text_output(output, force, *files, options["lexicon"])
    found = analysis.contrastive_accuracy(
        model,
        folder,
        translate=translate,
        metric=model.bleu() if translate else None,
        shuffle_seed=options["seed"] if shuffle else None,
    )
    if output and found.translated:
        write_lines(output, found.translated.translations)
    return found


def _percent(share: float, interval: Interval) -> str:
    return f"{share:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
