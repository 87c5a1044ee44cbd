import runpy
import sys

import pytest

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
