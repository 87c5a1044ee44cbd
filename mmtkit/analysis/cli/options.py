"""The flags that several analysis commands share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from mmtkit import features
from mmtkit.analysis.comet import DEFAULT_MODEL
from mmtkit.analysis.metrics import METRICS, Scoring
from mmtkit.analysis.reporting.tables import Table, table_format
from mmtkit.analysis.significance import DEFAULT_RESAMPLES, Test
from mmtkit.core.commands import check_text_output, device_option, option_group, seed_option
from mmtkit.core.manifests import package_versions, to_json
from mmtkit.tokenize import Pipeline, multi30k_steps

if TYPE_CHECKING:
    from mmtkit.models import Model

METRIC = click.Choice(METRICS, case_sensitive=False)

metric_option = click.option(
    "--metric", type=METRIC, default="bleu", show_default=True, help="What to compare by."
)
metrics_option = click.option(
    "--metric",
    "metrics",
    type=METRIC,
    multiple=True,
    default=["bleu"],
    show_default=True,
    help="May be repeated.",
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
table_option = click.option(
    "--table", metavar="FILE", help="Also write the table, as .md, .tex or .csv."
)


def make_scoring(
    references: Sequence[str], lang: str | None, protocol: str | None, **options: Any
) -> Scoring:
    """From the values of `scoring_options`, all but `source`."""
    if not references or not lang:
        raise click.UsageError("Scoring translations needs --ref FILE and --lang LANG.")
    prescribed = (protocol, Pipeline(multi30k_steps(lang))) if protocol else None
    return Scoring(lang, protocol=prescribed, **options)


def check_table(path: str | None, force: bool, *inputs: str | None) -> None:
    if path:
        table_format(path)
        check_text_output(path, force, *inputs)


def show(as_json: bool, figures: dict[str, Any], *parts: str | Table) -> None:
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


def load_model(folder: str, stores: Sequence[str], **options: Any) -> "Model":
    from mmtkit import models  # imports torch

    return models.load(folder, features=features.open_optional(stores), **options)
