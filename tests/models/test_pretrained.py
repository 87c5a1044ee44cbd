"""Hugging Face translators as they are, against transformers' own output."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmtkit import models
from mmtkit.core import InputError, MmtkitError
from mmtkit.models.pretrained import languages
from tests.tiny_translators import CODES, FAMILIES, PREFIXES, SOURCES, TARGETS, build_translator

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    for family in FAMILIES:
        build_translator(family, root / family)
    return root


@pytest.fixture
def copied(folders, tmp_path):
    return Path(shutil.copytree(folders / "t5", tmp_path / "t5"))


def load(folder, src="en", tgt="de", **options):
    return models.load(f"hf:{folder}", src=src, tgt=tgt, **options)


def theirs(folders, family):
    languages = dict(zip(["src_lang", "tgt_lang"], CODES.get(family, ()), strict=False))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders / family, **languages)
    return tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(folders / family).eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_are_those_of_transformers(folders, family):
    tokenizer, model = theirs(folders, family)
    ours = load(folders / family).log_probs(SOURCES, TARGETS)
    for source, target, found in zip(SOURCES, TARGETS, ours, strict=True):
        text = PREFIXES.get(family, "") + source
        inputs = tokenizer(text, text_target=target, return_tensors="pt")
        with torch.no_grad():
            log_probs = model(**inputs).logits[0].log_softmax(-1)
        wanted = log_probs.gather(1, inputs.labels.T)[:, 0]
        if family in CODES:  # the language's token is given, and not predicted
            wanted = wanted[:-1] if family == "mbart" else wanted[1:]
        np.testing.assert_allclose(found, wanted, atol=2e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_output_is_that_of_generate(folders, family):
    tokenizer, model = theirs(folders, family)
    ours = load(folders / family, beam=1)
    special, start = ours.target.special_ids, {}
    if family in CODES:
        tag = set(tokenizer(text_target="").input_ids) - {tokenizer.eos_token_id}
        start = {"decoder_start_token_id" if family == "mbart" else "forced_bos_token_id": min(tag)}
    never = [[id_] for id_ in {*special} - {special.end}]
    for source, found in zip(SOURCES, ours.translate(SOURCES), strict=True):
        inputs = tokenizer(PREFIXES.get(family, "") + source, return_tensors="pt")
        written = model.generate(
            **inputs,
            **start,
            min_new_tokens=1,
            max_new_tokens=20,
            bad_words_ids=never,
            forced_eos_token_id=None,
        )
        wanted = ours.target.decode(written[0].tolist())
        assert wanted or family != "marian"
        assert found.startswith(wanted)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_beam_scores_its_hypotheses_as_teacher_forcing_does(folders, family):
    model = load(folders / family, length_penalty=0)
    examples, rows = model._pairs(SOURCES, None, None)
    for row, hypotheses, _ in model._generate(examples, rows, 3):
        for tokens, score in hypotheses:
            pair = type(examples)(examples.special_ids, [examples.sources[row]], [tokens])
            assert model._score(pair, [0])[0].sum() == pytest.approx(score, abs=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pair_that_the_model_does_not_know_is_refused(folders, family):
    with pytest.raises(InputError, match="tlh"):
        load(folders / family, tgt="tlh")
    with pytest.raises(InputError, match="tlh"):
        load(folders / family, src="tlh")


@pytest.mark.parametrize("family", ["t5", "marian-many", "mbart", "mbart-50", "m2m-100", "nllb"])
def test_the_target_language_reaches_the_model_under_any_code(folders, family):
    def scores(tgt):
        return load(folders / family, tgt=tgt).log_probs(SOURCES, TARGETS)[0].tolist()

    assert scores("de") == scores("deu") != scores("nl" if family == "marian-many" else "fr")


def test_a_language_with_two_scripts_must_name_one(folders):
    with pytest.raises(InputError, match="zho_Hans, zho_Hant"):
        load(folders / "nllb", tgt="zh")
    assert load(folders / "nllb", tgt="zh_Hant").tgt == "zh_Hant"


MARIAN_CODES = ["ara", "ara_Latn", "cmn", "cmn_Hans", "cmn_Hant", "nob"]
NLLB_CODES = ["heb_Hebr", "nno_Latn", "nob_Latn", "pbt_Arab", "tgl_Latn", "zho_Hans", "zho_Hant"]
MBART_CODES = ["en_XX", "pt_XX", "zh_CN"]


@pytest.mark.parametrize(
    ("codes", "meant"),
    [
        (MARIAN_CODES, {"ar": "ara", "zh": "cmn", "zh_Hans": "cmn_Hans", "zh-TW": "cmn_Hant"}),
        (NLLB_CODES, {"iw": "heb_Hebr", "no": "nob_Latn", "ps": "pbt_Arab", "tl": "tgl_Latn"}),
        (NLLB_CODES, {"zh-CN": "zho_Hans", "zh-TW": "zho_Hant", "nn": "nno_Latn"}),
        (MBART_CODES, {"en-US": "en_XX", "pt-BR": "pt_XX", "zh": "zh_CN", "zh_Hans": "zh_CN"}),
    ],
)
def test_a_plain_code_finds_the_models_own(codes, meant):
    assert {lang: languages._choose(lang, codes) for lang in meant} == meant


def test_another_script_is_another_language():
    with pytest.raises(InputError, match="does not know"):
        languages._choose("zh_Hant", MBART_CODES)


def test_a_line_does_not_choose_marians_language(folders):
    source = load(folders / "marian-many").source
    assert ">>nld<<" not in source.spell(source.encode(">>nld<< Two dogs run."))
    assert set(source.encode("Two dogs run")) <= set(source.encode(">> Two dogs run <<"))


def test_a_folder_without_its_tokenizer_or_its_prefix_is_refused(copied):
    with pytest.raises(InputError, match="Name it as hf:"):
        models.load(copied)
    for path in copied.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            path.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        load(copied)


def test_the_languages_are_needed(folders):
    with pytest.raises(InputError, match="--src and --tgt"):
        models.load(f"hf:{folders / 't5'}")


@pytest.fixture(scope="module", params=["t5", "marian", "nllb"])
def model(folders, request):
    return load(folders / request.param)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["</s>", "<pad>", "<extra_id_1>", "deu_Latn", "dogs", " ", "ü"])))
def test_text_never_spells_a_control_token(model, parts):
    special = model.source.special_ids
    ids = model.source.encode("".join(parts))
    assert not set(ids) & (set(special) - {special.unknown, special.mask})


def test_odd_lines_translate_as_clean_ones(model):
    clean, odd, blank = model.translate(["Zwei grünen.", " Zwei\u00a0 gru\u0308nen.\t", " "])
    assert (odd, blank) == (clean, "")


def test_a_line_past_the_positions_is_refused_and_one_within_them_works(folders):
    model = load(folders / "mbart-50", beam=1)
    longest = " ".join(["a"] * model.network.settings.max_tokens)
    assert len(model.source.encode(longest)) == model.network.settings.max_tokens > 120
    assert model.translate([longest])
    assert len(model.log_probs([longest], [longest])[0]) > 120
    with pytest.raises(InputError, match="Split it"):
        model.translate([longest + " a"])


def test_loading_leaves_the_callers_random_numbers(folders):
    before = torch.get_rng_state()
    load(folders / "marian")
    assert torch.equal(before, torch.get_rng_state())


def test_a_models_own_code_is_never_run(copied):
    (copied / "custom.py").write_text(f"open({str(copied / 'ran')!r}, 'w')\nclass Config: ...\n")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (copied / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="never runs"):
        load(copied)
    assert not (copied / "ran").exists()


def test_another_kind_of_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is a bert model"):
        load(tmp_path)


def test_missing_and_damaged_weights_are_refused(copied):
    from safetensors.torch import load_file, save_file

    path = copied / "model.safetensors"
    tensors = {name: t.clone() for name, t in load_file(path).items() if "final_layer" not in name}
    save_file(tensors, path, {"format": "pt"})
    with pytest.raises(InputError, match="lacks weights"):
        load(copied)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="Cannot load"):
        load(copied)


def test_a_missing_folder_or_download_says_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "absent")

    def unreachable(*_, **__):
        raise ConnectionError("no route\nand much more")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(MmtkitError, match=r"\(no route\).*hf:FOLDER"):
        load("someone/something")


def test_a_missing_extra_is_named(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MmtkitError, match=r"mmtkit\[pretrained\]"):
        load(folders / "t5")


def test_a_model_too_large_for_the_memory_is_refused_before_loading(copied):
    config = json.loads((copied / "config.json").read_text())
    (copied / "config.json").write_text(json.dumps(config | {"d_ff": 10**10}))
    with pytest.raises(MmtkitError, match="GB of memory"):
        load(copied)


@pytest.mark.parametrize("option", [{"guidance": 2}, {"prompt": "Translate"}])
def test_options_of_other_models_are_refused(folders, option):
    with pytest.raises(InputError, match=next(iter(option))):
        load(folders / "t5", **option)
