"""Through the real package, on a tiny untrained checkpoint. Its scores mean nothing."""

import shutil
from importlib.metadata import version
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest

from mmtkit import analysis, models
from tests.support import python, refusal, run, run_json, train_tiny, write

SOURCES = ["A dog runs across the wide green field.", "Two men talk.", "犬"]
OUTPUTS = ["Ein Hund rennt.", "Zwei Männer reden.", ""]
FIRST = ["Ein Hund läuft über das Feld.", "Zwei Männer sprechen.", "Hund"]
SECOND = ["Der Hund rennt.", "Männer reden.", "Ein Hund"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    import comet
    import pytorch_lightning
    import torch
    import transformers
    import yaml

    folder = tmp_path_factory.mktemp("comet") / "tiny"
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.save_pretrained(folder / "encoder")
    transformers.XLMRobertaConfig(
        len(tokenizer), 8, 2, 2, 16, max_position_embeddings=514
    ).save_pretrained(folder / "encoder")
    torch.manual_seed(0)
    model = comet.models.RegressionMetric(
        pretrained_model=str(folder / "encoder"), hidden_sizes=[8], load_pretrained_weights=False
    )
    (folder / "checkpoints").mkdir()
    (folder / "hparams.yaml").write_text(yaml.dump(dict(model.hparams)))
    saved = {
        "state_dict": model.state_dict(),
        "hyper_parameters": dict(model.hparams),
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    torch.save(saved, folder / "checkpoints" / "model.ckpt")
    return folder / "checkpoints" / "model.ckpt"


def their_scores(checkpoint, references):
    import comet

    rows = zip(SOURCES, OUTPUTS, references, strict=True)
    samples = [dict(zip(["src", "mt", "ref"], row, strict=True)) for row in rows]
    return comet.load_from_checkpoint(checkpoint).predict(samples, gpus=0).scores


@pytest.fixture
def score(tmp_path):
    files = [write(tmp_path / "out", OUTPUTS), "--ref", write(tmp_path / "ref", FIRST)]
    return ["analysis", "score", *files, "--lang", "de", "--metric", "comet"]


def test_the_command_gives_the_packages_scores(checkpoint, score, tmp_path):
    options = ["--source", write(tmp_path / "src", SOURCES), "--comet-model", checkpoint]
    expected = their_scores(checkpoint, FIRST)
    assert len(set(expected)) == 3
    result = run_json(*score, *options)["comet"]
    assert result["score"] == pytest.approx(np.mean(expected), abs=1e-6)
    assert "model:tiny@" in result["signature"]
    assert result["signature"].endswith(f"version:{version('unbabel-comet')}")
    sentences = run(*score, *options, "--sentences").split()
    assert list(map(float, sentences)) == pytest.approx(expected, abs=1e-6)


def test_a_model_by_name_with_two_references(checkpoint, monkeypatch):
    monkeypatch.setattr("comet.models.snapshot_download", lambda **_: checkpoint.parents[1])
    found = analysis.Comet(SOURCES, "Someone/tiny").measure(OUTPUTS, FIRST, SECOND)
    expected = np.mean([their_scores(checkpoint, lines) for lines in (FIRST, SECOND)], 0)
    assert found.sentences == pytest.approx(expected, abs=1e-6)
    assert found.score.signature.startswith("nrefs:2|model:Someone/tiny|")


def test_it_can_choose_a_trainings_weights(checkpoint, scenes, tmp_path):
    settings = {"max_steps": 1, "beam": 1, "valid_metric": f"comet:{checkpoint}"}
    model = train_tiny("transformer", scenes.train, scenes.val, None, tmp_path, settings)
    sources = scenes.val["ja"]
    expected = analysis.Comet(sources, checkpoint).corpus(
        model.translate(sources), scenes.val["en"]
    )
    assert models.read_summary(tmp_path)["valid_metric"]["score"] == pytest.approx(expected.score)


def test_it_leaves_the_callers_logging_alone(checkpoint):
    code = (
        "import logging, sys; from mmtkit import analysis;"
        "analysis.Comet(['a'], sys.argv[1]).corpus(['b'], ['c']); print(logging.root.handlers)"
    )
    assert python(code, checkpoint.parents[1]) == "[]\n"


def test_missing_parts_are_named(score, tmp_path):
    assert "--source" in refusal(*score)
    options = ["--source", write(tmp_path / "src", SOURCES), "--comet-model", tmp_path / "no.ckpt"]
    assert "not a COMET model" in refusal(*score, *options)


def test_code_in_a_checkpoint_is_not_run(checkpoint, score, tmp_path):
    import torch

    class LeavesATrace:
        def __reduce__(self):
            return Path.touch, (tmp_path / "trace",)

    folder = shutil.copytree(checkpoint.parents[1], tmp_path / "copy")
    torch.save({"state_dict": LeavesATrace()}, folder / "checkpoints" / "model.ckpt")
    options = ["--source", write(tmp_path / "src", SOURCES), "--comet-model", folder]
    assert "could run code" in refusal(*score, *options)
    assert not (tmp_path / "trace").exists()


def test_it_scores_where_apples_gpu_exists(checkpoint, monkeypatch):
    expected = their_scores(checkpoint, FIRST)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    with pytest.raises(ValueError, match="num_workers"):  # the package's own default
        their_scores(checkpoint, FIRST)
    found = analysis.Comet(SOURCES, checkpoint, "cpu").sentences(OUTPUTS, FIRST)
    assert found == pytest.approx(expected, abs=1e-6)


def test_it_takes_arrays_decomposed_accents_and_a_missing_reference(checkpoint):
    first, second = (np.array(their_scores(checkpoint, lines)) for lines in (FIRST, SECOND))
    decomposed = np.array([normalize("NFD", line) for line in OUTPUTS])
    metric = analysis.Comet(np.array(SOURCES), checkpoint)
    found = metric.measure(decomposed, FIRST, [None, *SECOND[1:]])
    assert found.sentences == pytest.approx([first[0], *((first + second) / 2)[1:]], abs=1e-6)
    assert found.score.signature.startswith("nrefs:var|")
