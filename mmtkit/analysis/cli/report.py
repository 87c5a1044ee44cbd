"""`mmtkit analysis report`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from mmtkit import analysis, features
from mmtkit.analysis.cli.options import (
    check_test,
    load_model,
    make_scoring,
    metrics_option,
    scoring_options,
    side_options,
    system_options,
    training_options,
)
from mmtkit.analysis.incongruence import DEFAULT_SHUFFLES
from mmtkit.analysis.metrics import SCORE_NAMES
from mmtkit.analysis.reporting.report import MAX_EXAMPLES
from mmtkit.analysis.significance import Test
from mmtkit.analysis.systems import Runs, named_paths, system_files
from mmtkit.core.commands import (
    check_text_output,
    count_option,
    features_option,
    force_option,
    images_option,
    out_option,
    refuse_unused,
    user_module_option,
)
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import Provenance
from mmtkit.core.lines import read_lines
from mmtkit.core.model_names import is_hub_name, local_name
from mmtkit.core.outputs import write_bytes
from mmtkit.core.protocols import Inspection, Metric

if TYPE_CHECKING:
    from mmtkit.models import Model

logger = logging.getLogger(__name__)


@click.command()
@system_options
@metrics_option("bleu")
@scoring_options
@click.option(
    "--scores",
    "score_specs",
    multiple=True,
    metavar="NAME=GLOB",
    help="A system's scores from a metric run elsewhere, one a line.",
)
@click.option("--src", default="", metavar="LANG", help="The source language, for its fonts.")
@images_option
@click.option(
    "--image-dir", metavar="DIR", help="The pictures: to show, and for models without --features."
)
@click.option(
    "--model",
    "model_specs",
    multiple=True,
    metavar="NAME=GLOB",
    help="A system's model folders or logs: learning curves and, with images, how it uses them.",
)
@features_option
@count_option("--shuffles", DEFAULT_SHUFFLES, "Lists of wrong images; 0 skips that test.", least=0)
@user_module_option
@side_options("--{}", "The test sentences as segmentation {} splits them; a is the baseline's.")
@training_options
@click.option("--title", default="Translation report", help="Heads the page.")
@count_option("--max-examples", MAX_EXAMPLES, "Sentences in the browser.", least=0)
@click.option("--export", metavar="DIR", help="Also write the tables and plots as files.")
@out_option("FILE.html")
@force_option
def report(
    files: Sequence[str],
    specs: Sequence[str],
    test: Test,
    resamples: int,
    seed: int,
    metrics: Sequence[str],
    references: Sequence[str],
    source: str | None,
    score_specs: Sequence[str],
    src: str,
    images: str | None,
    image_dir: str | None,
    model_specs: Sequence[str],
    stores: Sequence[str],
    shuffles: int,
    user_modules: Sequence[str],
    a: str | None,
    b: str | None,
    train_a: str | None,
    train_b: str | None,
    title: str,
    max_examples: int,
    export: str | None,
    out: str,
    force: bool,
    **options: Any,
) -> None:
    """Write one HTML page: scores, learning curves, the subword study and an example browser.

    \b
    mmtkit analysis report --system text=text.out --system gated=gated.out \\
        --ref test.de --lang de --source test.en --images test.images --image-dir photos \\
        --model text=text-model --model gated=gated-model --features store -o report.html
    """
    model_specs = tuple(map(_with_local_folder, model_specs))
    if any(is_hub_name(spec.split("=", 1)[-1]) for spec in model_specs):
        raise click.UsageError(
            "--model adds learning curves and attention, and an hf: model has neither. "
            "Leave it out: its translations alone put it in the report."
        )
    inspects = bool(stores or (image_dir and model_specs and source))
    also_used = ["source", "device"] if inspects else ["source"]
    scoring = make_scoring(metrics, references, also_used=also_used, **options)
    systems = system_files(files, specs)
    check_test(systems)
    if not (a or b):
        refuse_unused("without --a and --b", "train_a", "train_b")
    if not inspects:
        refuse_unused("without --features or --image-dir", "user_modules")
    if not (inspects and model_specs):
        refuse_unused("without --model, --source and the images", "shuffles")
    if not (stores or image_dir):
        refuse_unused("without --image-dir or --features", "images")
    if not (model_specs or image_dir):
        refuse_unused("without --model or --image-dir", "stores")
    folders, score_files = _by_system(model_specs, systems), _by_system(score_specs, systems)
    if (a or b) and not (a and b and len(systems) > 1):
        raise click.UsageError("The subword study needs --a, --b and two systems.")
    if (image_dir and not images) or (stores and not (source and images)):
        raise click.UsageError("--image-dir needs --images; --features needs it and --source.")
    if score_files and len(score_files) != len(systems):
        raise click.UsageError("Give --scores for every system, or for none.")
    if out == "-":
        raise click.UsageError("The report is a file. Name it: -o report.html.")
    others = [images, a, b, *chain(*score_files.values())]
    inputs = [source, *references, *others, train_a, train_b, *chain(*systems.values())]
    check_text_output(out, force, *inputs)

    runs = Runs.read(systems, references, source, others)
    lines = runs.others
    measured = [runs.given_scores(score_files)] if score_files else []
    measured += [runs.measure(scoring, metric) for metric in metrics]
    comparisons = [analysis.compare(m, test=test, resamples=resamples, seed=seed) for m in measured]
    labels = [comparison.metric for comparison in comparisons]
    if score_files and labels[0] in SCORE_NAMES.values():
        labels[0] = f"Mean sentence {labels[0]}"  # which is not the corpus score of that name
    scores = {name: found[0].sentences for name, found in measured[0].items()}

    probes, pictures, study = _Probes(), None, None
    if stores:
        features.open_store(*stores)  # a wrong one is named, also where no model reads it
    if inspects and runs.sources and images:
        for name, model in _open_models(folders, stores, image_dir, user_modules, scoring.device):
            probes.inspect(name, model, runs.sources, lines[images])
            if model.uses_images and shuffles:
                texts = {model.src: runs.sources, model.tgt: runs.references[0]}
                corpus = Corpus.from_columns(texts, lines[images])
                probes.test(name, model, corpus, scoring.metric("bleu"), shuffles, seed)
    system_pictures = {}
    if image_dir and images:
        thumbnails = partial(features.Thumbnails, image_dir, lines[images], list_name=images)
        pictures = thumbnails()
        system_pictures = {name: thumbnails(found) for name, found in probes.provenances.items()}
    if a and b:
        first, second, *_ = scores.values()
        study = analysis.subword_study(
            analysis.Segmentation(lines[a], first, read_lines(train_a) if train_a else None),
            analysis.Segmentation(lines[b], second, read_lines(train_b) if train_b else None),
        )
    examples = analysis.Examples(
        references=runs.references[0],
        outputs={name: runs.outputs[paths[0]] for name, paths in systems.items()},
        scores=scores,
        sources=runs.sources,
        segmentations={"a": lines[a], "b": lines[b]} if a and b else {},
        inspections=probes.inspections,
        pictures=pictures,
        system_pictures=system_pictures,
        more_references=runs.references[1:],
        images=lines[images] if images else None,
        image_use={name: found[0] for name, found in probes.image_use.items()},
    )
    result = analysis.Report(
        dict(zip(labels, comparisons, strict=True)),
        title=title,
        src=src,
        tgt=scoring.lang,
        image_use=probes.image_use,
        logs={name: list(map(_read_log, paths)) for name, paths in folders.items()},
        subwords=study,
        examples=[examples],
        max_examples=max_examples,
    )
    page = result.html()  # first, so that a damaged picture leaves no file in a rerun's way
    if export:
        result.export(export, force=force)
    write_bytes(out, page.encode())


@dataclass
class _Probes:
    """How the systems' models use the pictures. All but `image_use` are of the first run."""

    inspections: dict[str, list[Inspection]] = field(default_factory=dict)
    provenances: dict[str, Provenance] = field(default_factory=dict)
    image_use: dict[str, list[analysis.ImageUse]] = field(default_factory=dict)

    def inspect(
        self, name: str, model: "Model", sources: Sequence[str], images: Sequence[str]
    ) -> None:
        if name not in self.inspections:
            self.inspections[name] = model.inspect(sources, images)
            if model.images:
                self.provenances[name] = model.images.provenance

    def test(
        self, name: str, model: "Model", corpus: Corpus, metric: Metric, shuffles: int, seed: int
    ) -> None:
        try:
            use = analysis.image_use(model, corpus, metric=metric, shuffles=shuffles, seed=seed)
        except InputError as error:  # such as one picture in all: the rest still holds
            logger.warning(f"The report has no image-use test for {name}. {error}")
        else:
            self.image_use.setdefault(name, []).append(use)


def _open_models(
    folders: Mapping[str, Sequence[str]],
    stores: Sequence[str],
    image_dir: str | None,
    user_modules: Sequence[str],
    device: str,
) -> Iterator[tuple[str, "Model"]]:
    """Each run's model, with its system's name. It reads the pictures only if given no store."""
    loading = {"stores": stores, "image_dir": None if stores else image_dir}
    for name, paths in folders.items():
        for folder in filter(lambda path: Path(path).is_dir(), paths):
            try:
                model = load_model(folder, user_modules=user_modules, device=device, **loading)
            except InputError as error:
                if stores:
                    raise
                # The pictures may be there only to be shown.
                logger.warning(f"The report shows no attention or image use for {name}. {error}")
                break
            yield name, cast("Model", model)  # as a saved model always is


def _with_local_folder(spec: str) -> str:
    """`NAME=hf:...` may be one of our own models."""
    name, equals, model = spec.partition("=")
    return name + equals + local_name(model)


def _by_system(specs: Sequence[str], systems: Mapping[str, Any]) -> dict[str, list[str]]:
    found = named_paths(specs)
    if strays := found.keys() - systems.keys():
        raise unknown_name("system", min(strays), systems)
    return {name: found[name] for name in systems if name in found}


def _read_log(path: str) -> list[dict[str, Any]]:
    return analysis.read_log(Path(path, "log.jsonl") if Path(path).is_dir() else path)
