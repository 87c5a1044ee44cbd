"""`mmtkit study` and `mmtkit demo`."""

import shlex
import tempfile
from pathlib import Path
from typing import Any

import click

from mmtkit import models, studies
from mmtkit.core.commands import (
    Group,
    device_option,
    json_option,
    only_errors_from,
    option_group,
    out_option,
    seed_option,
)
from mmtkit.core.errors import MmtkitError
from mmtkit.core.manifests import read_json, to_json
from mmtkit.studies.file_names import BEST, PAGE, RESULTS, TABLE_TEXT

DEMO_EXAMPLES = 3

study_options = option_group(
    click.option("--config", required=True, metavar="FILE", help="The experiment, in TOML."),
    out_option("DIR"),
    click.option(
        "--list", "listing", is_flag=True, help="Print each step, its state, and the reason."
    ),
    click.option("--only", metavar="STEP", help="Run this one step."),
    click.option(
        "--rerun-stale", is_flag=True, help="Also run the steps whose code has since changed."
    ),
    device_option,
    json_option,
)


@click.group(cls=Group)
def main() -> None:
    """Run a whole experiment from one file. Run it again to resume, or after a change."""


@main.command()
@study_options
def grid(config: str, out: str, device: str, **options: Any) -> None:
    """Train systems over several seeds, test them against a baseline, and write the table.

    \b
    mmtkit study grid --config grid.toml -o runs
    """
    _carry_out(studies.Grid.read(config).plan(out, device), **options)


@main.command()
@study_options
def search(config: str, out: str, device: str, **options: Any) -> None:
    """Try settings on the validation set, and write the best of them as a config.

    \b
    mmtkit study search --config search.toml -o trials
    """
    _carry_out(studies.Search.read(config).plan(out, device), **options)


@main.command()
@study_options
def augmentation(config: str, out: str, device: str, **options: Any) -> None:
    """Nakamura & Yoshinaga's study: train generators, make synthetic pairs, and test each kind.

    \b
    mmtkit study augmentation --config examples/augmentation-small.toml -o runs
    """
    _carry_out(studies.Augmentation.read(config).plan(out, device), **options)


@main.command()
@study_options
def pretraining(config: str, out: str, device: str, **options: Any) -> None:
    """Hirasawa & Komachi's study of pre-training: NMT and MMT from scratch, TLM and VTLM.

    \b
    mmtkit study pretraining --config examples/pretraining-small.toml -o runs
    """
    _carry_out(studies.Pretraining.read(config).plan(out, device), **options)


@main.command()
@study_options
def subwords(config: str, out: str, device: str, **options: Any) -> None:
    """Hirasawa & Komachi's study of segmentation: general, in-domain and adapted subwords.

    \b
    mmtkit study subwords --config examples/subwords-small.toml -o runs
    """
    _carry_out(studies.Subwords.read(config).plan(out, device), **options)


def _carry_out(
    study: "studies.Study", listing: bool, only: str | None, rerun_stale: bool, as_json: bool
) -> None:
    if listing and only:
        raise click.UsageError("Choose one of --list and --only.")
    models.keep_freed_memory()
    if listing:
        statuses = study.status(rerun_stale=rerun_stale)
    else:
        statuses = study.run(only, rerun_stale=rerun_stale)
    steps = [
        {
            "name": name,
            "state": status.state,
            "waits_for": status.waits_for,
            "changed_code": status.changed_code,
            "error": status.error,
        }
        for name, status in statuses.items()
    ]
    report = study["report"].folder
    reported = not listing and "report" in statuses and statuses["report"].has_result
    if as_json:
        click.echo(to_json((read_json(report / RESULTS) if reported else {}) | {"steps": steps}))
    elif listing:
        for name, status in statuses.items():
            click.echo(
                f"{name}\t{status.state}\t{' '.join(status.waits_for or status.changed_code)}"
            )
    elif reported:
        click.echo((report / TABLE_TEXT).read_text("utf-8"), nl=False)
        if (report / BEST).exists():
            click.echo(f"The best settings are in {report / BEST}.")
        else:
            click.echo(f"The report is {report / PAGE}, with its tables and plots beside it.")
    failures = [f"{name} failed: {s.error}" for name, s in statuses.items() if s.state == "failed"]
    if failures and not listing:
        raise MmtkitError("\n".join(failures))


@click.command()
@click.option("-o", "--output", metavar="DIR", help="Default: a new temporary folder.")
@seed_option
@json_option
def demo(output: str | None, seed: int, as_json: bool) -> None:
    """Run the whole pipeline on generated scenes, with no download.

    \b
    mmtkit demo -o demo
    """
    from mmtkit.studies.demo import run_demo  # it imports torch, which --help can do without

    models.keep_freed_memory()
    folder = Path(output or tempfile.mkdtemp(prefix="mmtkit-demo-"))
    with only_errors_from("mmtkit.models"):
        test, outcomes = run_demo(folder, seed)
    page = folder / "report" / PAGE
    if as_json:
        systems = {
            name: {
                "bleu": found.bleu.score,
                "signature": found.bleu.signature,
                "exact": found.exact,
            }
            for name, found in outcomes.items()
        }
        click.echo(
            to_json({"data": "generated", "seed": seed, "systems": systems, "report": str(page)})
        )
        return
    click.echo(
        "\nThe data is generated: scenes of shapes, whose Japanese captions leave number and\n"
        "colour unsaid. These scores show that the pipeline works, and nothing about real text.\n"
    )
    for row in range(DEMO_EXAMPLES):
        click.echo(f"  {'source':<11} {test['ja'][row]}\n  {'reference':<11} {test['en'][row]}")
        for name, outcome in outcomes.items():
            click.echo(f"  {name:<11} {outcome.translations[row]}")
        click.echo()
    click.echo(f"On {len(test)} unseen scenes:")
    for name, found in outcomes.items():
        click.echo(f"  {name:<11} BLEU {found.bleu.score:5.1f}   exactly right {found.exact:6.1%}")
    click.echo(f"\nOpen the report in a browser: {page}")
    trained = [folder / "train" / name / str(seed) for name in outcomes]
    pictures = ["--examples", folder / "data" / "test", "--image-dir", folder / "data" / "images"]
    serve = shlex.join(map(str, ["mmtkit", "serve", *trained, *pictures]))
    click.echo(f"To try both models there yourself, with the serve extra:\n  {serve}")
