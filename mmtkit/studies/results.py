"""A study's last step: significance tests, tables and the report, from the runs that ended."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from mmtkit import analysis, features
from mmtkit.analysis.significance import SystemResult
from mmtkit.core.corpus import IMAGES, corpus_files
from mmtkit.core.manifests import package_versions, write_json
from mmtkit.core.outputs import atomic_path
from mmtkit.models.training.log import LOG
from mmtkit.studies.evaluation import Evaluation, Run
from mmtkit.studies.runner import Step

PAGE, TABLE_TEXT, RESULTS = "report.html", "scores.txt", "results.json"
INSPECTED_SYSTEMS = 2  # attention takes far more room on the page than text


@dataclass(frozen=True)
class Panel:
    """Systems that are tested against the first of them: a column for each test set and metric."""

    evaluation: Evaluation
    systems: Mapping[str, Sequence[Run]]
    name: str = ""
    size: int | None = None  # where its systems stand on the curve over training sizes
    tabled: bool = True  # or else on that curve alone

    @property
    def steps(self) -> list[Step]:
        return [step for runs in self.systems.values() for run in runs for step in run.steps]


def add_report(panels: Sequence[Panel]) -> Step:
    """The example browser and the learning curves show the first panel."""
    evaluation = panels[0].evaluation
    config, study = evaluation.config, evaluation.study
    inputs: list[Step | Path] = [step for panel in panels for step in panel.steps]
    if config.image_dir:
        inputs.append(config.locate(config.image_dir))
        for test, prefix in evaluation.tests.items():
            inputs += corpus_files(prefix, [IMAGES])
            _thumbnails(evaluation, test, None)  # checks that the pictures are there
    shown = config.model_dump(include={"title", "note", "metrics", "resamples", "seeds"})
    layout = [[p.name, p.size, p.tabled, list(p.systems), list(p.evaluation.tests)] for p in panels]
    return study.add(
        "report", partial(_write, panels), inputs=inputs, settings=[layout, shown], tolerant=True
    )


def _write(panels: Sequence[Panel], folder: Path) -> None:
    evaluation = panels[0].evaluation
    config, status = evaluation.config, evaluation.study.status()
    steps = [step for panel in panels for step in panel.steps]
    done = {step for step in steps if status[step.name].state == "done"}
    failed = {name: found.error for name, found in status.items() if found.state == "failed"}

    planned, image_use = {}, {}
    comparisons: dict[str, analysis.Comparison] = {}
    curves: dict[str, dict[str, dict[int, SystemResult]]] = {}
    for panel in panels:
        for test in panel.evaluation.tests:
            for metric in config.metrics:
                measure = f"{test} {panel.evaluation.scoring.metric(metric, ()).name}"
                label, comparison = (
                    f"{panel.name} {measure}".strip(),
                    _compare(panel, test, metric, done),
                )
                if panel.tabled:
                    planned[label] = {name: len(runs) for name, runs in panel.systems.items()}
                    comparisons |= {label: comparison} if comparison else {}
                if comparison and panel.size is not None and metric == config.metrics[0]:
                    curve = curves.setdefault(f"{panel.evaluation.config.src} {measure}", {})
                    for system in comparison.systems:
                        curve.setdefault(system.name, {})[panel.size] = system
            for name, runs in panel.systems.items():
                probes = [run.image_use[test] for run in runs if run.image_use.get(test) in done]
                if probes and panel.tabled:
                    label = f"{panel.name} {name} on {test}".strip()
                    image_use[label] = list(map(evaluation.image_use, probes))
    logs = {
        name: [analysis.read_log(step.folder / LOG) for step in trained]
        for name, runs in panels[0].systems.items()
        if (trained := [run.model.step for run in runs if run.model.step in done])
    }
    examples = (_examples(panels[0], test, done) for test in evaluation.tests)
    report = analysis.Report(
        comparisons,
        title=config.title,
        note=config.note + f" Failed: {', '.join(failed)}." * bool(failed),
        src=config.src,
        tgt=config.tgt,
        planned=planned,
        size_curves=curves,
        image_use=image_use,
        logs=logs,
        examples=[found for found in examples if found.outputs],
    )
    report.write(folder / PAGE)
    report.export(folder)
    with atomic_path(folder / TABLE_TEXT) as temporary:
        names = [name for name in ("scores", "sizes", "image-use") if name in report.tables]
        temporary.write_text("".join(f"{report.tables[name]}\n\n" for name in names), "utf-8")
    results = {
        "comparisons": {label: comparison.to_dict() for label, comparison in comparisons.items()},
        "image_use": {label: list(map(asdict, runs)) for label, runs in image_use.items()},
        "failed": failed,
        "seeds": config.seeds,
        "versions": package_versions("torch", "sacrebleu", "scipy"),
    }
    write_json(folder / RESULTS, results)


def _compare(panel: Panel, test: str, metric: str, done: set[Step]) -> analysis.Comparison | None:
    """Without the baseline there is nothing to test against, and no other system stands in."""
    measured = {
        name: [panel.evaluation.measurement(step, metric) for step in steps]
        for name, runs in panel.systems.items()
        if (steps := [run.scores[test, metric] for run in runs if run.scores[test, metric] in done])
    }
    compare = partial(analysis.compare, resamples=panel.evaluation.config.resamples)
    if next(iter(panel.systems)) in measured:
        return compare(measured)
    alone = [compare({name: runs}) for name, runs in measured.items()]
    return replace(alone[0], systems=[found.systems[0] for found in alone]) if alone else None


def _examples(panel: Panel, test: str, done: set[Step]) -> analysis.Examples:
    evaluation = panel.evaluation
    config, corpus = evaluation.config, evaluation.corpus(test)
    metric, sources = config.metrics[0], corpus[config.src]
    first: dict[str, Run] = {}
    for name, runs in panel.systems.items():
        for run in runs:
            if run.scores[test, metric] in done:
                first.setdefault(name, run)
    seeing = [(name, run.model) for name, run in first.items() if run.model.store]
    seeing = seeing[:INSPECTED_SYSTEMS]
    return analysis.Examples(
        corpus[config.tgt],
        {
            n: evaluation.translations(run.translations[test], len(corpus))
            for n, run in first.items()
        },
        {
            n: evaluation.measurement(r.scores[test, metric], metric).sentences
            for n, r in first.items()
        },
        sources,
        inspections={name: model.load().inspect(sources, corpus[IMAGES]) for name, model in seeing},
        pictures=_thumbnails(evaluation, test, seeing[0][1].store if seeing else None),
        name=test,
    )


def _thumbnails(
    evaluation: Evaluation, test: str, store: Path | None
) -> features.Thumbnails | None:
    config, corpus = evaluation.config, evaluation.corpus(test)
    if not (config.image_dir and corpus.has_images):
        return None
    provenance = features.Store(store).info.provenance if store else None
    list_name = f"{corpus.name}.{IMAGES}"
    return features.Thumbnails(
        config.locate(config.image_dir), corpus[IMAGES], provenance, list_name
    )
