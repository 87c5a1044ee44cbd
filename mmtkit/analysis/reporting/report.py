"""One self-contained HTML page, and its tables and plots as files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, cycle
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from mmtkit.analysis.incongruence import ImageUse
from mmtkit.analysis.reporting import findings
from mmtkit.analysis.reporting.browser import browser_data, data_uri
from mmtkit.analysis.reporting.examples import Examples
from mmtkit.analysis.reporting.logs import Log
from mmtkit.analysis.reporting.tables import FORMATS, Table
from mmtkit.analysis.significance import Comparison
from mmtkit.analysis.subwords import SubwordStudy
from mmtkit.core.arguments import as_count, as_path, check_language, check_type
from mmtkit.core.languages import base_language
from mmtkit.core.manifests import package_versions
from mmtkit.core.outputs import StrPath, check_output, write_bytes
from mmtkit.core.sequences import as_list

if TYPE_CHECKING:
    from mmtkit.analysis.reporting.plots import Plot

PAGE_FILES = Path(__file__).parent / "page"
MAX_EXAMPLES = 1000
WORDS_SHOWN = 20
PLOT_FORMATS = ("pdf", "png")
# Okabe and Ito's colours, which colour-blind readers can tell apart; grey for the baseline.
COLORS = (
    *("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#7e2954", "#332288", "#999933"),  # and three of Tol's
)


@dataclass(frozen=True)
class Report:
    """Each part that is given becomes a section. Mappings are by label, or by system."""

    comparisons: Mapping[str, Comparison]
    title: str = "Translation report"
    note: str = ""
    src: str = ""
    tgt: str = ""
    planned: findings.Planned | None = None
    size_curves: findings.SizeCurves = field(default_factory=dict)
    image_use: Mapping[str, Sequence[ImageUse]] = field(default_factory=dict)
    logs: Mapping[str, Sequence[Log]] = field(default_factory=dict)
    subwords: SubwordStudy | None = None
    examples: Sequence[Examples] = ()  # scored by the metric of the first comparison
    max_examples: int = MAX_EXAMPLES
    sections: Mapping[str, Table] = field(default_factory=dict)  # further tables, by heading

    def __post_init__(self) -> None:
        findings.check_comparisons(self.comparisons)
        check_language("src", self.src)
        check_language("tgt", self.tgt)
        check_type("subwords", self.subwords, SubwordStudy | None, "what subword_study gives")
        for name in ("size_curves", "image_use", "logs", "sections"):
            check_type(name, getattr(self, name), Mapping, "a dictionary")
        object.__setattr__(self, "examples", as_list("examples", self.examples))
        for examples in self.examples:
            check_type("each of examples", examples, Examples, "an Examples")
        as_count("max_examples", self.max_examples)

    def write(self, path: StrPath, *, force: bool = False) -> None:
        """Write the page. It needs no other file, and no network."""
        as_path("path", path)
        check_output(path, force=force)
        write_bytes(path, self.html().encode())

    def html(self) -> str:
        """The page, as text."""
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(PAGE_FILES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        environment.filters["svg_uri"] = partial(data_uri, kind="image/svg+xml")
        first = next(iter(self.comparisons.values()), None)
        rising = first is None or first.higher_is_better
        data = browser_data(self.examples, self.max_examples, higher_is_better=rising) | {
            "src": base_language(self.src),
            "tgt": base_language(self.tgt),
            "colors": list(self._colors.items()),
            "decimals": findings.decimals(first) - 1 if first else 1,
        }
        return environment.get_template("report.html").render(
            report=self,
            tables=self.tables,
            details={label: findings.comparison_table(c) for label, c in self.comparisons.items()},
            words=self.subwords and findings.word_table(self.subwords, WORDS_SHOWN),
            plots=self._plots(),
            directions=findings.directions(list(self.comparisons.values())),
            metric=first.metric if first else "scores",
            several_runs=bool(first and any(len(system.runs) > 1 for system in first.systems)),
            data=data,
            version=package_versions()["mmtkit"],
        )

    def export(self, folder: StrPath, *, force: bool = False) -> None:
        """Write each table as Markdown, LaTeX and CSV, and each plot as PDF and PNG."""
        as_path("folder", folder)
        tables = {Path(folder, name + end): t for name, t in self.tables.items() for end in FORMATS}
        plots = {
            Path(folder, f"{name}.{format}"): plot.whole(format)
            for name, plot in self._plots().items()
            for format in PLOT_FORMATS
        }
        for path in [*tables, *plots]:
            check_output(path, force=force)
        for path, table in tables.items():
            table.write(path)
        for path, content in plots.items():
            write_bytes(path, content)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By file name."""
        tables = {"scores": findings.summary_table(self.comparisons, self.planned)}
        for number, (label, comparison) in enumerate(self.comparisons.items(), 1):
            tables[_file_name(f"scores {number} {label}")] = findings.comparison_table(comparison)
        if self.size_curves:
            tables["sizes"] = findings.size_table(self.size_curves)
        if self.image_use:
            tables["image-use"] = findings.image_use_table(self.image_use)
        if self.subwords:
            tables["segmentations"] = findings.segmentation_table(self.subwords)
            tables["words"] = findings.word_table(self.subwords)
        return tables | {_file_name(title): table for title, table in self.sections.items()}

    def _plots(self) -> dict[str, "Plot"]:
        """By file name."""
        from mmtkit.analysis.reporting import plots  # matplotlib is slow to import

        figures = {}
        if self.comparisons:
            figures["scores"] = plots.score_plot(self.comparisons, self._colors)
        if self.size_curves:
            figures["sizes"] = plots.size_plot(self.size_curves, self._colors)
        if self.logs:
            figures["learning-curves"] = plots.learning_curves(self.logs, self._colors)
        if self.subwords:
            figures["subwords"] = plots.distance_plot(self.subwords)
        return figures

    @property
    def _colors(self) -> dict[str, str]:
        compared = [system.name for c in self.comparisons.values() for system in c.systems]
        planned = chain(*(self.planned or {}).values(), *self.size_curves.values())
        names = dict.fromkeys([*planned, *compared, *self.logs])
        return dict(zip(names, cycle(COLORS), strict=False))


def _file_name(label: str) -> str:
    return "-".join(re.findall(r"\w+", label.lower()))
