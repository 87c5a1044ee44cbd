import shlex

import pytest

from mmtkit import Corpus, models, serve
from mmtkit.core import Score
from mmtkit.studies import demo
from tests.support import refusal, run, run_json, write


@pytest.fixture(scope="module")
def exported_plots():
    """Here they are rendered."""


def test_only_the_multimodal_model_translates_unseen_scenes(tmp_path_factory, monkeypatch):
    """The text-only model has learned all that it can by its first validation, so it ends there."""
    row, tmp_path = "[systems.text-only]", tmp_path_factory.mktemp("demo")
    config = demo.CONFIG.read_text("utf-8").replace(row, f"{row}\nsettings.training.max_steps = 80")
    monkeypatch.setattr(demo, "CONFIG", write(tmp_path_factory.mktemp("config") / "a", [config]))
    result = run_json("demo", "-o", tmp_path)
    assert result["data"] == "generated"
    assert result["systems"]["multimodal"]["exact"] >= 0.9
    assert result["systems"]["text-only"]["exact"] <= 0.2
    assert result["systems"]["text-only"]["bleu"] > 30
    assert (tmp_path / "report" / "learning-curves.pdf").read_bytes().startswith(b"%PDF")
    page = (tmp_path / "report" / "report.html").read_text()
    assert "Does the picture help?" in page
    assert "to see the attention of multimodal" in page
    assert "Picture helps most" in page
    assert "not empty" in refusal("demo", "-o", tmp_path)

    test = Corpus.read(tmp_path / "data/test", ["ja", "en"])
    outcome = demo.Outcome(test["en"], Score("BLEU", 100, ""), 1)
    outcomes = dict.fromkeys(result["systems"], outcome)
    monkeypatch.setattr(demo, "run_demo", lambda folder, seed: (test, outcomes))
    last_line = shlex.split(run("demo", "-o", tmp_path).splitlines()[-1])
    _, command, *folders, _, examples, _, pictures = last_line
    assert command == "serve"
    assert [models.load(folder).uses_images for folder in folders] == [False, True]
    assert serve.read_examples(examples, "ja", pictures)[0].picture
