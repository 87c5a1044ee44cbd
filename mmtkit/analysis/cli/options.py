"""The flags that several analysis commands share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from mmtkit import tokenize
from mmtkit.analysis.comet import DEFAULT_MODEL
from mmtkit.analysis.meteor_jar import JAR_VARIABLE
from mmtkit.analysis.metrics import METRICS, Scoring, metric_name
from mmtkit.analysis.significance import DEFAULT_RESAMPLES, Test
from mmtkit.core.commands import (
    check_text_output,
    device_option,
    is_given,
    language_options,
    loading_options,
    option_group,
    refuse_unused,
    seed_option,
    translator_options,
)
from mmtkit.core.languages import base_language
from mmtkit.core.manifests import package_versions, to_json

if TYPE_CHECKING:
    from mmtkit.analysis.reporting.tables import Table
    from mmtkit.models.cli.opening import LoadedTranslator


def metrics_option(default: str, help: str = "May be repeated.") -> Any:
    return click.option(
        "--metric",
        "metrics",
        metavar=f"[{'|'.join(METRICS)}|MODULE:CLASS]",
        multiple=True,
        default=[default],
        callback=lambda _context, _parameter, names: list(dict.fromkeys(map(metric_name, names))),
        show_default=True,
        help=help,
    )


scoring_options = option_group(
    click.option("--ref", "references", multiple=True, metavar="FILE", help="One reference set."),
    click.option("--lang", metavar="LANG", help="The language of the translations."),
    click.option("--tokenized", is_flag=True, help="Split at spaces only."),
    click.option("--lowercase", is_flag=True, help="Ignore case."),
    click.option(
        "--protocol",
        type=click.Choice(["multi30k"]),
        help="Lower-case, normalise and tokenise raw text, as published scores do.",
    ),
    click.option("--source", metavar="FILE", help="The source sentences, which COMET reads."),
    click.option(
        "--comet-model",
        default=DEFAULT_MODEL,
        metavar="NAME_OR_PATH",
        show_default=True,
        help="On Hugging Face, or a checkpoint.",
    ),
    click.option(
        "--meteor-jar",
        metavar="FILE",
        help=f"Meteor 1.5's jar. Default: ${JAR_VARIABLE}, or that of the meteor extra.",
    ),
    device_option,
)
system_options = option_group(
    click.argument("files", nargs=-1, metavar="BASELINE SYSTEM..."),
    click.option(
        "--system",
        "specs",
        multiple=True,
        metavar="NAME=GLOB",
        help="A system with one or more runs. Plain files come first; the first is the baseline.",
    ),
    click.option(
        "--test",
        type=click.Choice(get_args(Test)),
        default="randomization",
        show_default=True,
        help="For systems of one run.",
    ),
    click.option(
        "--resamples",
        type=int,
        default=DEFAULT_RESAMPLES,
        show_default=True,
        help="For the tests and intervals.",
    ),
    seed_option,
)
model_options = option_group(language_options, loading_options, translator_options)
table_option = click.option(
    "--table", metavar="FILE", help="Also write the table, as .md, .tex or .csv."
)


TEXT_OPTIONS = ("tokenized", "lowercase", "protocol")
COMET_OPTIONS = ("source", "comet_model", "device")


def make_scoring(
    metrics: Sequence[str],
    references: Sequence[str],
    lang: str | None,
    protocol: str | None,
    also_used: Sequence[str] = (),
    **options: Any,
) -> Scoring:
    """From the values of `scoring_options`, all but `source`.

    `also_used` names those of COMET's options for which the command has another use.
    """
    if not references or not lang:
        raise click.UsageError("Scoring translations needs --ref FILE and --lang LANG.")
    if "meteor" not in metrics:
        refuse_unused("without --metric meteor", "meteor_jar")
    if any(name not in METRICS for name in metrics):  # the user's own may read the sources
        also_used = [*also_used, "source"]
    if "comet" not in metrics:
        refuse_unused("without --metric comet", *set(COMET_OPTIONS) - set(also_used))
    elif not is_given("source"):
        raise click.UsageError("COMET reads the source sentences too. Give them: --source FILE.")
    elif len(metrics) == 1:
        refuse_unused("on COMET, which reads text as it is", *TEXT_OPTIONS)
    if not protocol:
        return Scoring(lang, **options)
    steps = tokenize.multi30k_steps(base_language(lang))
    return Scoring(lang, protocol=(protocol, tokenize.Pipeline(steps)), **options)


def given_metric(metrics: Sequence[str]) -> str | None:
    """With files of scores, `--metric` says what they hold, and nothing is scored."""
    refuse_unused("on files of scores", "lang", "meteor_jar", *TEXT_OPTIONS, *COMET_OPTIONS)
    if len(metrics) > 1:
        raise click.UsageError("A file of scores holds one metric, so give one --metric.")
    if metrics[0] not in METRICS:
        raise click.UsageError("With files of scores, --metric takes only the names of ours.")
    return metrics[0] if is_given("metrics") else None


def check_test(systems: Mapping[str, Sequence[str]]) -> None:
    baseline, *others = systems.values()
    if len(baseline) > 1 or all(len(runs) > 1 for runs in others):
        refuse_unused("unless the baseline and another system have one run each", "test")


def check_table(path: str | None, force: bool, *inputs: str | None) -> None:
    from mmtkit.analysis.reporting.tables import table_format

    if path:
        table_format(path)
        check_text_output(path, force, *inputs)


def show(as_json: bool, figures: dict[str, Any], *parts: "str | Table") -> None:
    if as_json:
        click.echo(to_json(figures | {"versions": package_versions("sacrebleu", "scipy")}))
    else:
        click.echo("\n\n".join(map(str, parts)))


def side_options(name: str, help: str, *, required: bool = False) -> Any:
    """A flag for each of the two sides: `name` holds `{}` where `a` or `b` goes."""
    return option_group(
        *(
            click.option(
                name.format(side), metavar="FILE", required=required, help=help.format(side)
            )
            for side in "ab"
        )
    )


training_options = side_options("--train-{}", "The training text of {}, split in the same way.")


def load_model(name: str, **options: Any) -> "LoadedTranslator":
    from mmtkit.models.cli.opening import open_translator  # imports torch

    return open_translator(name, **options)
