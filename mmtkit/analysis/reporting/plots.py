"""The report's plots. Each is a matplotlib figure of its own, so no global state is touched."""

import io
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, chop_cells

from mmtkit.analysis.reporting.findings import SizeCurves
from mmtkit.analysis.reporting.logs import Log
from mmtkit.analysis.significance import Comparison
from mmtkit.analysis.subwords import SubwordStudy

PANEL_WIDTH = 3.3  # inches, which a phone shows at full size
LINE_LENGTH = 40  # the letters that fit across a panel

_LINE_HEIGHT = 0.16  # inches
_GREY, _BLUE, _ORANGE = "#6b7280", "#0072b2", "#d55e00"
_JAPANESE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "IPAexGothic", "IPAGothic")
_CURVES = {
    ("train", "loss"): "Training loss",
    ("valid", "loss"): "Validation loss",
    ("valid", "bleu"): "Validation BLEU",
}


@dataclass(frozen=True)
class Plot:
    """Panels that a file has side by side, and that the page lays out to fit its width."""

    panels: Mapping[str, Callable[[Axes], None]]  # each one's drawing, by what it shows
    height: float  # of a panel, in inches
    legend: Mapping[str, str] = field(default_factory=dict)  # each system's colour

    def whole(self, format: str) -> bytes:
        """All the panels and the legend, as one file."""
        columns = min(len(self.panels), 2 if len(self.panels) == 4 else 3)
        rows = math.ceil(len(self.panels) / columns)
        names, legend_columns = list(map(_wrapped, self.legend)), max(columns, 2)
        legend_lines = math.ceil(len(names) / legend_columns) * _most_lines(names)
        height = rows * self.height + 0.2 * legend_lines
        with _style():
            figure = Figure((legend_columns * PANEL_WIDTH, height))
            for place, draw in enumerate(self.panels.values(), 1):
                draw(figure.add_subplot(rows, columns, place))
            if names:
                keys = [Line2D([], [], color=color) for color in self.legend.values()]
                figure.legend(keys, names, loc="outside lower center", ncols=legend_columns)
            return _render(figure, format)

    def svg_panels(self) -> dict[str, bytes]:
        """Each panel by itself, without the legend."""
        found = {}
        with _style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            for description, draw in self.panels.items():
                figure = Figure((PANEL_WIDTH, self.height))
                draw(figure.add_subplot())
                found[description] = _render(figure, "svg")
        return found


def _style() -> Any:
    installed = set(font_manager.get_font_names())
    style: Any = {
        "font.family": ["DejaVu Sans", *(font for font in _JAPANESE_FONTS if font in installed)],
        "font.size": 9,
        "text.parse_math": False,  # a $ in a system's name is text
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#9ca3af",
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#eceef1",
        "legend.frameon": False,
        "axes.titlesize": 9,
        "figure.constrained_layout.use": True,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "svg.fonttype": "none",  # the browser sets the text, with its own Japanese fonts
        "svg.hashsalt": "mmtkit",
    }
    return matplotlib.rc_context(style)


def _render(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


def _wrapped(text: str) -> str:
    """A long name is broken and not cut, since paths may differ anywhere. Its parts stay whole."""
    lines = [""]
    for part in re.split(r"(?<=[/ ])", text):
        for piece in chop_cells(part, LINE_LENGTH):
            if cell_len(lines[-1] + piece) > LINE_LENGTH:
                lines.append("")
            lines[-1] += piece
    return "\n".join(map(str.rstrip, lines))


def _most_lines(texts: Sequence[str]) -> int:
    return max((text.count("\n") + 1 for text in texts), default=1)


def score_plot(comparisons: Mapping[str, Comparison], colors: Mapping[str, str]) -> Plot:
    """Each system's score and 95% interval, and a small ring for each of its runs."""
    names = list(dict.fromkeys(s.name for c in comparisons.values() for s in c.systems))
    row_height = 0.26 + _LINE_HEIGHT * _most_lines(list(map(_wrapped, names)))

    def draw(label: str, comparison: Comparison, axes: Axes) -> None:
        for system in comparison.systems:
            row, color = names.index(system.name), colors[system.name]
            axes.axhline(row, color=color, linewidth=0.5, alpha=0.5)
            axes.hlines(row, *system.interval, color=color, linewidth=5, alpha=0.45)
            axes.plot(system.runs, [row] * len(system.runs), "o", color=color, mfc="white", ms=4)
            axes.plot(system.score, row, "o", color=color, markersize=7)
            # Above its bar, a name takes no width from the scale.
            place = (0.01, row - 0.07 / row_height)
            name = _wrapped(system.name)
            axes.text(*place, name, transform=axes.get_yaxis_transform(), va="bottom")
        direction = "" if comparison.higher_is_better else " (lower is better)"
        axes.set(xlabel=_wrapped(label + direction), yticks=[])
        axes.set_ylim(len(names) - 0.7, -0.8)
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=5)

    panels = {
        f"Each system's {label}, with its 95% interval": partial(draw, label, comparison)
        for label, comparison in comparisons.items()
    }
    return Plot(panels, 0.6 + row_height * len(names))


def size_plot(curves: SizeCurves, colors: Mapping[str, str]) -> Plot:
    """Each system's score over the amount of real training data."""

    def draw(label: str, axes: Axes) -> None:
        for name, points in curves[label].items():
            sizes = sorted(points)
            scores = [points[size].score for size in sizes]
            axes.plot(sizes, scores, "o-", color=colors[name], markersize=5)
        axes.set(xlabel="Real training examples", title=_wrapped(label))
        axes.locator_params("x", nbins=4)

    panels = {f"{label} over the amount of real data": partial(draw, label) for label in curves}
    return Plot(panels, 3.2, {name: colors[name] for own in curves.values() for name in own})


def learning_curves(logs: Mapping[str, Sequence[Log]], colors: Mapping[str, str]) -> Plot:
    """A line for each run, in its system's colour. A figure that no log has gets no panel."""

    def draw(event: str, key: str, axes: Axes) -> None:
        marker = "." if event == "valid" else ""
        for name, runs in logs.items():
            for log in runs:
                points = [(e["step"], e[key]) for e in log if e["event"] == event and key in e]
                steps, values = np.reshape(points, (-1, 2)).T
                axes.plot(steps, values, color=colors[name], linewidth=1.3, marker=marker)
        axes.set(xlabel="Step", title=_CURVES[event, key])
        axes.locator_params("x", nbins=5)

    entries = (entry for runs in logs.values() for log in runs for entry in log)
    logged = {(entry["event"], key) for entry in entries for key in entry}
    kinds = [kind for kind in _CURVES if kind in logged] or list(_CURVES)
    panels = {f"{_CURVES[kind]} over the steps": partial(draw, *kind) for kind in kinds}
    return Plot(panels, 2.6, {name: colors[name] for name in logs})


def distance_plot(study: SubwordStudy) -> Plot:
    """Each sentence, and the mean difference at each distance."""

    def draw(axes: Axes) -> None:
        distances, differences = np.array(study.distances), np.array(study.differences)
        # Distances are whole numbers.
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(distances))
        dots = axes.scatter(distances + jitter, differences, 10, _BLUE, alpha=0.35, linewidths=0)
        dots.set_rasterized(len(distances) > 5000)
        levels = np.unique(distances)
        means = [differences[distances == level].mean() for level in levels]
        axes.axhline(0, color=_GREY, linewidth=0.8)
        axes.plot(levels, means, "o-", color=_ORANGE, markersize=4, label="mean")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel="Edit distance between segmentations", ylabel="Score of a less score of b")
        axes.set_title(f"Pearson's correlation\n{study.pearson}")
        axes.legend()

    return Plot({"Each sentence's score difference against its edit distance": draw}, 3.2)
