import json

import pytest

from mmtkit import analysis, models
from mmtkit.core import InputError, Score
from mmtkit.core.named_metrics import named_metric
from mmtkit.models.networks import Transformer
from mmtkit.models.training.valid_metric import ValidMetric
from tests.support import TINY_ENCODER, TINY_FLAGS, run, train_tiny

SHORT = {"max_steps": 3, "valid_every": 1, "beam": 1}


class Scripted:
    """Its trial, then three validations of which the first is highest and the second lowest."""

    def __init__(self, higher_is_better, signature="scripted"):
        self.scores, self.rest = iter([0, 3, 1, 2, 0]), (signature, higher_is_better)

    def corpus(self, hypotheses, *references):
        return Score("mine", next(self.scores), *self.rest)

    def sentences(self, hypotheses, *references):
        raise AssertionError("Choosing weights needs no sentence scores.")


def train(scenes, out, arch="transformer", **options):
    return train_tiny(arch, scenes.train, scenes.val, scenes.store, out, SHORT, **options)


@pytest.mark.parametrize(("higher_is_better", "best"), [(True, 1), (False, 2)])
def test_a_users_metric_chooses_the_weights(scenes, tmp_path, higher_is_better, best):
    seen = []
    metric = Scripted(higher_is_better)
    train(scenes, tmp_path, valid_metric=metric, on_validation=lambda _, found: seen.append(found))
    assert [figures["score"] for figures in seen] == [3, 1, 2] and "bleu" in seen[0]
    assert models.read_summary(tmp_path)["best_step"] == best
    with pytest.raises(InputError, match="differs, in: validation metric"):
        train(scenes, tmp_path, valid_metric=Scripted(higher_is_better, "other"), resume=True)


def test_the_command_reports_the_score_that_analysis_gives(scenes, tmp_path):
    data = ["--train", scenes.folder / "train", "--valid", scenes.folder / "val"]
    options = ["--src", "ja", "--tgt", "en", *TINY_FLAGS, "--max-steps", 8, "--set", "beam=1"]
    printed = run("models", "train", *data, *options, "--valid-metric", "chrf", "-o", tmp_path)
    outputs = models.load(tmp_path).translate(scenes.val["ja"])
    assert f"chosen by {analysis.Chrf().corpus(outputs, scenes.val['en'])}" in printed


def test_a_captioner_is_chosen_by_cider(scenes, tmp_path):
    model = train(scenes, tmp_path, "object-relation", valid_metric="cider")
    expected = analysis.Cider("en").corpus(model.caption(scenes.val.images)["en"], scenes.val["en"])
    assert Score(**models.read_summary(tmp_path)["valid_metric"]) == expected


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter", "ribes", "cider"])
def test_a_stray_subword_mark_does_not_end_a_training(name):
    texts = ["a do@@ g", "a cat"], ["a dog", "a cat"]
    with pytest.raises(InputError, match="subword mark"):
        named_metric(name, "en", False, False, None, "cpu").corpus(*texts)
    metric = ValidMetric(name, "cpu").for_outputs(
        "en", tokenized=False, lowercase=False, sources=None
    )
    assert metric.corpus(*texts).score >= 0


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("ribs", "valid_metric: Unknown metric 'ribs'"),
        ("meteor:absent.jar", "There is no .*absent.jar"),
        (analysis.Ribes, "Pass an object"),
        (len, "must be a metric"),
    ],
)
def test_a_wrong_metric_is_refused_before_any_work(scenes, tmp_path, metric, message):
    with pytest.raises(InputError, match=message):
        train(scenes, tmp_path / "model", valid_metric=metric)
    assert not (tmp_path / "model").exists()


def test_pretraining_refuses_one(scenes, tmp_path):
    options = {"src": "ja", "tgt": "en", "settings": TINY_ENCODER | {"valid_metric": "chrf"}}
    with pytest.raises(InputError, match="valid_metric has no effect"):
        models.pretrain(scenes.train, scenes.val, objective="tlm", out=tmp_path, **options)


def test_the_default_is_shown_but_leaves_the_records_of_earlier_trainings_as_they_are():
    for overrides in ({}, {"valid_metric": "bleu"}):
        recipe = models.resolve_recipe(Transformer, 100, overrides=overrides)
        assert "valid_metric" not in json.dumps(recipe.to_dict())
        assert 'valid_metric="bleu"' in str(recipe)
