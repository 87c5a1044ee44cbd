"""One table as plain text, Markdown, LaTeX or CSV. Users' text stays text in each."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.cells import cell_len

from mmtkit.core.arguments import as_path, check_type
from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath, write_bytes
from mmtkit.core.sequences import as_list, check_lists
from mmtkit.core.tabular import Record, Tabular, html_table
from mmtkit.core.text import words

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's \\, a bracket or a star would be read as its option
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "Δ": r"$\Delta$",
    "▁": r"\_",
}
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Number(str):
    """A cell that we formatted: aligned right, and not mistaken for a formula."""


@dataclass(frozen=True)
class Table(Tabular):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def __post_init__(self) -> None:
        rows = list(self.rows) if isinstance(self.rows, np.ndarray) else as_list("rows", self.rows)
        object.__setattr__(self, "header", _cells("header", self.header))
        object.__setattr__(self, "rows", [_cells(f"rows[{n}]", row) for n, row in enumerate(rows)])
        for number, row in enumerate(self.rows):
            check_lists(header=self.header, **{f"rows[{number}]": row})

    @property
    def numeric(self) -> list[bool]:
        return [
            any(isinstance(row[n], Number) for row in self.rows) for n in range(len(self.header))
        ]

    def __str__(self) -> str:
        lines = self._escaped(str)
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def aligned(cell: str, width: int, right: bool) -> str:
            space = " " * (width - cell_len(cell))
            return space + cell if right else cell + space

        text = ["  ".join(map(aligned, line, widths, self.numeric)).rstrip() for line in lines]
        return "\n".join(text + [self.note] * bool(self.note))

    def _repr_html_(self) -> str:
        return html_table(self.header, self.rows, self.note)

    def records(self) -> list[Record]:
        """The cells as they are printed. A heading that comes again is numbered."""
        seen: Counter[str] = Counter()
        keys = []
        for name in self.header:
            seen[name] += 1
            keys.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return [dict(zip(keys, map(str, row), strict=True)) for row in self.rows]

    def markdown(self) -> str:
        header, *rows = self._escaped(_markdown)
        rule = ["--:" if right else "---" for right in self.numeric]
        lines = [f"| {' | '.join(line)} |" for line in (header, rule, *rows)]
        return "\n".join(lines + ["", _markdown(self.note)] * bool(self.note)) + "\n"

    def latex(self) -> str:
        """A `tabular` for the booktabs package. The note becomes a comment."""
        header, *rows = (" & ".join(line) + r" \\" for line in self._escaped(_latex))
        columns = "".join("r" if right else "l" for right in self.numeric)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        lines += [r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines + [f"% {' '.join(words(self.note))}"] * bool(self.note)) + "\n"

    def csv(self) -> str:
        file = io.StringIO()
        csv.writer(file).writerows(self._escaped(_spreadsheet))
        return "\ufeff" + file.getvalue()  # without the mark, Excel garbles Japanese

    def write(self, path: StrPath) -> None:
        """In the format that the extension names: `.md`, `.tex` or `.csv`."""
        write_bytes(path, table_format(path)(self).encode())

    def _escaped(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [
            [escape(cell if isinstance(cell, Number) else " ".join(words(cell))) for cell in row]
            for row in (self.header, *self.rows)
        ]


FORMATS = {".md": Table.markdown, ".tex": Table.latex, ".csv": Table.csv}


def _cells(name: str, cells: Sequence[str]) -> list[str]:
    listed = as_list(name, cells)
    for index, cell in enumerate(listed):
        check_type(f"{name}[{index}]", cell, str, "a string")
    return listed


def table_format(path: StrPath) -> Callable[[Table], str]:
    as_path("path", path)
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"The table {path} must end in one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def _markdown(cell: str) -> str:
    return (
        cell if isinstance(cell, Number) else _MARKDOWN.sub(r"\\\g<0>", cell).translate(_ENTITIES)
    )


def _latex(cell: str) -> str:
    escaped = cell.translate(str.maketrans(_LATEX))
    return re.sub(r"(?<!e)-", "$-$", escaped) if isinstance(cell, Number) else escaped


def _spreadsheet(cell: str) -> str:
    formula = not isinstance(cell, Number) and cell.startswith(tuple("=+-@＝＋－＠"))
    return "'" * formula + cell
