"""Hirasawa & Komachi's Table 2 and Figure 1: do TLM and VTLM help translation?"""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import OneOrMore
from mmtkit.studies.papers.hirasawa.config import TransferConfig
from mmtkit.studies.papers.hirasawa.trainings import Objective, Row, TransferModels
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study

_STARTS: list[Objective | None] = [None, "tlm", "vtlm"]
ROWS = {row.model: row for start in _STARTS for row in (Row(False, start), Row(True, start))}


class Pretraining(TransferConfig):
    rows: Annotated[list[str], OneOrMore, Field(min_length=1)] = list(ROWS)  # baseline first
    curve: Annotated[list[PositiveInt], OneOrMore] = []  # numbers of pairs to fine-tune on
    curve_train: Annotated[list[Path], OneOrMore] = []  # what they are drawn from; else `train`
    curve_rows: Annotated[list[str], OneOrMore] = []  # by default, `rows`

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        if (self.curve_rows or self.curve_train) and not self.curve:
            raise InputError("curve_rows and curve_train need the sizes of a curve.")
        on_curve = (self.curve_rows or self.rows) if self.curve else []
        for name in self.rows + on_curve:
            if name not in ROWS:
                raise unknown_name("row", name, ROWS)
        planner = TransferModels(self, out, device)
        for names, prefixes in [(self.rows, []), (on_curve, self.curve_train)]:
            if any(ROWS[name].multimodal for name in names):
                planner.data.check_images(prefixes)
        task = planner.data.task()
        systems = {name: planner.runs(ROWS[name], task) for name in self.rows}
        panels = [Panel(planner.evaluation, systems)]
        for size in sorted(set(self.curve)):
            data = planner.data.task(self.curve_train, size)
            systems = {name: planner.runs(ROWS[name], data) for name in on_curve}
            panels.append(Panel(planner.evaluation, systems, size=size, tabled=False))
        add_report(panels, planner.pretraining_findings, planner.pretraining_steps)
        return planner.study
