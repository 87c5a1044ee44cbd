import json
import shutil
import subprocess

import numpy as np
import pytest

from mmtkit import Corpus, features, models
from mmtkit.core import ImageBatch, InputError, Provenance
from tests.support import TINY, TINY_FLAGS, command, read, refusal, run, run_json, write

USER_MODULE = """
from mmtkit.models.networks import Transformer

class Mine(Transformer):
    def extra_loss(self, batch, memory):
        return 0.01 * memory.states.square().mean()
"""


def train_arguments(scenes, out, src="ja", tgt="en"):
    corpora = ["--train", scenes.folder / "train", "--valid", scenes.folder / "val"]
    return ["models", "train", *corpora, "--src", src, "--tgt", tgt, "-o", out, *TINY_FLAGS]


@pytest.fixture
def translate(scene_model, scenes):
    return ["models", "translate", scene_model("gated"), "--features", scenes.store.folder]


def test_raw_japanese_comes_out_and_validation_equals_the_score_command(scenes, tmp_path):
    model, output = tmp_path / "model", tmp_path / "val.out"
    summary = run_json(
        *train_arguments(scenes, model, "en", "ja"), "--max-steps", 150, "--set", "dropout=0"
    )
    assert {"steps", "train_seconds", "target_tokens_per_second", "valid_bleu"} <= set(summary)
    run("models", "translate", model, "-i", scenes.folder / "val.en", "-o", output)
    assert read(output) == scenes.val["ja"]
    bleu = run_json("analysis", "score", output, "--ref", scenes.folder / "val.ja", "--lang", "ja")
    assert [summary["valid_bleu"], summary["valid_bleu_signature"]] == list(bleu["bleu"].values())


def test_tokenised_text_stays_split_and_marker_lookalikes_are_words(tmp_path):
    lines = ["a <unk> &apos;s .", "b </s> @@ .", "[MASK] <pad> c@@ ."] * 20
    corpus = Corpus.from_columns({"en": lines, "de": lines})
    valid = Corpus.from_columns({"en": ["a ."], "de": ["a ."]})
    settings = TINY | {"max_steps": 80, "dropout": 0}
    model = models.train(
        corpus, valid, src="en", tgt="de", tokenized=True, settings=settings, out=tmp_path
    )
    assert model.translate(lines[:3]) == lines[:3]


def test_an_empty_line_stays_empty_and_the_next_keeps_its_image(translate, scenes, tmp_path):
    sources, images = scenes.test["ja"][:4], scenes.test.images[:4]

    def translated(sources):
        flags = ["--images", write(tmp_path / "images", images)]
        return run(*translate, *flags, stdin="\r\n".join(sources)).split("\n")

    whole = translated(sources)
    assert translated([sources[0], "", *sources[2:]]) == [whole[0], "", *whole[2:]]


def test_nbest_scores_are_the_length_normalised_scores_of_their_texts(scene_model, tmp_path):
    model = scene_model("transformer")
    listed = run("models", "translate", model, "--nbest", 3, stdin="丸が見える。\n")
    numbers, scores, texts = zip(*(line.split("\t") for line in listed.splitlines()), strict=True)
    assert (numbers, len(set(texts))) == (("1", "1", "1"), 3)
    assert list(scores) == sorted(scores, key=float, reverse=True)
    targets = write(tmp_path / "targets", texts)
    totals = run("models", "score", model, "--targets", targets, stdin="丸が見える。\n" * 3).split()
    lengths = [len(models.load(model).target.encode(text)) + 1 for text in texts]
    assert np.allclose(np.array(totals, float) / lengths, np.array(scores, float), atol=1e-3)


def test_bad_input_is_refused_by_line_before_any_output(translate, scene_model, tmp_path):
    two = "丸が見える。\n" * 2
    assert "reads images" in refusal(*translate, stdin=two)
    short = write(tmp_path / "short", ["val-00000"])
    assert "standard input has 2" in refusal(*translate, "--images", short, stdin=two)
    missing = write(tmp_path / "missing", ["val-00000", "gone.png"])
    assert "missing:2: no image 'gone.png'" in refusal(*translate, "--images", missing, stdin=two)
    long = two + "。" * 1001
    assert "input:3: the line has 1,001 tokens" in refusal(
        "models", "translate", scene_model("transformer"), stdin=long
    )


def test_features_of_another_extractor_are_refused_at_the_same_size(scene_model, tmp_path):
    with features.write_store(tmp_path, Provenance("other")) as writer:
        writer.add(["a"], ImageBatch(np.ones((1, 16, 12)), np.zeros((1, 16), dtype=bool)))
    with pytest.raises(InputError, match="extractor pixels against other"):
        models.load(scene_model("gated"), features=features.Store(tmp_path))


def test_a_multimodal_architecture_needs_its_features(scenes, tmp_path):
    assert "--features" in refusal(*train_arguments(scenes, tmp_path / "m"), "--arch", "gated")
    assert not (tmp_path / "m").exists()


def test_a_damaged_or_newer_model_is_refused(scene_model, tmp_path):
    folder = shutil.copytree(scene_model("transformer"), tmp_path / "model")
    weights, manifest = folder / "model.safetensors", folder / "model.json"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "damaged or incomplete" in refusal("models", "translate", folder, stdin="丸\n")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "format version 99" in refusal("models", "translate", folder, stdin="丸\n")


def test_a_users_architecture_is_imported_only_when_they_name_it(scenes, tmp_path, monkeypatch):
    (tmp_path / "my_fusion.py").write_text(USER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run(*train_arguments(scenes, tmp_path / "m"), "--arch", "my_fusion:Mine", "--max-steps", 2)
    translate = ["models", "translate", tmp_path / "m"]
    assert "--user-module my_fusion" in refusal(*translate, stdin="丸\n")
    arguments = command(*translate, "--user-module", "my_fusion")
    assert subprocess.check_output(arguments, input="丸\n".encode()).strip()


def test_inspection_gives_each_token_a_gate_and_attention(scene_model, scenes):
    model = models.load(scene_model("selective"), features=scenes.store)
    seen, empty = model.inspect(["丸が見える。", ""], scenes.test.images[:2])
    assert (seen.tokens, empty.tokens) == (["丸", "が", "見える", "。"], [])
    assert (seen.gate.shape, seen.boxes.shape) == ((4,), (16, 4))
    assert np.allclose(seen.attention.sum(1), np.ones(4))
