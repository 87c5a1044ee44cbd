"""A study's last step: significance tests, tables and the report, from the runs that ended."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from mmtkit import analysis, features
from mmtkit.core.corpus import IMAGES, corpus_files
from mmtkit.core.manifests import package_versions, write_json
from mmtkit.core.outputs import atomic_path
from mmtkit.models.training.log import LOG
from mmtkit.studies.evaluation import Evaluation, Run
from mmtkit.studies.runner import Step

PAGE, TABLE_TEXT, RESULTS = "report.html", "scores.txt", "results.json"

Systems = Mapping[str, Sequence[Run]]  # the baseline first


def add_report(evaluation: Evaluation, systems: Systems, name: str = "report") -> Step:
    config, study = evaluation.config, evaluation.study
    inputs: list[Step | Path] = [s for runs in systems.values() for run in runs for s in run.steps]
    if config.image_dir:
        inputs.append(config.locate(config.image_dir))
        for test, prefix in evaluation.tests.items():
            if not study.maker_of(prefix):
                inputs += corpus_files(prefix, [IMAGES])
                _thumbnails(evaluation, test, None)  # checks that the pictures are there
    shown = config.model_dump(include={"title", "note", "metrics", "resamples", "seeds"})
    return study.add(
        name,
        partial(write_results, evaluation, systems),
        inputs=inputs,
        settings=[list(systems), list(config.tests), shown],
        tolerant=True,
    )


def write_results(evaluation: Evaluation, systems: Systems, folder: Path) -> None:
    config, status = evaluation.config, evaluation.study.status()
    done = {step for step in evaluation.study.steps.values() if status[step.name].state == "done"}
    every_step = [step for runs in systems.values() for run in runs for step in run.steps]
    failed = {s.name: status[s.name].error for s in every_step if status[s.name].state == "failed"}

    comparisons, image_use, logs = {}, {}, {}
    for test in config.tests:
        for metric in config.metrics:
            measured = {
                name: [evaluation.measurement(step, metric) for step in steps]
                for name, runs in systems.items()
                if (
                    steps := [
                        r.scores[test, metric] for r in runs if r.scores[test, metric] in done
                    ]
                )
            }
            if measured:
                comparison = _compare(measured, next(iter(systems)), config.resamples)
                comparisons[f"{test} {comparison.metric}"] = comparison
        for name, runs in systems.items():
            if steps := [run.image_use[test] for run in runs if run.image_use.get(test) in done]:
                image_use[f"{name} on {test}"] = list(map(evaluation.image_use, steps))
    for name, runs in systems.items():
        if steps := [run.model.step for run in runs if run.model.step in done]:
            logs[name] = [analysis.read_log(step.folder / LOG) for step in steps]

    examples = (_examples(evaluation, systems, test, done) for test in config.tests)
    report = analysis.Report(
        comparisons,
        title=config.title,
        note=config.note + f" Failed: {', '.join(failed)}." * bool(failed),
        src=config.src,
        tgt=config.tgt,
        planned_runs={name: len(runs) for name, runs in systems.items()},
        image_use=image_use,
        logs=logs,
        examples=[found for found in examples if found.outputs],
    )
    report.write(folder / PAGE)
    report.export(folder)
    with atomic_path(folder / TABLE_TEXT) as temporary:
        shown = [report.tables[name] for name in ("scores", "image-use") if name in report.tables]
        temporary.write_text("\n\n".join(map(str, shown)) + "\n", encoding="utf-8")
    results = {
        "comparisons": {label: comparison.to_dict() for label, comparison in comparisons.items()},
        "image_use": {label: list(map(asdict, runs)) for label, runs in image_use.items()},
        "failed": failed,
        "seeds": config.seeds,
        "versions": package_versions("torch", "sacrebleu", "scipy"),
    }
    write_json(folder / RESULTS, results)


def _compare(
    measured: Mapping[str, Sequence[analysis.Measurement]], baseline: str, resamples: int
) -> analysis.Comparison:
    """Without the baseline there is nothing to test against, and no other system stands in."""
    if baseline in measured:
        return analysis.compare(measured, resamples=resamples)
    alone = [analysis.compare({name: runs}, resamples=resamples) for name, runs in measured.items()]
    return replace(alone[0], systems=[comparison.systems[0] for comparison in alone])


def _examples(
    evaluation: Evaluation, systems: Systems, test: str, done: set[Step]
) -> analysis.Examples:
    config, corpus = evaluation.config, evaluation.corpus(test)
    metric, sources = config.metrics[0], corpus[config.src]
    first: dict[str, Run] = {}
    for name, runs in systems.items():
        for run in runs:
            if run.scores[test, metric] in done:
                first.setdefault(name, run)
    seeing = {name: run.model for name, run in first.items() if run.model.store}
    store = next((model.store for model in seeing.values()), None)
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
        inspections={
            n: model.load().inspect(sources, corpus[IMAGES]) for n, model in seeing.items()
        },
        pictures=_thumbnails(evaluation, test, store),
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
