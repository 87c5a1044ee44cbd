import json

import pandas as pd
import pytest

from mmtkit import analysis

OUTPUT, REFERENCE = ["a b c d", "<b>$x$ f g h"], ["a b c d", "e f g h"]
MEASURED = analysis.Chrf().measure(OUTPUT, REFERENCE)
SPLIT = analysis.Segmentation(["a@@ b", "c"], [1, 2])


def comparison():
    perfect = analysis.Chrf().measure(REFERENCE, REFERENCE)
    return analysis.compare({"<b>": MEASURED, "best": perfect}, resamples=100)


@pytest.mark.parametrize(
    ("make", "column", "expected"),
    [
        (lambda: MEASURED.score, "score", [MEASURED.score.score]),
        (lambda: MEASURED, "chrF2", MEASURED.sentences),
        (comparison, "delta", [0, 100 - MEASURED.score.score]),
        (lambda: analysis.comparison_table(comparison()), "System", ["<b>", "best"]),
        (lambda: analysis.Table(["p", "p"], [["1", "2"]]), "p (2)", ["2"]),
        (lambda: analysis.Contrast.of([1, 3], [2, 2]), "accuracy", [0.5]),
        (lambda: analysis.awareness([3, 5], [1, 1]), "awareness", [3]),
        (lambda: analysis.subword_study(SPLIT, SPLIT), "distance", [0, 0]),
        (lambda: analysis.masked_accuracy(["r"], ["r"], ["red"], {"red": ["r"]}), "strict", [1]),
    ],
)
def test_a_result_is_a_table_in_a_notebook_and_in_pandas(make, column, expected):
    result = make()
    records, shown = result.records(), result._repr_html_()
    assert json.loads(json.dumps(records, allow_nan=False)) == records
    assert pd.DataFrame(records)[column].tolist() == expected
    assert shown.count("<tr>") == len(expected) + 1
    assert "<b>" not in shown


def test_a_notebook_gets_the_start_of_a_long_table():
    shown = analysis.Measurement.of_scores(range(2000))._repr_html_()
    assert shown.count("<tr>") == 51
    assert "The first 50 of 2,000 rows." in shown
