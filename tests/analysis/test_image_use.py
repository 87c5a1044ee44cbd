import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmtkit import Corpus, analysis, models
from mmtkit.analysis.reporting.findings import image_use_table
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


def test_each_sentence_shows_what_its_picture_does(probe, scene_model, scenes, tmp_path):
    model, test = models.load(scene_model("gated"), features=scenes.store), scenes.val
    corpus = Corpus.from_columns(
        {lang: ["", *test[lang]] for lang in ("ja", "en")}, ["", *test.images]
    )
    result = analysis.image_use(model, corpus, shuffles=1)
    table = pd.DataFrame(result.records())
    assert table["line"].tolist() == list(range(2, len(corpus) + 1))
    totals = []
    for images, translations in [("image", "translation"), ("wrong_image", "wrong_translation")]:
        assert table[translations].tolist() == model.translate(test["ja"], table[images])
        totals.append([p.sum() for p in model.log_probs(test["ja"], test["en"], table[images])])
    assert table["change"].tolist() == pytest.approx(np.subtract(*totals), abs=1e-3)
    assert table["change"].mean() == pytest.approx(result.awareness)
    assert f"{result.awareness:.3f}" in result._repr_html_()
    assert analysis.ImageUse.from_dict(json.loads(json.dumps(asdict(result)))) == result

    flags = ["--shuffles", 1, "--table", tmp_path / "use.csv"]
    assert "sentences" not in run_json(*probe("image-use", "gated", scenes.folder / "val"), *flags)
    written = pd.read_csv(tmp_path / "use.csv")["Change"].tolist()
    assert written == pytest.approx(sorted(table["change"], reverse=True), abs=1e-3)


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


@pytest.fixture
def commute(scenes, tmp_path):
    """Pairs of scenes that share their source, in CoMMuTE's layout."""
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
    return tmp_path


def test_contrastive_accuracy_is_a_half_without_the_picture(probe, commute):
    assert run_json(*probe("contrastive", "transformer", commute))["accuracy"] == 0.5
    assert run_json(*probe("contrastive", "gated", commute))["accuracy"] > 0.9


def test_every_route_gives_one_contrastive_accuracy(probe, scene_model, scenes, commute):
    # Said twice, a sentence is still likelier for each token than one stray word, but not in all.
    correct = read(commute / "correct.en")
    write(commute / "correct.en", [f"{line} {line}" for line in correct])
    write(commute / "incorrect.en", ["red"] * len(correct))
    direct = run_json(*probe("contrastive", "gated", commute))

    def through_files(*options, piped=False):
        flags = []
        for name in ("correct", "incorrect"):
            path = commute / f"{name}-{len(options)}-{piped}"
            scoring = ["models", "score", scene_model("gated"), "-i", commute / "src.ja", *options]
            scoring += ["--targets", commute / f"{name}.en", "--images", commute / "img.order"]
            scoring += ["--features", scenes.store.folder]
            if piped:
                path.write_text(run(*scoring))
            else:
                run(*scoring, "-o", path)
            flags += [f"--scores-{name}", path]
        return ["analysis", "contrastive", *flags]

    totals = through_files()
    assert run_json(*totals) == direct
    assert analysis.Contrast.of(*analysis.read_scores(*totals[3::2])).accuracy != direct["accuracy"]
    assert run_json(*through_files("--perplexity")) == direct
    assert run_json(*through_files("--perplexity", piped=True)) == direct
    assert "would favour the shorter" in refusal(*through_files(piped=True))
    assert "higher are better" in refusal(*totals, "--better", "lower")


def test_perplexities_count_as_in_commutes_own_script(tmp_path):
    correct, incorrect = np.random.default_rng(0).lognormal([[2], [2.3]], 0.3, (2, 50))
    files = write(tmp_path / "correct", correct), write(tmp_path / "incorrect", incorrect)
    command = ["analysis", "contrastive", "--scores-correct", files[0]]
    command += ["--scores-incorrect", files[1]]
    expected = np.mean(correct < incorrect)
    assert run_json(*command)["accuracy"] == expected > 0.5
    for sign, better in [(-1, "higher"), (0.1, "lower")]:
        for path, scores in zip(files, (correct, incorrect), strict=True):
            write(path, sign * np.log(scores))
        assert "--better" in refusal(*command)
        assert run_json(*command, "--better", better)["accuracy"] == expected
    assert "--features has no effect" in refusal(*command, "--features", "store")


def test_a_models_languages_are_found_under_other_codes(probe, scenes, commute):
    expected = run_json(*probe("contrastive", "gated", commute))
    for path in list(commute.glob("*.[ej][na]")):
        path.rename(path.with_suffix({".en": ".eng", ".ja": ".jpn_Jpan"}[path.suffix]))
    assert run_json(*probe("contrastive", "gated", commute)) == expected
    texts = {"jpn": scenes.val["ja"], "eng": scenes.val["en"]}
    Corpus.from_columns(texts, scenes.val.images).write(commute / "val")
    found, expected = (
        run_json(*probe("image-use", "gated", folder / "val"), "--shuffles", 1)
        for folder in (commute, scenes.folder)
    )
    assert found == expected


def test_scores_with_different_signatures_get_their_own_columns():
    class Copies:
        src, tgt, uses_images = "en", "de", True

        def translate(self, sentences, image_ids=None):
            return sentences

    corpus = Corpus.from_columns({"eng": ["Hund", "Katze"], "deu": ["hund", "katze"]}, ["1", "2"])
    cased, lower = (
        analysis.image_use(Copies(), corpus, metric=analysis.Chrf(lowercase=lowercase))
        for lowercase in (False, True)
    )
    first, second = image_use_table({"cased": [cased], "lower": [lower]}).rows
    assert (first[4], second[1], second[4]) == ("", "", "100.00")
    with pytest.raises(InputError, match="scored alike"):
        image_use_table({"mixed": [cased, lower]})
    ribes = analysis.image_use(Copies(), corpus, metric=analysis.Ribes("de", lowercase=True))
    (row,) = image_use_table({"shut": [replace(ribes, mean_gate=0.00002)]}).rows
    assert (row[1], row[-1]) == ("1.0000", "2.00e-05")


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
