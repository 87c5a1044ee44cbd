"""The report's plots. Each is a matplotlib figure of its own, so no global state is touched."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmtkit.analysis.reporting.findings import SizeCurves
from mmtkit.analysis.reporting.logs import Log
from mmtkit.analysis.significance import Comparison
from mmtkit.analysis.subwords import SubwordStudy

_GREY, _BLUE, _ORANGE = "#6b7280", "#0072b2", "#d55e00"
_JAPANESE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "IPAexGothic", "IPAGothic")
_CURVES = {
    ("train", "loss"): "Training loss",
    ("valid", "loss"): "Validation loss",
    ("valid", "bleu"): "Validation BLEU",
}

P = ParamSpec("P")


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
        "figure.constrained_layout.use": True,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "svg.fonttype": "none",  # the browser sets the text, with its own Japanese fonts
        "svg.hashsalt": "mmtkit",
    }
    return matplotlib.rc_context(style)


def _styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with _style():
            return draw(*args, **kwargs)

    return styled


def render(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with _style(), warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=format, dpi=200, metadata=undated)
    return file.getvalue()


@_styled
def score_plot(comparisons: Mapping[str, Comparison], colors: Mapping[str, str]) -> Figure:
    """Each system's score and 95% interval, and a small ring for each of its runs."""
    names = list(dict.fromkeys(s.name for c in comparisons.values() for s in c.systems))
    columns = min(len(comparisons), 2 if len(comparisons) == 4 else 3)
    rows = math.ceil(len(comparisons) / columns)
    figure = Figure((10 if columns > 1 else 6.5, rows * (0.8 + 0.34 * len(names))))
    for place, (label, comparison) in enumerate(comparisons.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        for system in comparison.systems:
            row, color = names.index(system.name), colors[system.name]
            axes.hlines(row, *system.interval, color=color, linewidth=5, alpha=0.3)
            axes.plot(system.runs, [row] * len(system.runs), "o", color=color, mfc="white", ms=4)
            axes.plot(system.score, row, "o", color=color, markersize=7)
        axes.set_yticks(range(len(names)), names if place % columns == 0 else [""] * len(names))
        axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    return figure


@_styled
def size_plot(curves: SizeCurves, colors: Mapping[str, str]) -> Figure:
    """Each system's score over the amount of real training data."""
    figure, lines = Figure((10, 3.8)), {}
    for place, (label, systems) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), place)
        for name, points in systems.items():
            sizes = sorted(points)
            scores = [points[size].score for size in sizes]
            (lines[name],) = axes.plot(sizes, scores, "o-", color=colors[name], markersize=5)
        axes.set(xlabel="Real training examples", title=label)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


@_styled
def learning_curves(logs: Mapping[str, Sequence[Log]], colors: Mapping[str, str]) -> Figure:
    """A line for each run, in its system's colour."""
    figure, lines = Figure((10, 2.7 + 0.2 * math.ceil(len(logs) / 4))), {}
    for axes, ((event, key), title) in zip(figure.subplots(1, 3), _CURVES.items(), strict=True):
        for name, runs in logs.items():
            for log in runs:
                points = [(e["step"], e[key]) for e in log if e["event"] == event and key in e]
                (lines[name],) = axes.plot(
                    *np.reshape(points, (-1, 2)).T,
                    color=colors[name],
                    linewidth=1.3,
                    marker="." if event == "valid" else "",
                )
        axes.set(xlabel="Step", title=title)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


@_styled
def distance_plot(study: SubwordStudy) -> Figure:
    """Each sentence, and the mean difference at each distance."""
    figure = Figure((6.5, 3.4))
    axes = figure.subplots()
    distances, differences = np.array(study.distances), np.array(study.differences)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(distances))  # distances are whole
    dots = axes.scatter(distances + jitter, differences, 10, _BLUE, alpha=0.35, linewidths=0)
    dots.set_rasterized(len(distances) > 5000)
    levels = np.unique(distances)
    means = [differences[distances == level].mean() for level in levels]
    axes.axhline(0, color=_GREY, linewidth=0.8)
    axes.plot(levels, means, "o-", color=_ORANGE, markersize=4, label="mean")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Edit distance between the segmentations", ylabel="Score of a less score of b")
    axes.set_title(f"Pearson {study.pearson}", fontsize=9)
    axes.legend(frameon=False)
    return figure
