"""The table of each kind of finding."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mmtkit.analysis.incongruence import ImageUse
from mmtkit.analysis.reporting.tables import Number, Table
from mmtkit.analysis.significance import SIGNIFICANCE_LEVEL, Comparison, SystemResult
from mmtkit.analysis.subwords import SubwordStudy
from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.errors import InputError

MISSING = "missing"

Planned = Mapping[str, Mapping[str, int]]
SizeCurves = Mapping[str, Mapping[str, Mapping[int, SystemResult]]]  # by label, system and size


def decimals(comparison: Comparison) -> int:
    """Scores out of 100 get two, and scores out of 1 get four."""
    return _decimals(comparison.metric, [system.score for system in comparison.systems])


def _decimals(metric: str, scores: Iterable[float]) -> int:
    small = all(abs(score) < 2 for score in scores)
    return 4 if small and metric not in ("BLEU", "chrF2", "TER") else 2


def number(value: float | None, form: str) -> Number:
    return Number("" if value is None else format(value, form))


def _score(value: float) -> Number:
    """One score of an unknown metric, which may be out of 1."""
    return number(value, ".4f" if 0 < abs(value) < 2 else ".2f")


def comparison_table(comparison: Comparison) -> Table:
    """Every figure of one comparison, each in a cell of its own."""
    check_type("comparison", comparison, Comparison, "what compare gives")
    form = f".{decimals(comparison)}f"
    columns: dict[str, list[str]] = {}
    for system in comparison.systems:
        tested = system.p_value is not None
        cells = {
            "System": system.name,
            "Runs": number(len(system.runs) if system.spread is not None else None, "d"),
            comparison.metric: number(system.score, form),
            "SD": number(system.spread, form),
            "95% from": number(system.interval[0], form),
            "to": number(system.interval[1], form),
            "Δ": number(system.delta if tested else None, f"+{form}"),
            "p": number(system.p_value, ".2g" if (system.p_value or 0) < 0.001 else ".3f"),
        }
        for name, cell in cells.items():
            columns.setdefault(name, []).append(cell)
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = list(zip(*columns.values(), strict=True))
    note = f"{comparison.metric} ({comparison.signature}) on {comparison.sentences:,} sentences."
    notes = [note, *directions([comparison]), *_tests([comparison])]
    return Table(list(columns), rows, " ".join(notes))


def check_comparisons(comparisons: Mapping[str, Comparison]) -> None:
    check_type("comparisons", comparisons, Mapping, "a dictionary of comparisons by label")
    for label, comparison in comparisons.items():
        check_type(f"comparisons[{label!r}]", comparison, Comparison, "what compare gives")


def summary_table(comparisons: Mapping[str, Comparison], planned: Planned | None = None) -> Table:
    """A row for each system, and a column for each labelled comparison: the table for a paper.

    `planned` gives each label's systems and how many runs each should have, so that gaps show.
    """
    check_comparisons(comparisons)
    found = {label: {s.name: s for s in c.systems} for label, c in comparisons.items()}
    planned = planned or {label: dict.fromkeys(systems, 0) for label, systems in found.items()}

    def cell(label: str, name: str) -> str:
        if name not in planned[label]:
            return Number("")
        if name not in found.get(label, {}):
            return MISSING
        return _summary_cell(found[label][name], decimals(comparisons[label]), planned[label][name])

    names = dict.fromkeys(name for systems in planned.values() for name in systems)
    rows = [[name, *(cell(label, name) for label in planned)] for name in names]
    notes = []
    if any(system.spread is not None for systems in found.values() for system in systems.values()):
        notes.append("Mean ± standard deviation over runs.")
    if tests := _tests(list(comparisons.values())):
        notes += [f"† differs from the first row at p < {SIGNIFICANCE_LEVEL}.", *tests]
    notes += directions(list(comparisons.values()))
    notes += dict.fromkeys(f"{c.metric}: {c.signature}." for c in comparisons.values())
    return Table(["System", *planned], rows, " ".join(notes))


def _summary_cell(system: SystemResult, places: int, planned_runs: int) -> str:
    text = f"{system.score:.{places}f}"
    if system.spread is not None:
        text += f" ± {system.spread:.{places}f}"
    gap = f" ({planned_runs - len(system.runs)} of {planned_runs} runs {MISSING})"
    return Number(text + "†" * system.significant + gap * (len(system.runs) < planned_runs))


def directions(comparisons: Sequence[Comparison]) -> list[str]:
    falling = dict.fromkeys(c.metric for c in comparisons if not c.higher_is_better)
    return [f"Lower {metric} is better." for metric in falling]


def _tests(comparisons: Sequence[Comparison]) -> list[str]:
    tests = dict.fromkeys(s.test for c in comparisons for s in c.systems if s.test)
    corrected = any(len(comparison.systems) > 2 for comparison in comparisons)
    return [f"Test: {', '.join(tests)}{', Holm-corrected' * corrected}."] if tests else []


def size_table(curves: SizeCurves) -> Table:
    """The points of each system that was trained at more than one size."""
    rows = [
        [label, name, number(size, "d"), _score(result.score)]
        for label, systems in curves.items()
        for name, points in systems.items()
        for size, result in sorted(points.items())
        if len(points) > 1
    ]
    return Table(["Measure", "System", "Training size", "Score"], rows)


def image_use_table(results: Mapping[str, Sequence[ImageUse]]) -> Table:
    """A row for each label, from one run or several. Each way of scoring has its own columns."""
    kinds = {_scoring(run): run for runs in results.values() for run in runs}
    rows = []
    for name, runs in results.items():
        if len(set(map(_scoring, runs))) != 1:
            raise InputError(f"The runs of {name} have no mean, unless all are scored alike.")
        gates = [run.mean_gate for run in runs if run.mean_gate is not None]
        means = np.mean(
            [[r.right_images.score, r.wrong_images.score, r.awareness] for r in runs], 0
        )
        row = [name]
        for kind, sample in kinds.items():
            figures = means if kind == _scoring(runs[0]) else [None] * 3
            form = f".{_decimals(sample.right_images.name, [sample.right_images.score])}f"
            row += map(number, figures, [form, form, ".3f"])
        row.append(number(max(run.p_value for run in runs), ".2g"))
        row.append(number(float(np.mean(gates)) if gates else None, "#.3g"))
        rows.append(row)
    header, notes = ["System"], []
    for run in kinds.values():
        header += [f"{run.right_images.name}, right image", "wrong image", "Awareness"]
        notes.append(
            f"{run.right_images.name}: {run.right_images.signature}. Awareness is a sentence's "
            f"{run.measure} with its own image, less that with {_wrong_ones(run)}."
        )
        if not run.right_images.higher_is_better:
            notes.append(f"Lower {run.right_images.name} is better.")
    notes.append("p is from a one-sided Wilcoxon test.")
    if any(len(runs) > 1 for runs in results.values()):
        notes.append("Means over runs, and the largest p.")
    return Table([*header, "p", "Mean gate"], rows, " ".join(notes))


def _wrong_ones(run: ImageUse) -> str:
    return f"{run.shuffles} wrong ones, on average" if run.shuffles > 1 else "a wrong one"


def _scoring(run: ImageUse) -> tuple[str, str, str]:
    return run.right_images.name, run.right_images.signature, run.measure


def sentence_use_table(result: ImageUse) -> Table:
    """A row for each sentence, first those that gain most from their own picture."""
    check_type("result", result, ImageUse, "what image_use gives")
    rows = [
        [
            *(number(s.line, "d"), s.source, s.reference, s.image, s.translation),
            *(s.wrong_image, s.wrong_translation, number(s.change, "+.3f")),
        ]
        for s in sorted(result.sentences, key=lambda s: -s.change)
    ]
    header = ["Line", "Source", "Reference", "Image", "Translation"]
    header += ["Wrong image", "With the wrong image", "Change"]
    note = (
        f"Change is what the sentence's {result.measure} gains with its own image, "
        f"over that with {_wrong_ones(result)}."
    )
    return Table(header, rows, note)


def segmentation_table(study: SubwordStudy) -> Table:
    rows = [
        [name, number(figures.pieces_per_word, ".3f"), number(figures.unknown_rate, ".2%")]
        for name, figures in zip("ab", study.figures, strict=True)
    ]
    note = (
        f"{len(study.distances):,} sentences, mean edit distance {study.mean_distance:.2f}. "
        f"Distance against a's score less b's: Pearson {study.pearson}; Spearman {study.spearman}."
    )
    return Table(["Segmentation", "Pieces per word", "Unknown tokens"], rows, note)


def word_table(study: SubwordStudy, count: int | None = None) -> Table:
    check_type("study", study, SubwordStudy, "what subword_study gives")
    if count is not None:
        as_count("count", count)
    rows = [
        [
            *(word.word, number(word.count, "d"), word.a, word.b),
            *(number(n, "d") for n in (word.training_count_a, word.training_count_b)),
        ]
        for word in study.words[:count]
    ]
    header = ["Word", "In test", "a", "b", "In a's training", "In b's training"]
    return Table(
        header, rows, f"{len(rows):,} of the {len(study.words):,} words split differently."
    )


def example_table(study: SubwordStudy, count: int, references: Sequence[str] | None) -> Table:
    """The sentences whose scores differ most, with both systems side by side."""
    rows: list[list[str]] = []
    for example in study.examples(count, references):
        for name in "ab":
            side = example[name]
            rows.append(
                [
                    number(example["line"] if name == "a" else None, "d"),
                    *(name, _score(side["score"]), side["segmentation"]),
                    side["output"] or "",
                ]
            )
        if example["reference"]:
            rows.append(["", "reference", "", "", example["reference"]])
    return Table(["Line", "System", "Score", "Segmentation", "Translation"], rows)
