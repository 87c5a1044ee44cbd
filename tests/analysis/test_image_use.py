import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmtkit import Corpus, analysis, models
from mmtkit.core import InputError, image_id, read_lines
from tests.support import read, refusal, run, run_json, write


@given(
    st.lists(st.integers(0, 5), min_size=2).filter(lambda n: len(set(n)) > 1), st.integers(0, 99)
)
def test_no_line_keeps_its_image_even_when_lines_share_one(pictures, seed):
    names = [f"{picture}.jpg#{line}" for line, picture in enumerate(pictures)]
    right, wrong = (
        list(map(image_id, images))
        for images in (names, analysis.wrong_images(names, np.random.default_rng(seed)))
    )
    assert all(a != b for a, b in zip(right, wrong, strict=True))
    assert set(right) == set(wrong)


def test_one_image_cannot_be_shuffled():
    with pytest.raises(InputError, match="at least two"):
        analysis.wrong_images(["1.jpg#0", "1.jpg#1"], np.random.default_rng(0))


def test_shuffles_are_averaged_before_one_wilcoxon_test():
    right, *wrong = np.random.default_rng(0).normal([[0.3], [0], [0], [0]], size=(4, 50))
    found, gains = analysis.awareness(right, *wrong), right - np.mean(wrong, 0)
    assert found.awareness == pytest.approx(gains.mean())
    assert found.p_value == stats.wilcoxon(gains, alternative="greater").pvalue


@pytest.fixture
def probe(scene_model, scenes):
    def arguments(name, arch, data=scenes.folder / "test"):
        return [
            "analysis",
            name,
            scene_model(arch),
            "--data",
            data,
            "--features",
            scenes.store.folder,
        ]

    return arguments


def test_a_model_that_needs_the_picture_is_found_aware(probe, scenes):
    result = run_json(*probe("image-use", "gated"), "--data", scenes.folder / "val")
    assert result["n"] == len(scenes.test) + len(scenes.val)
    assert result["awareness"] > 1
    assert result["p_value"] < 0.001
    assert result["right_images"]["score"] > result["wrong_images"]["score"] + 10
    assert 0 < result["mean_gate"] < 1


def test_a_model_that_ignores_the_picture_has_awareness_0_and_p_1(probe, scene_model, scenes):
    result = run_json(*probe("image-use", "transformer"))
    assert (result["awareness"], result["p_value"]) == (0, 1)
    blind = models.load(scene_model("gated"), features=scenes.store)
    blind.network.image_projection.weight.data.zero_()
    found = analysis.image_use(blind, scenes.test, shuffles=2)
    assert (found.awareness, found.p_value) == (0, 1)


@pytest.mark.parametrize("metric", [analysis.Chrf(), analysis.Ter("de")])
def test_any_translator_can_be_probed_by_its_outputs(metric):
    class ReadsFileNames:
        src, tgt, uses_images = "en", "de", True

        def translate(self, sentences, image_ids=None):
            return list(image_ids)

    names = [f"Tier{number}" for number in range(12)]
    corpus = Corpus.from_columns({"en": ["animal"] * 12, "de": names}, names)
    assert analysis.image_use(ReadsFileNames(), corpus, metric=metric).p_value < 0.001


def test_another_toolkits_scores_give_the_same_awareness(probe, scene_model, scenes, tmp_path):
    test = scenes.folder / "test"
    run("analysis", "shuffle-images", "-i", f"{test}.images", "-o", tmp_path / "wrong.images")
    for name, images in [("right", f"{test}.images"), ("wrong", tmp_path / "wrong.images")]:
        files = ["-i", f"{test}.ja", "--targets", f"{test}.en", "-o", tmp_path / name]
        seeing = ["--images", images, "--features", scenes.store.folder]
        run("models", "score", scene_model("gated"), *files, *seeing)
    flags = ["--scores-right", tmp_path / "right", "--scores-wrong", tmp_path / "wrong"]
    direct = run_json(*probe("image-use", "gated"), "--shuffles", 1)
    from_files = run_json("analysis", "image-use", *flags)
    assert from_files["awareness"] == pytest.approx(direct["awareness"], abs=1e-4)
    assert "Give MODEL" in refusal("analysis", "image-use", *flags[:2])


def test_contrastive_accuracy_is_a_half_without_the_picture(probe, scenes, tmp_path):
    by_source = {}
    for row in zip(scenes.train["ja"], scenes.train["en"], scenes.train.images, strict=True):
        by_source.setdefault(row[0], []).append(row)
    pairs = [
        (rows[0], next(r for r in rows if ("red" in r[1].split()) != ("red" in rows[0][1].split())))
        for rows in by_source.values()
    ]
    lines = [(a[0], a[1], b[1], a[2]) for pair in pairs for a, b in (pair, pair[::-1])]
    names = ["src.ja", "correct.en", "incorrect.en", "img.order"]
    for name, column in zip(names, zip(*lines, strict=True), strict=True):
        write(tmp_path / name, column)
    assert run_json(*probe("contrastive", "transformer", tmp_path))["accuracy"] == 0.5
    assert run_json(*probe("contrastive", "gated", tmp_path))["accuracy"] > 0.9


def test_commute_is_read_as_it_is_published(data):
    class PrefersShortWords:
        def log_probs(self, sources, targets, image_ids=None):
            return [-np.array([len(word) for word in text.split()]) for text in targets]

    folder = data / "commute" / "en-de"
    found = analysis.contrastive_accuracy(PrefersShortWords(), folder, "en", "de")
    assert found.n == len(list(read_lines(folder / "src.en"))) == 300
    assert found.ties > 0
    assert found.accuracy == (300 - found.ties) / 2 / 300


def test_gates_and_attention_are_written_line_for_line(probe, scenes, tmp_path):
    run(*probe("inspect", "selective"), "-o", tmp_path / "seen.jsonl")
    entries = list(map(json.loads, read(tmp_path / "seen.jsonl")))
    assert ["".join(entry["tokens"]) for entry in entries] == scenes.test["ja"]
    assert np.shape(entries[0]["attention"]) == (len(entries[0]["gate"]), len(entries[0]["boxes"]))
