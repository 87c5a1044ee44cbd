import pytest

from mmtkit import analysis
from mmtkit.core import InputError, Score
from tests.support import ROOT, refusal, run, run_json, write

REFERENCE = ["A dog runs on the grass.", "Two men sit on a bench."]


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def test_its_direction_reaches_comparisons_and_files_of_scores(tmp_path):
    files = write(tmp_path / "short", ["A dog.", "Two men."]), write(tmp_path / "ref", REFERENCE)
    options = ["--ref", files[1], "--lang", "en", "--metric", "own_metric:LengthGap"]
    for file in files:
        run("analysis", "score", file, *options, "--sentences", "-o", file.with_suffix(".gap"))
    for arguments in ([*files, *options], [*(f.with_suffix(".gap") for f in files), "--scores"]):
        found = run_json("analysis", "compare", *arguments, "--resamples", 100)
        assert (found["metric"], found["higher_is_better"]) == ("Length gap", False)
        assert [system["score"] for system in found["systems"]] == [4, 0]


def test_it_is_given_the_options_that_it_names(tmp_path):
    file = write(tmp_path / "ref", REFERENCE)
    command = ["analysis", "score", file, "--ref", file, "--lang", "ja", "--metric"]
    (found,) = run_json(*command, "mmtkit.analysis:Ribes", "--lowercase").values()
    assert "case:lc|tok:ja-mecab" in found["signature"]
    assert "--source FILE" in refusal(*command, "mmtkit.analysis:Comet")
    assert "is no metric" in refusal(*command, "argparse:Namespace")
    assert "PYTHONPATH" in refusal(*command, "absent_module:Metric")


@pytest.mark.parametrize(
    ("score", "sentences", "message"),
    [
        (1.0, [1, 1], "must give a mmtkit.core.Score"),
        (Score("x", float("nan"), ""), [1, 1], "finite"),
        (Score("x", 1, ""), [1], "sentence scores of x"),
    ],
)
def test_a_wrong_result_is_named(score, sentences, message):
    methods = {"corpus": lambda *_: score, "sentences": lambda *_: sentences}
    with pytest.raises(InputError, match=message):
        analysis.measure(type("Mine", (), methods)(), REFERENCE, REFERENCE)
