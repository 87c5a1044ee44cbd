import runpy
import sys

import pytest

from mmtkit.datasets.scenes import COLOURS
from mmtkit.tokenize import Bpe
from tests.support import ROOT, write


@pytest.fixture
def example(monkeypatch, capsys):
    def output_of(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return output_of


def test_segmentations(example, tmp_path):
    Bpe.learn(["currency"] * 2, 20).save(tmp_path / "codes")
    train = write(tmp_path / "train", ["Shirtless."] * 2)
    test = write(tmp_path / "test", ["Shirtless, with currency."])
    rows = example("segmentations.py", tmp_path / "codes", train, test).splitlines()
    assert [row.split()[0] for row in rows[3:-1]] == ["shirtless", "currency"]


def test_subword_study(example, scenes, tmp_path):
    assert "r = " in example("subword_study.py", scenes.folder, "en", "ja", tmp_path, 8)
    assert 'id="subwords"' in (tmp_path / "report.html").read_text()


def test_reranking_with_a_captioner_brings_in_the_colours(example, scene_model, scenes):
    def right_colours(weight):
        folders = scene_model("transformer"), scene_model("object-relation"), scenes.store.folder
        lines = example("rerank.py", *folders, scenes.folder / "test", weight).splitlines()
        pairs = zip(lines, scenes.test["en"], strict=True)
        return sum(bool({*ours.split()} & {*theirs.split()} & {*COLOURS}) for ours, theirs in pairs)

    assert right_colours(1) > right_colours(0) + 15
