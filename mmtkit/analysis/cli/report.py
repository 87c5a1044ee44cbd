"""`mmtkit analysis report`."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from mmtkit import analysis, features
from mmtkit.analysis.cli.images import load_model, loading_options
from mmtkit.analysis.cli.options import (
    make_scoring,
    metrics_option,
    scoring_options,
    system_options,
)
from mmtkit.analysis.cli.subwords import side_options, training_options
from mmtkit.analysis.reporting.report import MAX_EXAMPLES
from mmtkit.analysis.systems import Runs, named_paths, system_files
from mmtkit.core.commands import check_text_output, force_option
from mmtkit.core.errors import unknown_name
from mmtkit.core.lines import read_lines
from mmtkit.core.measurement import Measurement
from mmtkit.core.protocols import Inspection


@click.command()
@system_options
@metrics_option
@scoring_options
@click.option(
    "--scores",
    "score_specs",
    multiple=True,
    metavar="NAME=GLOB",
    help="A system's scores from a metric run elsewhere, one a line.",
)
@click.option("--src", default="", metavar="LANG", help="The source language, for its fonts.")
@click.option("--images", metavar="LIST", help="Each line's picture, one a line.")
@click.option("--image-dir", metavar="DIR", help="Where the pictures are, to show them.")
@click.option(
    "--model",
    "model_specs",
    multiple=True,
    metavar="NAME=GLOB",
    help="A system's model folders or logs: learning curves and, with --features, attention.",
)
@loading_options
@side_options("--{}", "The test sentences as segmentation {} splits them; a is the baseline's.")
@training_options
@click.option("--title", default="Translation report")
@click.option("--max-examples", type=click.IntRange(min=0), default=MAX_EXAMPLES, show_default=True)
@click.option("--export", metavar="DIR", help="Also write the tables and plots as files.")
@click.option("-o", "--output", required=True, metavar="FILE.html")
@force_option
def report(
    files: Sequence[str],
    specs: Sequence[str],
    metrics: Sequence[str],
    references: Sequence[str],
    source: str | None,
    score_specs: Sequence[str],
    images: str | None,
    image_dir: str | None,
    model_specs: Sequence[str],
    export: str | None,
    output: str,
    force: bool,
    **options: Any,
) -> None:
    """Write one HTML page: scores, learning curves, the subword study and an example browser.

    \b
    mmtkit analysis report --system text=text.out --system gated=gated.out \\
        --ref test.de --lang de --source test.en --images test.images --image-dir photos \\
        --model text=text-model --model gated=gated-model --features store -o report.html
    """

    def take(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names}

    testing, loading = take("test", "resamples", "seed"), take("store", "user_modules", "device")
    page, splits, training = (
        take("title", "src", "max_examples"),
        take(*"ab"),
        take("train_a", "train_b"),
    )
    scoring, systems = make_scoring(references, **options), system_files(files, specs)
    folders, score_files = _by_system(model_specs, systems), _by_system(score_specs, systems)
    if any(splits.values()) and not (all(splits.values()) and len(systems) > 1):
        raise click.UsageError("The subword study needs --a, --b and two systems.")
    if (image_dir and not images) or (loading["store"] and not (source and images)):
        raise click.UsageError("--image-dir needs --images; --features needs it and --source.")
    if score_files and len(score_files) != len(systems):
        raise click.UsageError("Give --scores for every system, or for none.")
    texts = [source, images, *references, *splits.values(), *chain(*score_files.values())]
    check_text_output(output, force, *texts, *training.values(), *chain(*systems.values()))

    runs = Runs.read(systems, *texts)
    lines = runs.lines
    measured = [Runs(score_files, lines).as_scores()] if score_files else []
    measured += [runs.measure(scoring, metric, references, source) for metric in metrics]
    comparisons = [analysis.compare(found, **testing) for found in measured]
    provenance = features.Store(loading["store"]).info.provenance if loading["store"] else None
    examples = analysis.Examples(
        lines[references[0]],
        {name: lines[paths[0]] for name, paths in systems.items()},
        {name: found[0].sentences for name, found in measured[0].items()},
        lines[source] if source else None,
        {side: lines[path] for side, path in splits.items() if path},
        _inspections(folders, lines[source], lines[images], loading)
        if provenance and source and images
        else {},
        features.Thumbnails(image_dir, lines[images], provenance, images)
        if image_dir and images
        else None,
    )
    result = analysis.Report(
        {comparison.metric: comparison for comparison in comparisons},
        tgt=scoring.lang,
        logs={
            name: [analysis.read_log(_log(path)) for path in paths]
            for name, paths in folders.items()
        },
        subwords=_subwords(examples, measured[0], list(training.values())) if splits["a"] else None,
        examples=[examples],
        **page,
    )
    if export:
        result.export(export, force=force)
    result.write(output, force=force)


def _by_system(specs: Sequence[str], systems: Mapping[str, Any]) -> dict[str, list[str]]:
    found = named_paths(specs)
    for name in found.keys() - systems.keys():
        raise unknown_name("system", name, systems)
    return {name: found[name] for name in systems if name in found}


def _log(path: str) -> Path:
    return Path(path, "log.jsonl") if Path(path).is_dir() else Path(path)


def _inspections(
    folders: Mapping[str, Sequence[str]], sources: list[str], images: list[str], loading: dict
) -> dict[str, list[Inspection]]:
    return {
        name: load_model(paths[0], **loading).inspect(sources, images)
        for name, paths in folders.items()
        if Path(paths[0]).is_dir()
    }


def _subwords(
    examples: analysis.Examples,
    measured: Mapping[str, Sequence[Measurement]],
    training: Sequence[str | None],
) -> Any:
    """The first system is a, and the second is b."""
    sides = zip(examples.segmentations.values(), measured.values(), training, strict=False)
    a, b = (
        analysis.Segmentation(lines, runs[0].sentences, read_lines(path) if path else None)
        for lines, runs, path in sides
    )
    return analysis.subword_study(a, b)
