import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mmtkit.analysis.reporting.tables import Number, Table
from mmtkit.core import words

hostile_text = st.text("ab犬 \t\n=+-@|*_`<>&;[]()\\\"',$%{}~").filter(words)


@given(hostile_text)
def test_a_markdown_cell_stays_text(text):
    tokens = MarkdownIt().enable("table").parse(Table(["a", "b"], [[text, "end"]]).markdown())
    cell, end = [token.children for token in tokens if token.type == "inline"][2:]
    assert {part.type for part in cell} == {"text"}
    assert ["".join(part.content for part in c) for c in (cell, end)] == [
        " ".join(words(text)),
        "end",
    ]


@given(hostile_text)
def test_a_csv_cell_is_never_a_formula_and_a_number_stays_a_number(text):
    _, (cell, number) = csv.reader(io.StringIO(Table(["a", "b"], [[text, Number("-1.5")]]).csv()))
    assert cell[0] not in "=+-@\t"
    assert cell.endswith(" ".join(words(text)))
    assert number == "-1.5"


def test_latex_is_escaped():
    table = Table(["System", "Δ"], [[r"[a]_b & \input{x} 5%", Number("-1.0 ± 0.2†")]], "two\nlines")
    assert table.latex().splitlines()[4:] == [
        r"{[}a]\_b \& \textbackslash{}input\{x\} 5\% & $-$1.0 $\pm$ 0.2$^\dagger$ \\",
        r"\bottomrule",
        r"\end{tabular}",
        "% two lines",
    ]
