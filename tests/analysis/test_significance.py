import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from mmtkit import analysis
from mmtkit.analysis import Measurement, compare, significance
from mmtkit.analysis.significance import holm
from mmtkit.core import InputError, Score
from tests.support import refusal, run, run_json, write

_rng = random.Random(0)
REFERENCE = [
    " ".join(f"w{_rng.randrange(300)}" for _ in range(_rng.randint(5, 16))) for _ in range(300)
]


def damaged(share, seed):
    rng = random.Random(seed)
    return [" ".join(w if rng.random() > share else "x" for w in s.split()) for s in REFERENCE]


@pytest.mark.parametrize(("test", "their_test"), [("randomization", "ar"), ("bootstrap", "bs")])
@pytest.mark.parametrize(("name", "their_metric"), [("bleu", BLEU), ("chrf", CHRF)])
def test_p_values_and_intervals_agree_with_sacrebleu(test, their_test, name, their_metric):
    systems = {f"s{n}": damaged(share, n) for n, share in enumerate([0.3, 0.3, 0.29, 0.28, 0.2])}
    metric = analysis.Scoring("en").metric(name)
    measured = {system: metric.measure(lines, REFERENCE) for system, lines in systems.items()}
    ours = compare(measured, test=test, resamples=4000).systems
    paired = PairedTest(
        list(systems.items()), {"m": their_metric()}, [REFERENCE], their_test, 4000, 4000
    )
    _, theirs = paired()[1].values()
    assert any(0.05 < result.p_value < 0.95 for result in theirs[1:])
    for mine, result in zip(ours, theirs, strict=True):
        assert mine.score == result.score
        assert mine.p_uncorrected == pytest.approx(result.p_value, abs=0.04)
        assert np.ptp(mine.interval) / 2 == pytest.approx(result.ci, rel=0.1)


def test_about_one_in_twenty_equally_good_pairs_is_called_different():
    bleu = analysis.Bleu("en", tokenized=True)
    alarms = 0
    for pair in range(200):
        measured = {n: bleu.measure(damaged(0.3, f"{pair}{n}"), REFERENCE) for n in "ab"}
        alarms += compare(measured, resamples=200, seed=pair).systems[1].significant
    assert 4 <= alarms <= 17  # 98% of the binomial distribution


def simulated_runs(rng, count, run_spread, gain=0.0):
    """Sentence scores: the sentence's difficulty, the system's taste for it, the run, and noise."""
    shared = np.random.default_rng(0).normal(50, 10, 200) + rng.normal(gain, 2, 200)
    return [
        Measurement.of_scores(shared + rng.normal(0, run_spread) + rng.normal(0, 5, 200))
        for _ in range(count)
    ]


@pytest.mark.parametrize(("counts", "run_spread"), [((3, 3), 0), ((3, 3), 2), ((1, 4), 2)])
def test_variation_between_runs_raises_no_more_false_alarms(counts, run_spread):
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(200):
        systems = {str(n): simulated_runs(rng, count, run_spread) for n, count in enumerate(counts)}
        alarms += compare(systems, resamples=200).systems[1].significant
    assert 2 <= alarms <= 17


def test_a_real_gain_over_several_runs_is_found():
    rng = np.random.default_rng(1)
    runs = {"a": simulated_runs(rng, 3, 0.3), "b": simulated_runs(rng, 3, 0.3, gain=3)}
    result = compare(runs, resamples=500).systems[1]
    assert result.p_value < 0.01
    assert result.delta_interval[0] < 3 < result.delta_interval[1]
    assert result.spread == pytest.approx(np.std([m.score.score for m in runs["b"]], ddof=1))


@pytest.mark.parametrize("test", ["randomization", "bootstrap"])
@pytest.mark.parametrize("seeds", [[1], [1, 1], [1, 2, 3]])
def test_a_system_does_not_differ_from_itself(test, seeds):
    runs = [analysis.Bleu("en").measure(damaged(0.3, seed), REFERENCE) for seed in seeds]
    result = compare({"a": runs, "b": runs}, test=test, resamples=200).systems[1]
    assert (result.delta, result.p_value) == (0, 1)


@given(st.lists(st.floats(0, 1), max_size=6))
def test_holm_equals_its_definition(p_values):
    ordered = sorted(p_values)
    expected = [
        min(1, max(q * (len(ordered) - rank) for rank, q in enumerate(ordered) if q <= p))
        for p in p_values
    ]
    assert holm(p_values) == pytest.approx(expected)


def test_scores_with_different_signatures_are_not_compared():
    metrics = {"a": analysis.Bleu("en"), "b": analysis.Bleu("en", lowercase=True)}
    with pytest.raises(InputError, match="cannot be compared"):
        compare({name: metric.measure(REFERENCE, REFERENCE) for name, metric in metrics.items()})


def test_a_users_metric_is_resampled_only_if_it_is_a_mean():
    class Length:
        def __init__(self, combine):
            self.combine = combine

        def sentences(self, hypotheses, *references):
            return [len(line) for line in hypotheses]

        def corpus(self, hypotheses, *references):
            return Score("length", self.combine(self.sentences(hypotheses)), "characters")

    assert analysis.measure(Length(np.mean), ["a", "bbb"], ["", ""]).score.score == 2
    with pytest.raises(InputError, match="not the mean"):
        analysis.measure(Length(max), ["a", "bbb"], ["", ""])


@pytest.fixture
def scoring(tmp_path):
    return ["--ref", write(tmp_path / "ref", REFERENCE), "--lang", "en"]


def test_the_command_takes_files_and_globs_and_corrects_for_their_number(tmp_path, scoring):
    base, better = write(tmp_path / "base", damaged(0.3, 0)), write(tmp_path / "b", damaged(0.2, 9))
    for seed in (1, 2, 3):
        write(tmp_path / f"run-{seed}", damaged(0.3, seed))
    options = ["--system", f"runs={tmp_path}/run-*", "--resamples", 999, *scoring]
    systems = run_json("analysis", "compare", base, base, better, *options)["systems"]
    assert [s["name"] for s in systems] == [str(base), f"{base} (2)", str(better), "runs"]
    assert [s["p_value"] for s in systems[:3]] == [None, 1, 0.003]
    assert systems[3]["score"] == pytest.approx(np.mean(systems[3]["runs"]))
    assert all(s["interval"][0] < s["score"] < s["interval"][1] for s in systems)
    assert "No file matches" in refusal("analysis", "compare", base, "--system", "x=no*", *scoring)


def test_sentence_scores_written_by_one_command_are_compared_by_the_next(tmp_path, scoring):
    for name, share in [("a", 0.3), ("b", 0.2)]:
        output = write(tmp_path / name, damaged(share, 1))
        run("analysis", "score", output, *scoring, "--sentences", "-o", tmp_path / f"{name}.bleu")
    files = [tmp_path / "a.bleu", tmp_path / "b.bleu"]
    _, system = run_json("analysis", "compare", *files, "--scores", "--resamples", 200)["systems"]
    bleu = BLEU(effective_order=True)
    pairs = zip(damaged(0.2, 1), REFERENCE, strict=True)
    expected = [bleu.sentence_score(line, [reference]).score for line, reference in pairs]
    assert analysis.read_scores(files[1]) == [expected]
    assert system["score"] == pytest.approx(np.mean(expected))
    assert system["p_value"] < 0.01


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
@pytest.mark.parametrize("shares", [(0.05, 0.7), (0, 0), (0,), (1, 0.9)])
def test_an_interval_stays_within_the_metrics_range(name, shares):
    metric = analysis.Scoring("en").metric(name)
    runs = [metric.measure(damaged(share, 1)[:30], REFERENCE[:30]) for share in shares]
    others = [metric.measure(damaged(share, 2)[:30], REFERENCE[:30]) for share in (0.1, 0.8)]
    most = np.inf if name == "ter" else 100
    systems = compare({"a": runs, "b": others}, resamples=100).systems
    assert all(0 <= s.interval[0] <= s.score <= s.interval[1] <= most for s in systems)
    low, high = systems[1].delta_interval
    assert -most <= low <= systems[1].delta <= high <= most


def test_each_metric_gives_its_own_comparison(tmp_path, scoring):
    files = [write(tmp_path / str(share), damaged(share, 1)) for share in (0.3, 0.2)]
    command = ["analysis", "compare", *files, *scoring, "--resamples", 100]
    both = ["--metric", "chrf", "--metric", "ter"]
    found = run_json(*command, *both, "--table", tmp_path / "table.md")
    for name in ("chrf", "ter"):
        assert found["metrics"][name]["systems"] == run_json(*command, "--metric", name)["systems"]
    assert found["systems"] == found["metrics"]["chrf"]["systems"]
    assert (tmp_path / "table.md").read_text().startswith("| System | chrF2 | TER |")
    text = run(*command, *both)
    assert "chrF2 (nrefs" in text
    assert "Lower TER is better" in text


def test_a_test_that_would_not_be_used_is_refused(tmp_path, scoring):
    for seed in (1, 2):
        write(tmp_path / f"run-{seed}", damaged(0.3, seed))
    systems = [tmp_path / "run-1", "--system", f"runs={tmp_path}/run-*"]
    message = refusal("analysis", "compare", *systems, *scoring, "--test", "bootstrap")
    assert "--test has no effect" in message


@pytest.mark.parametrize("test", ["randomization", "bootstrap"])
def test_groups_of_sentences_give_the_findings_of_single_ones(test, monkeypatch):
    rng = np.random.default_rng(2)
    # Sorted, so that groups of neighbours would vary more than random ones.
    first = np.sort(rng.exponential(10, 5003))
    gains = np.sort(rng.normal(0, 3, len(first)))
    second = first + gains - gains.mean() + 0.06
    measured = {"a": Measurement.of_scores(first), "b": Measurement.of_scores(second)}
    single = compare(measured, test=test, resamples=2000).systems[1]
    monkeypatch.setattr(significance, "MAX_UNITS", 1000)
    grouped = compare(measured, test=test, resamples=2000).systems[1]
    assert 0.05 < single.p_value < 0.5
    assert grouped.score == single.score
    assert grouped.interval != single.interval
    assert grouped.p_value == pytest.approx(single.p_value, abs=0.04)
    for name in ("interval", "delta_interval"):
        assert np.ptp(getattr(grouped, name)) == pytest.approx(np.ptp(getattr(single, name)), 0.1)
