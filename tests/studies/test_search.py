import json
import shutil
import time
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmtkit import models, studies
from mmtkit.core import InputError
from mmtkit.studies.search.ranges import Range, Span
from mmtkit.studies.search.trials import Advisor, Trial
from tests.forks import Fork
from tests.support import ROOT, TINY, refusal, run, run_json

pytest.importorskip("optuna")

CONFIG = f"""
src = "ja"
tgt = "en"
train = "train"
valid = "val"
trials = 8

[settings]
{chr(10).join(f"{key} = {value!r}" for key, value in TINY.items())}
max_steps = 24
valid_every = 8
valid_metric = "chrf"
beam = 1

[ranges]
model.dropout = {{ low = 0, high = 0.5 }}
weight_decay = {{ low = 0, high = 1 }}
learning_rate = {{ low = 1e-3, high = 0.1, log = true }}
warmup_steps = {{ low = 1, high = 5 }}
betas = [[0.9, 0.98], [0.8, 0.9]]
"""


def lay_out(scenes, folder, config=CONFIG):
    scenes.train.subset(range(40)).write(folder / "train")
    scenes.val.subset(range(4)).write(folder / "val")
    (folder / "search.toml").write_text(config)
    return ["study", "search", "--config", folder / "search.toml", "-o", folder / "out"]


def trial_files(folder):
    return {path: path.read_text() for path in folder.glob("out/trial/*/trial.json")}


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    arguments = lay_out(scenes, folder)
    return folder, arguments, run_json(*arguments)


def test_each_trial_trains_with_what_it_drew(finished):
    folder, _, result = finished
    first, *others = result["trials"]
    assert first["settings"] == {}
    assert len({json.dumps(trial["settings"]) for trial in others}) == 7
    for trial in others:
        drawn, model = trial["settings"], folder / "out/trial" / trial["trial"] / "model"
        used = json.loads((model / "training.json").read_text())["settings"]
        assert drawn == {name: used[name.split(".")[0]][name.split(".")[1]] for name in drawn}
        assert trial["score"]["score"] == models.read_summary(model)["valid_metric"]["score"]
        assert 0 < drawn["training.weight_decay"] < 1  # though its ends are whole numbers
        assert drawn["training.warmup_steps"] in range(1, 6)


def test_the_best_config_trains_the_best_model_again(finished, tmp_path):
    folder, _, result = finished
    scores = [trial["score"]["score"] for trial in result["trials"]]
    assert result["best"]["score"]["score"] == max(scores) > min(scores)
    data = "--train", folder / "train", "--valid", folder / "val", "--src", "ja", "--tgt", "en"
    run("models", "train", *data, "--config", folder / "out/report/best.toml", "-o", tmp_path / "m")
    best = folder / "out/trial" / result["best"]["trial"] / "model"
    ours, theirs = (json.loads((p / "training.json").read_text()) for p in (tmp_path / "m", best))
    assert ours["settings"] == theirs["settings"]

    system = studies.System(config=folder / "out/report/best.toml")
    shared = {"src": "ja", "tgt": "en", "train": folder / "train", "valid": folder / "val"}
    grid = studies.Grid(**shared, tests={"val": folder / "val"}, systems={"best": system})
    recipe = grid.plan(tmp_path / "grid")["train/best/1"].settings["recipe"]
    assert recipe["training"] == theirs["settings"]["training"]


def test_a_killed_search_ends_with_the_trials_of_an_unbroken_one(finished, tmp_path):
    folder, _, expected = finished
    copy = shutil.copytree(folder, tmp_path / "copy")
    arguments = ["study", "search", "--config", copy / "search.toml", "-o", copy / "out"]
    for name in ("trial/6", "trial/7", "trial/8", "report"):
        shutil.rmtree(copy / "out" / name)
    with Fork(*arguments) as process:  # which is killed when the block ends
        while not ((trial := Trial.read(copy / "out/trial/6")) and len(trial.curve) > 1):
            assert process.poll() is None
            time.sleep(0.002)

    def findings(result):
        return [{**trial, "seconds": None} for trial in result["trials"]]

    assert findings(run_json(*arguments)) == findings(expected)


def test_more_trials_keep_the_old_ones_and_other_ranges_do_not_learn_from_them(finished, tmp_path):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    arguments = ["study", "search", "--config", copy / "search.toml", "-o", copy / "out"]
    before = trial_files(copy)
    (copy / "search.toml").write_text(CONFIG.replace("trials = 8", "trials = 9"))
    assert len(run_json(*arguments)["trials"]) == 9
    assert before.items() < trial_files(copy).items()

    other = CONFIG.replace("trials = 8", "trials = 2").partition("[ranges]")[0]
    (copy / "search.toml").write_text(f"{other}[ranges]\nheads = [1, 4]")
    assert list(run_json(*arguments)["trials"][1]["settings"]) == ["model.heads"]


def test_a_worker_leaves_alone_the_trial_that_another_runs(scenes, tmp_path, monkeypatch):
    lay_out(scenes, tmp_path, CONFIG.replace("trials = 8", "trials = 3"))
    search, train, seen = studies.Search.read(tmp_path / "search.toml"), models.train, {}

    def train_beside_a_second_worker(*corpora, **options):
        if options["out"].parent.name == "2":
            other = search.plan(tmp_path / "out")
            seen.update({name: status.state for name, status in other.status().items()})
            other.run("trial/3")
        return train(*corpora, **options)

    monkeypatch.setattr(models, "train", train_beside_a_second_worker)
    assert {status.state for status in search.plan(tmp_path / "out").run().values()} == {"done"}
    assert (seen["trial/2"], seen["trial/3"]) == ("running", "ready")
    assert len({text.partition('"state"')[0] for text in trial_files(tmp_path).values()}) == 3


def test_a_hopeless_trial_stops_and_a_diverging_one_is_a_finding(scenes, tmp_path, monkeypatch):
    ranges = "[ranges]\nlearning_rate = [1e30, 1e31]"
    config = CONFIG.replace("trials = 8", "trials = 2").partition("[ranges]")[0] + ranges
    monkeypatch.setattr(Advisor, "is_hopeless", lambda self, curve: 16 in curve)
    first, second = run_json(*lay_out(scenes, tmp_path, config))["trials"]
    assert (first["state"], list(first["curve"])) == ("pruned", ["8", "16"])
    assert (second["state"], second["score"]) == ("failed", None)
    assert "not finite" in second["error"]
    best = tomllib.loads((tmp_path / "out/report/best.toml").read_text())
    assert "learning_rate" not in best["training"]


def test_settings_that_come_again_are_not_trained_again(scenes, tmp_path):
    config = CONFIG.replace("trials = 8", "trials = 5").partition("[ranges]")[0]
    result = run_json(*lay_out(scenes, tmp_path, f"{config}[ranges]\nheads = [1, 4]"))
    assert all(trial["score"] for trial in result["trials"])
    assert len(list(tmp_path.glob("out/trial/*/model"))) <= 3
    assert (tmp_path / "out/trial" / result["best"]["trial"] / "model").exists()


def ended(settings, score, curve=(), *, rising=True):
    return Trial(
        "key", settings, "complete", dict(curve), {"score": score, "higher_is_better": rising}
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_pruning_goes_by_the_median_and_spares_the_first_validation(sign):
    others = [ended({}, sign * n, {1: sign * n, 2: sign * n}, rising=sign > 0) for n in range(1, 6)]
    advisor = Advisor({}, others)
    assert advisor.is_hopeless({1: 0, 2: sign * 2.9})
    assert not advisor.is_hopeless({1: 0, 2: sign * 3.1})
    assert not advisor.is_hopeless({1: 0})
    assert not Advisor({}, others[:4]).is_hopeless({1: 0, 2: 0})


@pytest.mark.parametrize("sign", [1, -1])
def test_the_draws_close_in_on_the_best_value(sign):
    ranges, trials = {"x": Range(Span(low=0, high=1))}, []
    for number in range(30):
        drawn = Advisor(ranges, trials).propose(1, number)
        trials.append(ended(drawn, -sign * abs(drawn["x"] - 0.8), rising=sign > 0))
    assert sum(abs(trial.settings["x"] - 0.8) < 0.15 for trial in trials[15:]) >= 10


@settings(max_examples=25)
@given(st.floats(1e-6, 1e3), st.floats(1.0001, 100), st.booleans(), st.integers(0, 99))
def test_a_draw_stays_within_its_span(low, ratio, log, seed):
    ranges = {"x": Range(Span(low=low, high=low * ratio, log=log))}
    assert low <= Advisor(ranges, []).propose(seed, 2)["x"] <= low * ratio


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials = 8", 'tests = { test = "test" }', "never reads a test set"),
        ("model.dropout", "droput", "Did you mean 'dropout'"),
        ("high = 0.5", "high = 1.5", "ranges.model.dropout: Setting model.dropout = 1.5"),
        ("high = 0.5", "high = 0", "low must be below high"),
        ("high = 0.5", "high = 0.5, log = true", "low must be above 0"),
        ("high = 0.5", "hi = 0.5", "Did you mean 'ranges.model.dropout.high'"),
        ("high = 5", "high = 5.5", "valid integer"),
        ("betas = [[0.9, 0.98], [0.8, 0.9]]", "dropout = [0, 0.1]", "has a range already"),
        ("[[0.9, 0.98], [0.8, 0.9]]", "0.9", "goes in settings"),
        ("betas = [[0.9, 0.98], [0.8, 0.9]]", 'valid_metric = ["bleu", "ter"]', "one metric"),
    ],
)
def test_a_wrong_config_is_refused_before_any_trial(scenes, tmp_path, old, new, message):
    assert message in refusal(*lay_out(scenes, tmp_path, CONFIG.replace(old, new)))
    assert not (tmp_path / "out").exists()


def test_from_python_too_it_takes_no_test_set():
    with pytest.raises(InputError, match="never reads a test set"):
        studies.Search(src="en", tgt="de", train="t", valid="v", ranges={"a": [1, 2]}, tests={})


def test_the_example_config_is_valid(data, tmp_path):
    assert len(studies.Search.read(ROOT / "examples/search.toml").plan(tmp_path).steps) == 13
