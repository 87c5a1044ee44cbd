"""A study's last step: significance tests, tables and the report, from the runs that ended."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmtkit import analysis, features, models
from mmtkit.analysis import SizeCurves, SubwordStudy, SystemResult, Table
from mmtkit.core import Provenance
from mmtkit.core.corpus import IMAGES
from mmtkit.core.manifests import package_versions, write_json
from mmtkit.core.outputs import write_bytes
from mmtkit.core.prefixes import corpus_files
from mmtkit.models import LOG
from mmtkit.studies.evaluation import Evaluation
from mmtkit.studies.file_names import PAGE, RESULTS, TABLE_TEXT
from mmtkit.studies.runner import stale_notice
from mmtkit.studies.runs import Run
from mmtkit.studies.steps import Status, Step

INSPECTED_SYSTEMS = 2  # attention takes far more room on the page than text

Done = Mapping[Step, Status]  # the steps that have a result, which may be stale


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


@dataclass(frozen=True)
class Findings:
    """What one kind of study adds to the report."""

    tables: Mapping[str, Table] = field(default_factory=dict)  # by heading
    results: Mapping[str, Any] = field(default_factory=dict)
    subwords: SubwordStudy | None = None


def is_stale(steps: Iterable[Step], done: Done) -> bool:
    return any(done[step].state == "stale" for step in steps if step in done)


def marked(name: str, *, stale: bool) -> str:
    """A name goes into every table, plot and file, so it is the name that carries the mark."""
    return f"{name} (stale)" if stale else name


def add_report(
    panels: Sequence[Panel],
    find: Callable[[Done], Findings] = lambda done: Findings(),
    needs: Sequence[Step] = (),
) -> None:
    """The example browser and the learning curves show the first panel.

    `find` gets the steps that are done, of the panels' and those that it `needs`.
    """
    evaluation = panels[0].evaluation
    config, study = evaluation.config, evaluation.study
    inputs: list[Step | Path] = [*needs, *(step for panel in panels for step in panel.steps)]
    if config.image_dir:
        inputs.append(config.locate(config.image_dir))
        for test, prefix in evaluation.tests.items():
            inputs += corpus_files(prefix, [IMAGES])
            _thumbnails(evaluation, test, None)  # checks that the pictures are there
    shown = config.model_dump(include={"title", "note", "metrics", "resamples", "seeds"})
    layout = [
        [p.name, p.size, p.tabled, list(p.systems), list(p.evaluation.config.tests)] for p in panels
    ]
    study.add(
        "report",
        partial(_write, panels, find),
        inputs=inputs,
        settings=[layout, shown],
        code=[analysis, features, models],
        tolerant=True,
        cheap=True,
    )


def _write(panels: Sequence[Panel], find: Callable[[Done], Findings], folder: Path) -> None:
    evaluation = panels[0].evaluation
    config, status = evaluation.config, evaluation.study.settled
    needs = evaluation.study["report"].needs
    done = {step: status[step.name] for step in needs if status[step.name].has_result}
    panels, findings, notice = _with_marks(panels, done), find(done), stale_notice(done.values())
    failed = {name: found.error for name, found in status.items() if found.state == "failed"}
    tabled = [panel for panel in panels if panel.tabled]
    columns = [column for panel in tabled for column in _columns(panel, None, done)]
    comparisons = {label: comparison for label, _, comparison in columns if comparison}
    planned = {label: runs for label, runs, _ in columns}
    curves = _size_curves(panels, done)
    image_use = {label: runs for panel in tabled for label, runs in _image_use(panel, done)}
    logs = {
        name: [analysis.read_log(step.folder / LOG) for step in trained]
        for name, runs in panels[0].systems.items()
        if (trained := [run.training for run in runs if run.training and run.training in done])
    }
    notes = [config.note, notice]
    if failed:
        notes.append(f"Failed: {', '.join(failed)}.")
    report = analysis.Report(
        comparisons,
        title=config.title,
        note=" ".join(filter(None, notes)),
        src=config.src,
        tgt=config.tgt,
        planned=planned,
        size_curves=curves,
        image_use=image_use,
        logs=logs,
        subwords=findings.subwords,
        sections=findings.tables,
    )
    report.export(folder)
    names = [name for name in ("scores", "sizes", "image-use") if name in report.tables]
    tables = [*(report.tables[name] for name in names), *findings.tables.values()]
    text = "".join(f"{part}\n\n" for part in [*tables, notice] if part)
    write_bytes(folder / TABLE_TEXT, text.encode())
    results = {
        "comparisons": {label: comparison.to_dict() for label, comparison in comparisons.items()},
        "image_use": {label: [run.summary() for run in runs] for label, runs in image_use.items()},
        **findings.results,
        "failed": failed,
        "changed_code": {s.name: done[s].changed_code for s in done if done[s].changed_code},
        "seeds": config.seeds,
        "versions": package_versions("torch", "sacrebleu", "scipy"),
    }
    write_json(folder / RESULTS, results)
    # The page comes last: a damaged picture must not cost the tables.
    examples = [_examples(panels[0], test, done) for test in evaluation.tests]
    replace(report, examples=[found for found in examples if found.outputs]).write(folder / PAGE)


def _with_marks(panels: Sequence[Panel], done: Done) -> list[Panel]:
    """A system has one row and one curve, so a stale run in any panel marks it in all."""
    stale = {
        name
        for panel in panels
        for name, runs in panel.systems.items()
        if any(is_stale(run.steps, done) for run in runs)
    }
    return [
        replace(panel, systems={marked(n, stale=n in stale): r for n, r in panel.systems.items()})
        for panel in panels
    ]


def _columns(
    panel: Panel, only_metric: str | None, done: Done
) -> Iterator[tuple[str, dict[str, int], analysis.Comparison | None]]:
    """Each test set and metric: its label, the runs that it should have, and what those gave."""
    for (test, metric), heading in panel.evaluation.columns.items():
        scored = {n: runs for n, runs in panel.systems.items() if (test, metric) in runs[0].scores}
        if scored and only_metric in (None, metric):
            planned = {name: len(runs) for name, runs in scored.items()}
            yield f"{panel.name} {heading}".strip(), planned, _compare(panel, test, metric, done)


def _size_curves(panels: Sequence[Panel], done: Done) -> SizeCurves:
    curves: dict[str, dict[str, dict[int, SystemResult]]] = {}
    for panel in panels:
        if panel.size is not None:
            for label, _, comparison in _columns(panel, panel.evaluation.config.metrics[0], done):
                for system in comparison.systems if comparison else ():
                    curves.setdefault(label, {}).setdefault(system.name, {})[panel.size] = system
    return curves


def _image_use(panel: Panel, done: Done) -> Iterator[tuple[str, list[analysis.ImageUse]]]:
    for test in panel.evaluation.tests:
        for name, runs in panel.systems.items():
            if steps := [run.image_use[test] for run in runs if run.image_use.get(test) in done]:
                gap = f" ({len(runs) - len(steps)} of {len(runs)} runs missing)"
                label = f"{panel.name} {name} on {test}".strip() + gap * (len(steps) < len(runs))
                yield label, list(map(panel.evaluation.image_use, steps))


def _compare(panel: Panel, test: str, metric: str, done: Done) -> analysis.Comparison | None:
    """Without the baseline there is nothing to test against, and no other system stands in."""
    measured = {
        name: [panel.evaluation.measurement(run.scores[test, metric], metric) for run in ended]
        for name, runs in panel.systems.items()
        if (ended := [run for run in runs if run.scores.get((test, metric)) in done])
    }
    compare = partial(analysis.compare, resamples=panel.evaluation.config.resamples)
    if next(iter(panel.systems)) in measured:
        return compare(measured)
    alone = [compare({name: runs}) for name, runs in measured.items()]
    return replace(alone[0], systems=[found.systems[0] for found in alone]) if alone else None


def _examples(panel: Panel, test: str, done: Done) -> analysis.Examples:
    evaluation = panel.evaluation
    config, corpus = evaluation.config, evaluation.corpus(test)
    metric, sources = config.metrics[0], corpus[config.src]
    first: dict[str, Run] = {}
    for name, runs in panel.systems.items():
        for run in runs:
            if run.scores.get((test, metric)) in done:
                first.setdefault(name, run)
    # Today's code may not load a stale model, and would not show what that model did.
    current = {n: run.translator for n, run in first.items() if not is_stale(run.steps, done)}
    seeing = [(n, t) for n, t in current.items() if t and t.shows_attention][:INSPECTED_SYSTEMS]
    loaded = {name: evaluation.with_images(t, test).load() for name, t in seeing}
    framed = {n: _thumbnails(evaluation, test, m.images.provenance) for n, m in loaded.items()}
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
        inspections={name: m.inspect(sources, corpus[IMAGES]) for name, m in loaded.items()},
        pictures=_thumbnails(evaluation, test, None),
        system_pictures={name: pictures for name, pictures in framed.items() if pictures},
        name=test,
        images=corpus[IMAGES] if corpus.has_images else None,
        image_use={
            name: evaluation.image_use(run.image_use[test])
            for name, run in first.items()
            if run.image_use.get(test) in done
        },
    )


def _thumbnails(
    evaluation: Evaluation, test: str, provenance: Provenance | None
) -> features.Thumbnails | None:
    config, corpus = evaluation.config, evaluation.corpus(test)
    if not (config.image_dir and corpus.has_images):
        return None
    list_name = f"{corpus.name}.{IMAGES}"
    return features.Thumbnails(
        config.locate(config.image_dir), corpus[IMAGES], provenance, list_name
    )
