import json
import shutil

import numpy as np
import pytest

from mmtkit import Corpus, features, models, studies
from mmtkit.core import InputError
from mmtkit.core.settings import read_toml
from tests.support import ROOT, TINY, read, run, write
from tests.tiny_chat import build_chat_model
from tests.tiny_translators import build_translator

transformers = pytest.importorskip("transformers")

CONFIG = """
src = "en"
tgt = "de"
train = "train"
valid = "val"
tests = { test = "test" }
features = "store"
image_dir = "images"
seeds = [1, 2]
resamples = 200
settings = { max_steps = 2, beam = 1 }

[systems]
base = { model = "hf:base", settings = { beam = 2 } }
reranked = { model = "lora", rerank = "siglip2", rerank_weight = 2 }
lora = { init = "hf:base" }
chat = { model = "hf:chat", prompt = "{text}" }
blind = { model = "hf:chat", pictures = false }
guided = { model = "zero", guidance = 0, settings = { beam = 2 } }
zero = { init = "hf:base", arch = "visual-adapters", objective = "zerommt", train = "captions" }
"""


class PrefersLongTexts:
    def fit(self, texts, pictures):
        return np.array([100 * len(text) for text in texts], np.float32)


def build_base(folder, end_bias):
    """Its translations must end, or ZeroMMT would have no targets."""
    build_translator("marian", folder)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    network.final_logits_bias[0, network.config.eos_token_id] = end_bias
    network.save_pretrained(folder)


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained-grid")
    for name in ("store", "images"):
        shutil.copytree(scenes.folder / name, folder / name)
    for name, corpus, rows in (
        ("train", scenes.train, 8),
        ("val", scenes.val, 2),
        ("test", scenes.test, 2),
    ):
        lines, images = corpus["en"][:rows], corpus.images[:rows]
        texts = {"en": lines, "de": [line[::-1] for line in lines]}
        Corpus.from_columns(texts, images).write(folder / name)
    Corpus.read(folder / "train", ["en"]).write(folder / "captions")
    build_base(folder / "base", end_bias=3)
    build_chat_model(folder / "chat")
    (folder / "grid.toml").write_text(CONFIG)
    return folder


def test_a_grid_judges_models_as_they_are_tuned_guided_and_reranked(folder, monkeypatch):
    monkeypatch.setattr(features, "make_matcher", lambda name, device="auto": PrefersLongTexts())
    out, test = folder / "out", Corpus.read(folder / "test", ["en"])
    run("study", "grid", "--config", folder / "grid.toml", "-o", out)

    def output(name):
        return read(out / "translate" / name / "test" / "output.de")

    pair, pictures = {"src": "en", "tgt": "de"}, folder / "images"
    base = models.load(f"hf:{folder}/base", **pair, beam=2)
    assert output("base") == base.translate(test["en"]) == output("guided/2")
    chat = models.load(f"hf:{folder}/chat", **pair, features=pictures, prompt="{text}")
    assert output("chat") == chat.translate(test["en"], test.images) != output("blind")
    lora = models.load(out / "train/lora/2", beam=1)
    reranked = models.rerank(lora, pictures=pictures, weight=2)
    assert output("reranked/2") == reranked.translate(test["en"], test.images)
    assert sorted(path.name for path in (out / "train").iterdir()) == ["lora", "zero"]
    results = json.loads((out / "report/results.json").read_text())
    assert not results["failed"]
    probed = [label.split()[0] for label in results["image_use"]]
    assert probed == ["reranked", "chat", "guided", "zero"]

    def to_do():
        listed = run("study", "grid", "--config", folder / "grid.toml", "-o", out, "--list")
        return {line.split("\t")[0] for line in listed.splitlines() if "\tready" in line}

    assert not to_do()
    (folder / "grid.toml").write_text(CONFIG.replace("rerank_weight = 2", "rerank_weight = 3"))
    assert {name.split("/")[1] for name in to_do()} == {"reranked"}
    build_base(folder / "base", end_bias=4)
    assert {"translate/base/test", "train/lora/1"} <= to_do()


def test_a_small_form_of_the_example_gives_a_papers_table(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(features, "make_matcher", lambda name, device="auto": PrefersLongTexts())
    test, commute = Corpus.read(folder / "test", ["en", "de"]), tmp_path / "commute"
    commute.mkdir()
    texts = {"src.en": test["en"][:1] * 2, "correct.de": test["de"], "img.order": test.images}
    for name, lines in (texts | {"incorrect.de": test["de"][::-1]}).items():
        write(commute / name, lines)
    config = read_toml(ROOT / "examples/table.toml")
    config |= {"base": folder, "train": "train", "valid": "val", "image_dir": "images"}
    config |= {"settings": {"max_steps": 2, "beam": 1}, "resamples": 200}
    config["tests"]["test2016"] = "test"
    config["tests"]["commute"] |= {"contrastive": commute, "image_dir": "images"}
    config["systems"]["t5-tuned"]["init"] = "hf:base"
    config["systems"]["from-scratch"]["settings"] = TINY
    config["systems"]["flan-t5"]["outputs"] = {"test2016": "test.de", "commute": "test.de"}
    statuses = studies.Grid.parse(config).plan(tmp_path / "out").run()
    assert {status.state for status in statuses.values()} == {"done"}

    _, _, header, _, *rows, _, _, note = read(tmp_path / "out/report/scores.tex")
    columns = ["test2016 BLEU", "test2016 chrF2", "test2016 RIBES"]
    columns += ["commute translated accuracy", "commute ranked accuracy"]
    assert header == " & ".join(["System", *columns]) + r" \\"
    assert [row.split()[0] for row in rows] == list(config["systems"])
    assert rows[-1].startswith("flan-t5 & 100.00 & 100.00 & 1.0000 & 100.00 &")
    assert "differs from the first row" in note
    page = (tmp_path / "out/report/report.html").read_text()
    assert all(text in page for text in [*columns, *config["systems"]])


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"model": "base"}, "Name it as hf:"),
        ({"model": "only"}, "is not trained here"),
        ({"model": "hf:./gone"}, "no folder"),
        ({"model": "hf:base", "tune": "lora"}, "tune has no effect"),
        ({"model": "hf:base", "settings": {"dropout": 0}}, "Unknown search setting"),
        ({"model": "hf:base", "prompt": "{text}"}, "prompt has no effect"),
        ({"model": "hf:base", "lexicon": "words"}, "without rerank"),
        ({"model": "hf:base", "rerank": "siglip"}, "Did you mean 'siglip2'"),
        ({"model": "hf:base", "rerank": "siglip2", "lexicon": "words"}, "There is no"),
        ({"model": "hf:chat", "prompt": "Translate."}, "must have {text}"),
        ({"model": "hf:chat", "rerank": "siglip2", "lexicon": "words"}, "cannot take a lexicon"),
        ({"init": "base"}, "hf:NAME"),
        ({"init": "hf:chat"}, "needs a translator"),
        ({"init": "hf:base", "arch": "gated"}, "goes with tune"),
        ({"init": "hf:base", "objective": "vgamt"}, "objective has no effect"),
        ({"init": "hf:base", "guidance": 2}, "guidance has no effect"),
        ({"tune": "lora"}, "goes with tune"),
    ],
)
def test_a_wrong_system_is_refused_before_any_step(folder, tmp_path, system, message):
    grid = studies.Grid.read(folder / "grid.toml")
    with pytest.raises(InputError, match=message):
        grid.model_copy(update={"systems": {"only": studies.System(**system)}}).plan(tmp_path)
