import argparse
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, features, models
from mmtkit.core import ImageBatch, InputError, Provenance
from mmtkit.models.networks import Batch, Images
from mmtkit.models.xlm.text import xlm_tokenizers
from mmtkit.tokenize import Bpe, Pipeline
from tests import xlm_checkpoints as xlm
from tests.support import read, refusal, run

TEXT = ["a dog runs .", "ein hund lauft uber die wiese .", "two dogs run", "zwei hunde laufen"] * 2
BPE = Bpe.learn(TEXT, 25)
WORDS = [word for word, _ in Counter(BPE.segment(" ".join(TEXT))).most_common()]
LANGUAGES = {"de": 0, "en": 1, "img": 2}
FEATURES = 1536


def their_ids(text):
    return [len(xlm.SPECIALS) + WORDS.index(piece) for piece in BPE.segment(text)]


def saved(folder, parts, lang2id=LANGUAGES, *, zipped=True, **params):
    content = xlm.checkpoint(WORDS, lang2id, parts, **params)
    torch.save(content, folder / "best.pth", _use_new_zipfile_serialization=zipped)
    BPE.save(folder / "codes")
    return folder / "best.pth"


def translator_states(**options):
    torch.manual_seed(0)
    return {
        side: xlm.random_state(WORDS, FEATURES, decoder=side == "decoder", **options)
        for side in ("encoder", "decoder")
    }


def make_store(folder, dim=FEATURES):
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.random((1, 5, 2, 2), np.float32), 2).reshape(1, 5, 4)
    images = ImageBatch(rng.random((1, 5, dim), np.float32) / 9, np.zeros((1, 5), bool), boxes)
    with features.write_store(folder / "store", Provenance("detector")) as writer:
        writer.add(["1"], images)
    store = features.Store(folder / "store")
    images = store.batch(["1"])
    return store, *(torch.tensor(array[0]).float() for array in (images.features, images.boxes))


@pytest.mark.parametrize("multimodal", [False, True], ids=["nmt", "mmt"])
def test_a_translator_scores_as_the_equations_do(tmp_path, multimodal):
    states, (store, regions, boxes) = translator_states(box_bias=False), make_store(tmp_path)
    encoder, decoder = states.values()
    several_gpus = {side: {f"module.{k}": v for k, v in s.items()} for side, s in states.items()}
    steps = {"mmt_steps": [], "mt_steps": []} | {f"{'m' * multimodal}mt_steps": [("en", "de")]}
    path = saved(tmp_path, several_gpus, zipped=multimodal, **steps)
    flags = ["--codes", tmp_path / "codes", *["--features", store.folder] * multimodal]
    shown = run("models", "import", path, "--format", "xlm", "-o", tmp_path / "model", *flags)
    assert ("concat" if multimodal else "transformer") in shown

    x = xlm.embed(encoder, [xlm.END, *their_ids("a dog runs ."), xlm.END], LANGUAGES["en"])
    if multimodal:
        seen = xlm.embed_regions(encoder, regions, boxes[:, [1, 0, 3, 2]], 2, torch.relu)
        x = torch.cat([seen, x])
    target = [xlm.END, *their_ids("ein hund lauft uber die wiese ."), xlm.END]
    hidden = xlm.layers(decoder, xlm.embed(decoder, target[:-1], 0), xlm.layers(encoder, x))
    expected = xlm.used_logits(decoder, hidden).log_softmax(-1)[range(len(hidden)), target[1:]]

    model = models.load(tmp_path / "model", features=store)
    (found,) = model.log_probs(["A dog runs."], ["Ein Hund läuft über die Wiese."], ["1"])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert model.translate(["A dog runs."], ["1"])[0]


@pytest.mark.parametrize("visual", [False, True], ids=["tlm", "vtlm"])
def test_a_pretrained_model_has_their_states_and_starts_a_training(tmp_path, visual):
    torch.manual_seed(0)
    state, (store, regions, boxes) = xlm.random_state(WORDS, 24), make_store(tmp_path, 24)
    lang2id = {"de": 0, "img": 1, "en": 2}  # the image between the languages, as with Japanese
    path = saved(tmp_path, {"model": state}, lang2id, only_vlm=visual, visual_relu=False)
    options = {"features": store, "boxes": "xyxy"} if visual else {}
    options["codes"] = tmp_path / "codes"
    model = models.import_xlm(path, out=tmp_path / "model", src="eng", tokenized=True, **options)

    texts = "two dogs run", "zwei hunde laufen"
    parts = [
        xlm.embed(state, [xlm.END, *their_ids(text), xlm.END], language)
        for text, language in zip(texts, (2, 0), strict=True)
    ]
    if visual:
        parts.insert(0, xlm.embed_regions(state, regions, boxes, 1, lambda x: x, masked=3))
    end = model.network.special_ids.end
    source, target = (torch.tensor([[end, *model.tokenizers[0].encode(t), end]]) for t in texts)
    images = Images(regions[None], torch.zeros(1, 5, dtype=torch.bool), boxes[None])
    with torch.no_grad():
        states = model.network(Batch(source, target, images), torch.arange(5)[None] == 3)
    expected = xlm.layers(state, torch.cat(parts))
    torch.testing.assert_close(torch.cat(states, 1)[0], expected, atol=1e-4, rtol=0)

    def pairs(rows):
        return Corpus.from_columns({"en": TEXT[rows], "de": TEXT[1:][rows]}, ["1"])

    trained = models.train(
        *(pairs(slice(0, 1)), pairs(slice(2, 3))),
        **{"src": "en", "tgt": "de", "init": tmp_path / "model", "out": tmp_path / "tuned"},
        **{"arch": "concat", "features": store} if visual else {},
        settings={"max_steps": 1, "beam": 1, "learning_rate": 1e-9, "optimizer": "adam"},
        tokenized=True,
    )
    torch.testing.assert_close(
        trained.network.decoder[1].feed_forward[0].weight, state["ffns.1.lin1.weight"]
    )


def test_no_code_of_a_checkpoint_runs(tmp_path):
    class Intruder:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"params": Intruder()}, tmp_path / "best.pth")
    with pytest.raises(InputError, match="could run code"):
        models.import_xlm(tmp_path / "best.pth", out=tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_imported_is_refused_with_its_cause(tmp_path):
    def refused(path, *flags):
        return refusal("models", "import", path, "--format", "xlm", "-o", tmp_path / "m", *flags)

    states, one_way = translator_states(), {"mt_steps": [("en", "de")]}
    assert "There is no file" in refused(tmp_path / "gone.pth")
    torch.save(argparse.Namespace(), tmp_path / "params.pkl")
    assert "argparse.Namespace" in refused(tmp_path / "params.pkl")
    both_ways = saved(tmp_path, states, mt_steps=[("en", "de"), ("de", "en")])
    assert "en to de, de to en. Choose" in refused(both_ways)
    (tmp_path / "cut.pth").write_bytes(both_ways.read_bytes()[:9000])
    assert "Download it again" in refused(tmp_path / "cut.pth")
    assert "scale_emb" in refused(saved(tmp_path, states, scale_emb=True, **one_way))
    multimodal = saved(tmp_path, states, mmt_steps=[("en", "de")])
    assert "give it as --features" in refused(multimodal)
    assert "size 1536 against 8" in refused(
        multimodal, "--features", make_store(tmp_path, 8)[0].folder
    )
    Bpe.learn(["quick brown fox"] * 2, 9).save(tmp_path / "other")
    path = saved(tmp_path, states, **one_way)
    assert "not this model's codes" in refused(path, "--codes", tmp_path / "other")
    assert not (tmp_path / "m").exists()

    models.import_xlm(path, out=tmp_path / "m")
    assert "--force" in refused(path)
    del states["decoder"]["ffns.1.lin2.weight"]
    assert "lacks 'ffns.1.lin2.weight'" in refused(saved(tmp_path, states, **one_way), "--force")
    assert models.load(tmp_path / "m").tgt == "de"


def test_case_and_accents_stay_if_the_dictionary_has_them():
    (english,) = xlm_tokenizers(["Dog", "が"], ["en"], None, tokenized=True)
    assert english.segment("Dog が") == ["Dog", "が"]


@given(st.text("abc", min_size=1, max_size=8))
def test_guessed_merges_spell_any_word_in_known_pieces(word):
    words = ["ab@@", "abc", "ca", "cab@@", *"abc", "a@@", "b@@", "c@@"]
    (tokenizer,) = xlm_tokenizers(words, ["en"], None, tokenized=True)
    assert tokenizer.decode(tokenizer.encode(word)) == word
    assert tokenizer.segment("abca") == ["ab@@", "ca"]


def test_the_released_codes_fit_a_dictionary_that_they_made(data):
    (codes,) = (data / "general-bpe").glob("*codes*")
    pipeline = Pipeline(["lower", "unaccent", f"bpe:{codes}"])
    counts = Counter(pipeline.segment(" ".join(read(data / "multi30k-tok/val.de"))))
    words = [word for word, _ in counts.most_common()]
    (german,) = xlm_tokenizers(words, ["de"], codes, tokenized=False)
    assert german.decode(german.encode("Zwei Männer laufen.")) == "zwei manner laufen."
    with pytest.raises(InputError, match="not this model's codes"):
        xlm_tokenizers(["です", "ます", "the"], ["ja"], codes, tokenized=False)
