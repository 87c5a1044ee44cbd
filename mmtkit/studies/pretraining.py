"""Hirasawa & Komachi's Table 2 and Figure 1: do TLM and VTLM help translation?"""

from pathlib import Path
from typing import Annotated

from pydantic import PositiveInt

from mmtkit.core.errors import unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.studies.config import OneOrMore
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study
from mmtkit.studies.transfer_config import TransferConfig
from mmtkit.studies.transfer_models import Row, TransferModels

_ROWS = [Row(images, start) for start in (None, "tlm", "vtlm") for images in (False, True)]  # type: ignore[arg-type]
ROWS = {row.model: row for row in _ROWS}


class Pretraining(TransferConfig):
    rows: Annotated[list[str], OneOrMore] = list(ROWS)  # the first is the baseline
    curve: Annotated[list[PositiveInt], OneOrMore] = []  # numbers of pairs to fine-tune on
    curve_train: Annotated[list[Path], OneOrMore] = []  # what they are drawn from; else `train`
    curve_rows: Annotated[list[str], OneOrMore] = []  # by default, `rows`

    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        on_curve = (self.curve_rows or self.rows) if self.curve else []
        for name in self.rows + on_curve:
            if name not in ROWS:
                raise unknown_name("row", name, ROWS)
        planner = TransferModels(self, out, device)
        for names, prefixes in [(self.rows, []), (on_curve, self.curve_train)]:
            if any(ROWS[name].multimodal for name in names):
                planner.data.check_images(prefixes)
        task = planner.data.task()
        systems = {name: planner.runs(ROWS[name], task) for name in self.rows or ROWS}
        panels = [Panel(planner.evaluation, systems)]
        for size in sorted(set(self.curve)):
            data = planner.data.task(self.curve_train, size)
            systems = {name: planner.runs(ROWS[name], data) for name in on_curve}
            panels.append(Panel(planner.evaluation, systems, size=size, tabled=False))
        add_report(panels, planner.pretraining_findings, planner.pretraining_steps)
        return planner.study
