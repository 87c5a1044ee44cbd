"""Hugging Face, vision-language and reranked models, in every command that names a model."""

import json
import shutil

import numpy as np
import pytest
import torch

from mmtkit import Corpus, analysis, features, models
from tests.support import read, refusal, run, run_json, write
from tests.tiny_chat import build_chat_model
from tests.tiny_translators import SOURCES, TARGETS, build_translator

pytest.importorskip("transformers")

PAIR = ["--src", "en", "--tgt", "de"]
KINDS = ["t5", "chat", "chat with pictures", "reranked t5", "reranked chat"]


class ArbitraryMatcher:
    def fit(self, texts, pictures):
        pairs = zip(texts, pictures, strict=True)
        seeds = [[*text.encode(), int(np.sum(picture))] for text, picture in pairs]
        return np.array([np.random.default_rng(seed).normal(0, 50) for seed in seeds], np.float32)


@pytest.fixture(autouse=True)
def matcher(monkeypatch):
    monkeypatch.setattr(features, "make_matcher", lambda name, device="auto": ArbitraryMatcher())


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    return {"t5": build_translator("t5", root / "t5"), "chat": build_chat_model(root / "chat")}


@pytest.fixture(scope="module")
def data(scenes, tmp_path_factory):
    """A corpus `test`, its `pictures`, and the same lines in CoMMuTE's layout."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "pictures").mkdir()
    images = [f"{number}.png" for number in range(len(SOURCES))]
    for picture, name in zip(
        sorted((scenes.folder / "images").rglob("*.png")), images, strict=False
    ):
        shutil.copy(picture, folder / "pictures" / name)
    Corpus.from_columns({"en": SOURCES, "de": TARGETS}, images).write(folder / "test")
    write(folder / "src.en", [SOURCES[1], SOURCES[1], SOURCES[3], SOURCES[3]])
    write(folder / "correct.de", TARGETS)
    write(folder / "incorrect.de", [TARGETS[row] for row in (1, 0, 3, 2)])
    write(folder / "img.order", images)
    return folder


class Named:
    """One model as a command is given it, and as Python opens it."""

    def __init__(self, kind, names, data):
        self.name = names["chat" if "chat" in kind else "t5"]
        pictures = data / "pictures" if " " in kind else None
        self.flags = ["--image-dir", pictures] if pictures else []
        prompt = None
        if "chat" in kind:
            prompt = "{tgt}: {text}"
            self.flags += ["--prompt", prompt]
        self.model = models.load(self.name, src="en", tgt="de", features=pictures, prompt=prompt)
        if "reranked" in kind:
            self.flags += ["--rerank", "siglip2", "--rerank-weight", 2]
            self.model = models.rerank(self.model, pictures=pictures, weight=2)
        self.images = read(data / "test.images") if pictures else None
        self.listed = ["--images", data / "test.images"] if pictures else []


@pytest.fixture(params=KINDS)
def named(request, names, data):
    return Named(request.param, names, data)


def test_translate_and_score_give_what_python_gives(named, data):
    given = [named.name, *PAIR, "-i", data / "test.en", *named.flags, *named.listed]
    expected = named.model.translate(SOURCES, named.images)
    assert run("models", "translate", *given).split("\n")[:-1] == expected
    listed = [
        line.split("\t") for line in run("models", "translate", *given, "--nbest", 2).split("\n")
    ]
    best = named.model.nbest(SOURCES, named.images, 2)
    assert [row[2] for row in listed[:-1]] == [t.text for found in best for t in found]
    scores = run_json("models", "score", *given, "--targets", data / "test.de")["log_probs"]
    totals = [found.sum() for found in named.model.log_probs(SOURCES, TARGETS, named.images)]
    assert scores == pytest.approx(totals, abs=1e-3)


@pytest.mark.parametrize("named", KINDS[2:], indirect=True)
def test_one_picture_file_counts_as_it_does_in_a_folder(named, data):
    flags = [*named.flags[2:], "--text", SOURCES[1], "--image", data / "pictures" / "1.png"]
    found = run("models", "translate", named.name, *PAIR, *flags)
    assert found == named.model.translate(SOURCES[1:2], ["1"])[0] + "\n"


def test_contrastive_takes_the_languages_from_the_folder(named, data, tmp_path):
    flags = ["--data", data, *named.flags, "--translate", "-o", tmp_path / "out"]
    found = run_json("analysis", "contrastive", named.name, *flags)
    expected = analysis.contrastive_accuracy(named.model, data, translate=True)
    assert (found["accuracy"], *found["interval"]) == (expected.accuracy, *expected.interval)
    assert found["translated_accuracy"] == expected.translated.accuracy
    assert found["bleu"]["score"] == expected.translated.bleu.score
    assert read(tmp_path / "out") == expected.translated.translations


@pytest.mark.parametrize("named", ["chat", "chat with pictures", "reranked t5"], indirect=True)
def test_image_use_finds_whether_the_picture_counts(named, data):
    flags = ["--data", data / "test", *named.flags, "--shuffles", 1]
    found = run_json("analysis", "image-use", named.name, *PAIR, *flags)
    assert (found["awareness"] != 0) == bool(named.images)


def test_a_strategy_gives_a_model_its_direction(named, data, tmp_path):
    back = "multimodal-back-translate" if named.images else "back-translate"
    for strategy, pair in [(back, ["--src", "de", "--tgt", "en"]), ("forward-translate", PAIR)]:
        flags = ["--data", data / "test", "--translator", named.name, *named.flags]
        run("augment", strategy, *pair, *flags, "-o", tmp_path / strategy)
        assert read(tmp_path / f"{strategy}.de") == named.model.translate(SOURCES, named.images)


@pytest.mark.parametrize("pair", [PAIR, ["--src", "de", "--tgt", "en"]])
def test_a_filter_scores_in_the_direction_that_the_model_knows(names, data, tmp_path, pair):
    flags = ["--data", data / "test", "--scorer", names["t5"], "--keep-best", 0.25]
    run("augment", "filter", *pair, *flags, "-o", tmp_path / "kept")
    scores = models.load(names["t5"], src="en", tgt="de").log_probs(SOURCES, TARGETS)
    assert read(tmp_path / "kept.en") == [SOURCES[np.argmax([found.mean() for found in scores])]]


def test_the_matcher_filters_by_the_worse_side(data, tmp_path):
    pictures = list(map(features.PictureFolder(data / "pictures").open, read(data / "test.images")))
    fits = np.minimum(*(ArbitraryMatcher().fit(texts, pictures) for texts in (SOURCES, TARGETS)))
    expected = [line for line, fit in zip(SOURCES, fits, strict=True) if fit > np.median(fits)]
    command = ["augment", "filter", "--data", data / "test", *PAIR, "-o", tmp_path / "kept"]
    flags = ["--matcher", "siglip2", "--image-dir", data / "pictures", "--force"]
    for test in (["--min-fit", np.median(fits)], ["--keep-fittest", 0.5]):
        run(*command, *flags, *test)
        assert read(tmp_path / "kept.en") == expected
    assert json.loads((tmp_path / "kept.json").read_text())["made_by"]["matcher"] == "siglip2"
    assert "--matcher needs" in refusal(*command, *flags)
    assert "--min-fit has no effect" in refusal(*command, "--min-fit", 0)
    assert "test.images:1" in refusal(*command, *flags, "--min-fit", 0, "--image-dir", tmp_path)


def test_explain_shows_what_the_picture_changed(names, data):
    named = Named("reranked t5", names, data)
    given = [named.name, *PAIR, "-i", data / "test.en", *named.flags, *named.listed]
    lines = run("models", "translate", *given, "--explain").split("\n")[:-1]
    texts, without, changes = map(list, zip(*(line.split("\t") for line in lines), strict=True))
    assert texts == named.model.translate(SOURCES, named.images) != without
    assert [bool(found) for found in changes] == [
        a != b for a, b in zip(texts, without, strict=True)
    ]


def test_a_model_reads_its_store_while_the_matcher_reads_the_pictures(scenes, scene_model):
    folder, pictures = scene_model("gated"), scenes.folder / "images"
    given = ["-i", scenes.folder / "val.ja", "--images", scenes.folder / "val.images"]
    given += ["--features", scenes.store.folder, "--image-dir", pictures]
    model = models.rerank(models.load(folder, features=scenes.store), pictures=pictures)
    found = run("models", "translate", folder, *given, "--rerank", "siglip2")
    assert found.splitlines() == model.translate(scenes.val["ja"], scenes.val.images)
    assert "not both" in refusal("models", "translate", folder, *given)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("models translate {t5} --text a", "--src and --tgt"),
        ("{translate} --lexicon words", "--lexicon has no effect without --rerank"),
        ("{translate} --rerank-weight 1", "--rerank-weight has no effect"),
        ("{translate} --explain", "--explain has no effect"),
        ("{translate} --rerank siglip2 --explain --nbest 2", "--nbest has no effect"),
        ("{translate} --rerank siglip2", "--image FILE"),
        ("{translate} --prompt {{text}}", "vision-language"),
        ("{translate} --guidance 2", "visual-adapters"),
        ("{translate} {chat}", "cannot be in an ensemble"),
        ("models translate {chat} {pair} -i {test}.en --images {test}.images", "--image-dir"),
        ("models score {t5} {pair} --targets x --rerank siglip2 --lexicon x", "no effect"),
        ("analysis inspect {chat} {pair} --data {test}", "no gates or attention"),
        ("analysis inspect {t5} {pair} --data {test} --rerank siglip2", "no effect"),
        ("analysis report a --model a={t5} -o page.html", "an hf: model has neither"),
        ("analysis contrastive {t5} --data {data} --beam 2", "without --translate"),
        ("analysis contrastive {t5} --data {data} --shuffle", "reads no pictures"),
        ("analysis contrastive {t5} --data {data} --tgt fr", "only"),
        ("analysis contrastive {t5} --data {data}/pictures", "one language pair's folder"),
        ("tokenize apply --model {t5} --lang en", "a tokenizer of its own"),
        ("augment joint-caption {pair} --data {test} --tgt-captioner {chat} -o x", "captioner"),
        ("augment filter {pair} --data {test} --guidance 2 -o x", "without --scorer"),
    ],
)
def test_what_cannot_work_is_refused(names, data, command, message):
    values = names | {"pair": " ".join(PAIR), "data": data, "test": data / "test"}
    values["translate"] = "models translate {t5} {pair} --text a".format(**values)
    assert message in refusal(*command.format(**values).split())


def test_too_little_memory_gets_a_remedy(names, monkeypatch):
    def on_a_gpu():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    def fail_by(cause):
        monkeypatch.setattr(models, "load", lambda *_, **__: cause())
        return refusal("models", "translate", names["t5"], *PAIR, "--text", "a")

    assert "This machine has too little free memory" in fail_by(lambda: torch.empty(2**60))
    assert "--device cpu" in fail_by(on_a_gpu)
    with pytest.raises(RuntimeError, match="size"):
        fail_by(lambda: torch.ones(2) + torch.ones(3))
