"""`mmtkit models train` and `pretrain`."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from mmtkit import features, models
from mmtkit.core import Corpus, Score, commands
from mmtkit.core.commands import option_group
from mmtkit.core.manifests import to_json
from mmtkit.models import choices

corpus_options = option_group(
    click.option(
        "--train",
        "prefixes",
        multiple=True,
        required=True,
        metavar="PREFIX",
        help="The training corpus. Several count as one.",
    ),
    click.option(
        "--valid", required=True, metavar="PREFIX", help="The corpus that chooses the weights."
    ),
)
run_options = option_group(
    commands.out_option("MODEL"),
    click.option("--preset", metavar="NAME", help=f"{', '.join(choices.preset_names())}."),
    click.option("--config", metavar="FILE", help="TOML settings that override the preset."),
    click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting."),
    click.option(
        "--tokenized", is_flag=True, help="Words are split already, and outputs stay split."
    ),
    click.option("--merges", type=int, help="BPE merges to learn; 0 keeps words whole."),
    click.option(
        "--src-step",
        "src_steps",
        multiple=True,
        metavar="STEP",
        help="Replaces the source's pipeline.",
    ),
    click.option(
        "--tgt-step",
        "tgt_steps",
        multiple=True,
        metavar="STEP",
        help="Replaces the target's pipeline.",
    ),
    click.option(
        "--init", metavar="MODEL", help="Start from a saved model, or a pre-trained hf:NAME."
    ),
    click.option(
        "--adapt-min-count",
        type=click.IntRange(min=1),
        help="With --init: keep whole each word that the training data has so often.",
    ),
    click.option(
        "--max-steps", type=int, help="The length of the schedule. Default: the preset's."
    ),
    click.option("--max-minutes", type=float, help="Fit the schedule into so much training time."),
    click.option(
        "--resume", is_flag=True, help="Go on from the checkpoint, or start if there is none."
    ),
    commands.loading_options,
    click.option(
        "--extractor", metavar="NAME", help="For --image-dir. Default: the architecture's."
    ),
    commands.seed_option,
    commands.workers_option,
    commands.force_option,
    commands.json_option,
)

_SETTING_FLAGS = {
    "merges": "text.merges",
    "max_steps": "training.max_steps",
    "max_minutes": "training.max_minutes",
}


def _as_arguments(
    assignments: Sequence[str], stores: Sequence[str], image_dir: str | None, **options: Any
) -> dict[str, Any]:
    """`run_options` as the Python functions take them."""
    from mmtkit.models.kernels.allocator import keep_few_kernels
    from mmtkit.models.recipe import parse_assignment

    models.keep_freed_memory()
    keep_few_kernels()
    flags = {key: options.pop(flag) for flag, key in _SETTING_FLAGS.items()}
    settings = dict(map(parse_assignment, assignments))
    settings |= {key: value for key, value in flags.items() if value is not None}
    options["team"] = click.get_current_context().with_resource(models.torchrun_team())
    steps = {name: options[name] or None for name in ("src_steps", "tgt_steps")}
    found = features.open_optional(stores, image_dir)
    return options | steps | {"settings": settings, "features": found}


@click.command()
@corpus_options
@click.option("--src", metavar="LANG", help="A captioner has none.")
@click.option(
    "--tgt",
    "targets",
    multiple=True,
    required=True,
    metavar="LANG",
    help="A joint captioner has two.",
)
@click.option(
    "--arch",
    metavar="NAME",
    help=f"{', '.join(choices.ARCHITECTURE_NAMES)}, visual-adapters, or your own "
    "package.module:Class. Default: transformer, or that of --init.",
)
@click.option(
    "--tune",
    type=click.Choice(choices.TUNING_NAMES),
    help="With --init hf:NAME: what trains. Default: lora.",
)
@click.option(
    "--objective",
    type=click.Choice(choices.VISUAL_TASK_NAMES),
    help="For visual-adapters. Default: vgamt. With zerommt, --train needs no translations.",
)
@click.option(
    "--captions",
    "caption_prefixes",
    multiple=True,
    metavar="PREFIX",
    help="For imagination and vgamt: images captioned in the source language alone.",
)
@click.option(
    "--cross-attention",
    type=click.Choice(get_args(choices.CrossAttention)),
    help="After pre-training: start it at random (the default), or as a copy of self-attention.",
)
@click.option(
    "--valid-metric",
    metavar="NAME",
    help="Chooses the weights: one of `analysis score`, or package.module:Class. Default: bleu.",
)
@run_options
def train(
    prefixes: Sequence[str],
    valid: str,
    src: str | None,
    targets: Sequence[str],
    caption_prefixes: Sequence[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Train a translator or a captioner on raw text and, if it reads them, pictures.

    \b
    mmtkit models train --train data/train --valid data/val --src en --tgt de \\
        --arch gated --image-dir photos -o model
    """
    options = _as_arguments(**options)
    languages = [src, *targets] if src else list(targets)
    trained_on = languages[:1] if options["objective"] == "zerommt" else languages
    corpora = Corpus.read_all(prefixes, trained_on), Corpus.read(valid, languages)
    if src is None:
        given = [
            options.pop(name) for name in ("src_steps", "cross_attention", "tune", "objective")
        ]
        if any(given) or caption_prefixes:
            raise click.UsageError(
                "--src-step, --cross-attention, --tune, --objective and --captions need --src."
            )
        if not (options["arch"] or options["init"]):
            raise click.UsageError("A translator needs --src; a captioner, --arch object-relation.")
        steps = dict.fromkeys(targets, options.pop("tgt_steps"))
        models.train_captioner(*corpora, languages=targets, steps=steps, **options)
    elif len(targets) > 1:
        raise click.UsageError("A translator has one --tgt.")
    else:
        captions = Corpus.read_all(caption_prefixes, [src]) if caption_prefixes else None
        models.train(*corpora, src=src, tgt=targets[0], captions=captions, **options)
    if options["team"].rank:
        return
    summary = models.read_summary(options["out"])
    text = (
        "Validation BLEU {valid_bleu:.2f} after {steps} steps in {train_seconds:.0f} s "
        "({target_tokens_per_second:,.0f} target tokens/s)."
    )
    text = text.format(**summary)
    if (chosen := summary.get("valid_metric")) and chosen["name"] != "BLEU":
        text += f" The weights were chosen by {Score(**chosen)}."
    click.echo(to_json(summary) if as_json else text)


@click.command()
@click.option(
    "--objective",
    type=click.Choice(choices.OBJECTIVE_NAMES),
    required=True,
    help="vtlm also reads regions.",
)
@corpus_options
@click.option("--src", required=True, metavar="LANG", help="The first language.")
@click.option("--tgt", required=True, metavar="LANG", help="The second language.")
@run_options
def pretrain(prefixes: Sequence[str], valid: str, as_json: bool, **options: Any) -> None:
    """Pre-train an encoder to fill in masked tokens and regions, for `train --init`.

    \b
    mmtkit models pretrain --objective vtlm --train general/train --valid general/val \\
        --src en --tgt ja --features regions -o vtlm
    """
    languages = [options["src"], options["tgt"]]
    corpora = Corpus.read_all(prefixes, languages), Corpus.read(valid, languages)
    options = _as_arguments(**options)
    models.pretrain(*corpora, **options)
    if options["team"].rank:
        return
    summary = models.read_summary(options["out"])
    text = (
        "After {steps} steps in {train_seconds:.0f} s, masked perplexity is {valid_perplexity:.2f} "
        "(by frequency alone, {frequency_perplexity:.0f})."
    )
    if "valid_region_accuracy" in summary:
        text += " Region accuracy is {valid_region_accuracy:.1%} ({frequency_region_accuracy:.1%})."
    click.echo(to_json(summary) if as_json else text.format(**summary))
