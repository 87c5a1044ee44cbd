import re
import runpy
import sys

import pytest

from mmtkit import Corpus, models
from mmtkit.core import InputError
from mmtkit.datasets.scenes import COLOURS
from mmtkit.tokenize import Bpe
from tests.forks import Fork
from tests.support import ROOT, TINY_FLAGS, read, run, write

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)

    def output_of(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return output_of


def test_segmentations(example, tmp_path):
    Bpe.learn(["currency"] * 2, 20).save(tmp_path / "codes")
    train = write(tmp_path / "train", ["Shirtless."] * 2)
    test = write(tmp_path / "test", ["Shirtless, with currency."])
    rows = example("segmentations.py", tmp_path / "codes", train, test).splitlines()
    assert [row.split()[0] for row in rows[3:-1]] == ["shirtless", "currency"]


def test_subword_study(example, short_training, scenes, tmp_path):
    assert "r = " in example("subword_study.py", scenes.folder, "en", "ja", tmp_path, 20)
    assert 'id="subwords"' in (tmp_path / "report.html").read_text()


def right_colours(lines, scenes):
    pairs = zip(lines, scenes.test["en"], strict=True)
    return sum(bool({*ours.split()} & {*theirs.split()} & {*COLOURS}) for ours, theirs in pairs)


def test_reranking_with_a_captioner_brings_in_the_colours(example, scene_model, scenes):
    folders = scene_model("transformer"), scene_model("object-relation"), scenes.store.folder
    plain, reranked = (
        example("rerank.py", *folders, scenes.folder / "test", weight).splitlines()
        for weight in (0, 1)
    )
    assert right_colours(reranked, scenes) > right_colours(plain, scenes) + 15


def test_own_fusion_keeps_the_contract_learns_and_loads_again(example, scenes, tmp_path):
    assert "keeps the contract" in example("own_fusion.py")
    data, store = scenes.folder, ("--features", scenes.store.folder)
    run(
        *("models", "train", "--train", data / "train", "--valid", data / "val", *store),
        *("--src", "ja", "--tgt", "en", "--arch", "own_fusion:Modulated", "-o", tmp_path),
        *(*TINY_FLAGS, "--set", "image_width=32", "--set", "dropout=0", "--max-steps", 250),
    )
    inputs = "-i", data / "test.ja", "--images", data / "test.images", *store
    translate = "models", "translate", tmp_path, "--user-module", "own_fusion", *inputs
    with Fork(*translate, "-o", tmp_path / "output") as process:  # which has not seen the module
        assert process.wait() == 0, process.printed()
    lines = read(tmp_path / "output")
    assert right_colours(lines, scenes) >= 0.9 * len(lines)


def test_own_segmenter_travels_with_its_model(example, few_steps, scenes, tmp_path):
    shown = example("own_segmenter.py", scenes.folder, "ja", tmp_path)
    assert shown == "I can see two circle ￭s .\n"
    model = models.load(tmp_path, user_modules=["own_segmenter"])
    assert model.target.segmenter.join(shown.split()) == "I can see two circles."
    with pytest.raises(InputError, match="--user-module own_segmenter"):
        models.load(tmp_path)


def test_own_strategy(example, scene_model, scenes, tmp_path):
    example("own_strategy.py", scene_model("transformer"), scenes.folder / "test", tmp_path / "new")
    made = Corpus.read(tmp_path / "new", ["en", "ja"])
    assert (made["ja"], made.images) == (scenes.test["ja"], scenes.test.images)
    whole = models.load(scene_model("transformer")).translate(made["ja"])
    noisy = [line.removeprefix("<noisy> ").split() for line in made["en"]]
    assert all(set(kept) <= set(line.split()) for kept, line in zip(noisy, whole, strict=True))
    assert 0.8 < sum(map(len, noisy)) / len(" ".join(whole).split()) < 0.97


def test_a_hugging_face_model_back_translates(example, tmp_path):
    write(tmp_path / "spare.en", ["A dog runs.", "", "The house is small."])
    example("hugging_face.py", tmp_path / "spare", "de", tmp_path / "new")
    dog, blank, house = Corpus.read(tmp_path / "new", ["de", "en"])["de"]
    assert ("Hund" in dog, blank, "Haus" in house) == (True, "", True)


def test_the_pipeline_by_hand_needs_the_right_images(example, tmp_path):
    right, wrong = re.search(r"BLEU (.+), and (.+) with", example("pipeline.py", tmp_path)).groups()
    assert float(right) > float(wrong) + 20


def test_own_metric(example):
    assert "Lower Length gap is better" in example("own_metric.py")
