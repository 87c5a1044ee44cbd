"""Hirasawa & Komachi's Tables 3 and 4: what do a general domain's subwords cost?"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import PositiveInt

from mmtkit import analysis
from mmtkit.analysis import SubwordStudy, Table, example_table, number
from mmtkit.core import Corpus
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import OneOrMore
from mmtkit.studies.evaluation import Evaluation
from mmtkit.studies.papers.hirasawa.config import TransferConfig
from mmtkit.studies.papers.hirasawa.corpora import Data
from mmtkit.studies.papers.hirasawa.trainings import Objective, Row, TransferModels
from mmtkit.studies.results import Done, Findings, Panel, add_report, is_stale, marked
from mmtkit.studies.runner import Study
from mmtkit.studies.runs import Run

EXAMPLES, WORDS = 10, 20


class Subwords(TransferConfig):
    objective: Objective = "vtlm"
    multimodal: bool = True  # or else the text-only rows alone
    in_domain_merges: PositiveInt
    adapt_min_count: PositiveInt
    more_train: Annotated[list[Path], OneOrMore] = []  # further corpora, each a column of its own

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        planner = TransferModels(self, out, device)
        kinds = [
            Row(False),
            Row(False, self.objective),
            Row(False, in_domain_merges=self.in_domain_merges),
            Row(False, self.objective, adapt_min_count=self.adapt_min_count),
        ]
        images = [False, True] if self.multimodal else [False]
        rows = [kind._replace(multimodal=multimodal) for kind in kinds for multimodal in images]
        panels, corpora = [], []
        for prefixes in [[], *([prefix] for prefix in self.more_train)]:
            if self.multimodal:
                planner.data.check_images(prefixes)
            corpora.append(data := planner.data.task(prefixes))
            systems = {_name(row): planner.runs(row, data) for row in rows}
            panels.append(Panel(planner.evaluation, systems, f"{data.name} pairs"))
        pair = [_name(kinds[1]._replace(multimodal=self.multimodal)), _name(kinds[2])]
        compared = {name: panels[0].systems[name][0] for name in pair}
        add_report(
            panels, partial(_findings, planner, compared, corpora[0]), planner.pretraining_steps
        )
        return planner.study


def _name(row: Row) -> str:
    return f"{row.segmentation} {row.model}"


def _findings(
    planner: TransferModels, compared: dict[str, Run], data: Data, done: Done
) -> Findings:
    """The correlation analysis, on the first seed, training corpus, test set and metric."""
    found, evaluation, config = (
        planner.pretraining_findings(done),
        planner.evaluation,
        planner.config,
    )
    test, metric = next(iter(config.tests)), config.metrics[0]
    if any(run.scores[test, metric] not in done for run in compared.values()):
        return found
    training = Corpus.read_all(data.prefixes, planner.data.languages)
    studies = {
        lang: analysis.subword_study(
            *(_segmentation(evaluation, run, test, training, lang) for run in compared.values())
        )
        for lang in planner.data.languages
    }
    stale = {name: is_stale(run.steps, done) for name, run in compared.items()}
    a, b = (marked(name, stale=stale[name]) for name in compared)
    note = f"a is {a}, and b is {b}. Scores are sentence {metric} on {test}."
    references = evaluation.corpus(test)[config.tgt]
    tables = {
        "Correlation": _correlation_table(studies, note),
        f"Words in {config.tgt}": analysis.word_table(studies[config.tgt], WORDS),
        "Examples": example_table(studies[config.src], EXAMPLES, references),
    }
    shown: SubwordStudy | None = studies[config.src]
    if any(stale.values()):
        shown = None  # the report's own tables of it have no name that could carry the mark
        for title, table in tables.items():
            first, *others = table.header
            tables[title] = replace(table, header=[marked(first, stale=True), *others])
    results = {"a": a, "b": b} | {lang: study.to_dict() for lang, study in studies.items()}
    return Findings({**found.tables, **tables}, {**found.results, "subwords": results}, shown)


def _segmentation(
    evaluation: Evaluation, run: Run, test: str, training: Corpus, lang: str
) -> analysis.Segmentation:
    assert run.translator is not None
    (segmenter,) = (t.segmenter for t in run.translator.load().tokenizers if t.lang == lang)
    corpus, metric = evaluation.corpus(test), evaluation.config.metrics[0]
    return analysis.Segmentation(
        [" ".join(segmenter.segment(line)) for line in corpus.column(lang)],
        evaluation.measurement(run.scores[test, metric], metric).sentences,
        (" ".join(segmenter.segment(line)) for line in training.column(lang)),
        evaluation.translations(run.translations[test], len(corpus)),
    )


def _correlation_table(studies: dict[str, SubwordStudy], note: str) -> Table:
    rows = [
        [lang, number(study.mean_distance, ".2f"), str(study.pearson), str(study.spearman)]
        for lang, study in studies.items()
    ]
    note = (
        f"A sentence's edit distance between a's and b's tokens, against a's score less b's. {note}"
    )
    return Table(["Language", "Mean distance", "Pearson", "Spearman"], rows, note)
