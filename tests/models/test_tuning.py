"""Tuning tiny Hugging Face translators on scenes, in English and a toy German."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmtkit import Corpus, models
from mmtkit.core import InputError
from mmtkit.datasets.scenes import COLOURS
from mmtkit.models.devices import CPU, seeded
from mmtkit.models.folder.weights import read_tensors
from mmtkit.models.training.visual_objectives import VgamtObjective, ZeroMmtObjective, mask_source
from tests.forks import together
from tests.support import refusal, run, run_json
from tests.tiny_translators import PREFIXES, build_translator

transformers = pytest.importorskip("transformers")
pytest.importorskip("peft")

GERMAN = dict(zip(COLOURS, ["rote", "grüne", "blaue", "gelbe", "lila", "schwarze"], strict=True))
COLOUR = re.compile("|".join(COLOURS))
MASK = "<extra_id_0>"
BRIEF = {"max_steps": 6, "valid_every": 3, "warmup_steps": 0, "beam": 1, "precision": "float32"}


def with_german(corpus):
    """The English is `COLOUR shapes.`, and the German has another word for the colour."""
    things = [re.search(rf"({COLOUR.pattern}) \w+", line)[0] + "." for line in corpus["en"]]
    english = [
        f"{line.split()[0]} {thing}" for line, thing in zip(corpus["en"], things, strict=True)
    ]
    german = [COLOUR.sub(lambda found: GERMAN[found[0]], line) for line in english]
    return Corpus.from_columns({"en": english, "de": german}, corpus.images)


@pytest.fixture(scope="module")
def toy(scenes, tmp_path_factory):
    """The corpora, and a T5 that transformers has taught to translate them."""
    root = tmp_path_factory.mktemp("tuning")
    train, val, test = map(with_german, (scenes.train, scenes.val, scenes.test))
    name = build_translator("t5", root / "t5", train["en"] + train["de"], dim=64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(root / "t5")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(root / "t5")
    sources = [PREFIXES["t5"] + line for line in train["en"]]
    inputs = tokenizer(sources, text_target=train["de"], padding=True, return_tensors="pt")
    inputs["labels"][inputs["labels"] == tokenizer.pad_token_id] = -100
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for step in range(150):
        rows = slice(step % 37 * 16, step % 37 * 16 + 16)
        model(**{key: values[rows] for key, values in inputs.items()}).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(root / "t5")
    train.write(root / "train")
    val.write(root / "val")
    return SimpleNamespace(root=root, base=name, train=train, val=val, test=test)


def tune(toy, out, settings=BRIEF, corpus=None, valid=None, **options):
    options = {"init": toy.base, "src": "en", "tgt": "de", "settings": settings} | options
    return models.train(corpus or toy.train, valid or toy.val, out=out, **options)


def scores(model, corpus):
    images = corpus.images if model.uses_images else None
    return np.concatenate(model.log_probs(corpus["en"], corpus["de"], images))


def colours(lines):
    return [" ".join(line.split()[1:2]) for line in lines]


def weights(folder):
    return read_tensors(folder / "model.safetensors")[0]


def flags(toy):
    corpora = ["--train", toy.root / "train", "--valid", toy.root / "val"]
    settings = [part for key, value in BRIEF.items() for part in ("--set", f"{key}={value}")]
    return ["models", "train", *corpora, "--src", "en", "--tgt", "de", *settings]


@pytest.mark.parametrize("how", ["lora", "adapters", "full"])
def test_tuning_teaches_a_new_word_and_saves_only_what_it_trained(toy, tmp_path, how):
    def renamed(corpus):
        german = [line.replace("rote", "lila") for line in corpus["de"]]
        return Corpus.from_columns({"en": corpus["en"], "de": german}, corpus.images)

    settings = {"max_epochs": 4, "batch_tokens": 256, "learning_rate": 0.003, "beam": 1}
    model = tune(toy, tmp_path, settings, renamed(toy.train), renamed(toy.val), tune=how)
    test, base = renamed(toy.test), models.load(toy.base, src="en", tgt="de")
    assert colours(model.translate(test["en"])) == colours(test["de"])
    assert colours(base.translate(test["en"])) == colours(toy.test["de"]) != colours(test["de"])
    np.testing.assert_allclose(scores(models.load(tmp_path), test), scores(model, test), atol=1e-4)

    summary = models.read_summary(tmp_path)
    saved = sum(tensor.numel() for tensor in weights(tmp_path).values())
    assert saved == summary["trained_parameters"]
    assert saved == summary["parameters"] if how == "full" else saved < summary["parameters"] / 2
    named = json.loads((tmp_path / "model.json").read_text())["base"]
    assert named["name"] == str(toy.root / "t5")
    assert len(named["revision"]) == 64


@pytest.mark.parametrize("family", ["marian-many", "mbart", "mbart-50", "m2m-100", "nllb"])
@pytest.mark.parametrize("options", [{"tune": "lora"}, {"arch": "visual-adapters"}])
def test_every_family_trains_and_opens_again(toy, scenes, tmp_path, family, options):
    base = build_translator(family, tmp_path / "base", toy.train["en"] + toy.train["de"])
    valid, out = toy.val.subset(range(2)), tmp_path / "model"
    settings = BRIEF | {"valid_every": 6, "batch_tokens": 128}
    model = tune(toy, out, settings, valid=valid, init=base, features=scenes.store, **options)
    before = scores(models.load(base, src="en", tgt="de"), valid)
    after = scores(models.load(out, features=scenes.store), valid)
    np.testing.assert_allclose(after, scores(model, valid), atol=1e-3)
    assert np.abs(after - before).max() > 0.05


def test_a_beam_writes_what_generate_does(toy):
    """The base is unsure of these jumbled lines, so it matters when the search ends."""
    rng, words = np.random.default_rng(0), " ".join(toy.test["en"]).split()
    sources = [" ".join(rng.choice(words, rng.integers(1, 7))) for _ in range(40)]
    model = models.load(toy.base, src="en", tgt="de", length_penalty=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(toy.root / "t5")
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(toy.root / "t5")
    inputs = tokenizer([PREFIXES["t5"] + s for s in sources], padding=True, return_tensors="pt")
    written = network.generate(**inputs, num_beams=5, length_penalty=2, max_new_tokens=40)
    wanted = np.array([model.target.decode(ids) for ids in written.tolist()])
    assert np.mean(model.translate(sources) == wanted) >= 0.95


def test_lora_is_the_default_and_the_command_translates_with_the_result(toy, tmp_path):
    assert run_json(*flags(toy), "--init", toy.base, "-o", tmp_path)["steps"] == 6
    assert all("lora_" in name for name in weights(tmp_path))
    source, target = toy.test["en"][0], toy.test["de"][0]
    assert run("models", "translate", tmp_path, "--text", source).strip() == target


def test_a_resumed_run_repeats_the_unbroken_one(toy, tmp_path):
    def fail(step, _figures):
        if step == 6:
            raise KeyboardInterrupt

    tune(toy, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        tune(toy, tmp_path / "broken", on_validation=fail)
    checkpoint = read_tensors(tmp_path / "broken" / models.CHECKPOINT)[0]
    assert all("lora_" in name for name in checkpoint if name.startswith("network."))
    tune(toy, tmp_path / "broken", resume=True)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"))


def test_two_processes_give_the_weights_of_one(toy, tmp_path):
    train = [*flags(toy), "--init", toy.base, "--set", "dropout=0", "--device", "cpu"]
    run(*train, "-o", tmp_path / "one")
    together(*train, "-o", tmp_path / "two")
    one, two = (scores(models.load(tmp_path / name), toy.test) for name in ("one", "two"))
    np.testing.assert_allclose(one, two, atol=2e-3)


def test_a_tuned_model_is_tuned_further_only_in_its_own_way(toy, scenes, tmp_path):
    first = tune(toy, tmp_path / "first", BRIEF | {"lora_rank": 4})
    still = BRIEF | {"learning_rate": 1e-9}
    second = tune(toy, tmp_path / "second", still, init=tmp_path / "first")
    np.testing.assert_allclose(scores(second, toy.test), scores(first, toy.test), atol=1e-4)
    with pytest.raises(InputError, match="tuned another way"):
        tune(toy, tmp_path / "third", init=tmp_path / "first", tune="full")
    with pytest.raises(InputError, match="translates en to de"):
        models.load(tmp_path / "first", tgt="fr")


def test_a_base_that_has_moved_or_changed_is_noticed(toy, tmp_path):
    base, moved, out = tmp_path / "base", tmp_path / "moved", tmp_path / "model"
    shutil.copytree(toy.root / "t5", base)
    wanted = scores(tune(toy, out, init=f"hf:{base}"), toy.test)
    base.rename(moved)
    with pytest.raises(InputError, match=r"base\.name.*no folder"):
        models.load(out)
    manifest = out / "model.json"
    manifest.write_text(manifest.read_text().replace(str(base), str(moved)))
    np.testing.assert_allclose(scores(models.load(out), toy.test), wanted, atol=1e-4)
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        before = (moved / name).read_bytes()
        (moved / name).write_bytes(before + b" ")
        with pytest.raises(InputError, match="have changed"):
            models.load(out)
        (moved / name).write_bytes(before)


def test_a_training_never_writes_over_its_base(toy):
    before = (toy.root / "t5/model.safetensors").read_bytes()
    with pytest.raises(InputError, match="holds a Hugging Face model"):
        tune(toy, toy.root / "t5", force=True)
    assert (toy.root / "t5/model.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--tune", "lora"], "--init hf:NAME"),
        (["--arch", "visual-adapters"], "--init hf:NAME"),
        (["--init", "BASE", "--arch", "gated"], "--tune or visual-adapters"),
        (["--init", "BASE", "--arch", "visual-adapters", "--tune", "lora"], "cannot be tuned"),
        (["--init", "BASE", "--arch", "visual-adapters"], "--image-dir"),
        (["--init", "BASE", "--objective", "vgamt"], "is for visual-adapters"),
        (["--init", "BASE", "--tokenized"], "its own tokenizer"),
        (["--init", "BASE", "--src-step", "lower"], "its own tokenizer"),
        (["--init", "BASE", "--merges", "10"], "its own segmenters"),
        (["--init", "BASE", "--preset", "best"], "is for transformer"),
    ],
)
def test_what_cannot_be_tuned_is_refused(toy, tmp_path, more, message):
    more = [toy.base if part == "BASE" else part for part in more]
    assert message in refusal(*flags(toy), *more, "-o", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def masked(corpus):
    english = [COLOUR.sub(MASK, line) for line in corpus["en"]]
    return Corpus.from_columns({"en": english, "de": corpus["de"]}, corpus.images)


@pytest.fixture(scope="module")
def seeing(toy, scenes):
    """By objective. ZeroMMT sees no German, and no mask but those that it draws itself."""
    settings = {"max_epochs": 14, "batch_tokens": 400, "learning_rate": 0.005, "dropout": 0}
    settings |= {"valid_every": 1000, "beam": 1, "precision": "float32", "adapter_reduction": 2}
    corpora = {"vgamt": masked(toy.train) + toy.train, "zerommt": toy.train.select(["en"])}
    for name, corpus in corpora.items():
        options = {"arch": "visual-adapters", "objective": name, "features": scenes.store}
        tune(toy, toy.root / name, settings, corpus, masked(toy.val), **options)
    return lambda name, **options: models.load(toy.root / name, features=scenes.store, **options)


@pytest.mark.parametrize("objective", ["vgamt", "zerommt"])
def test_visual_adapters_read_a_masked_word_from_the_picture(toy, seeing, objective):
    model, test = seeing(objective), masked(toy.test)

    def accuracy(images):
        return np.mean(np.equal(colours(model.translate(test["en"], images)), colours(test["de"])))

    assert accuracy(test.images) >= 0.8
    assert accuracy(test.images[1:] + test.images[:1]) <= 0.4


def batch_of(model, corpus):
    examples, rows = model._pairs(corpus["en"], corpus["de"], corpus.images)
    return examples.batch(rows, CPU)


def test_vgamt_fills_in_its_source_better_with_the_right_picture(toy, seeing):
    model = seeing("vgamt")
    captions = replace(batch_of(model, toy.train), target=None)
    wrong = replace(captions.images, features=captions.images.features.roll(1, 0))
    losses = []
    for batch in (captions, replace(captions, images=wrong)):
        with seeded(CPU, 0), torch.no_grad():
            losses.append(VgamtObjective()(model.network, batch))
    with seeded(CPU, 0):
        shown, chosen = mask_source(captions, model.network)
    special = model.network.special_ids
    assert losses[0].mean < losses[1].mean - 0.05  # most masked tokens are no colour
    assert losses[0].tokens == chosen.sum() == (shown.source == special.mask).sum()
    words = (captions.source != special.pad) & (captions.source != special.end)
    assert not chosen[~words].any()
    assert chosen[words].float().mean() == pytest.approx(0.25, abs=0.03)


def logits(model, batch):
    network = model.network
    with torch.no_grad():
        return network.logits(network.teacher_forced(batch.target, network.encode(batch)))


def test_zerommt_adds_the_divergence_from_the_base_model(toy, seeing):
    model, base = seeing("zerommt"), models.load(toy.base, src="en", tgt="de")
    batch, settings, losses = batch_of(model, masked(toy.test)), model.network.settings, []
    for weight in (0, 2):
        model.network.settings = settings.model_copy(update={"kl_weight": weight})
        with seeded(CPU, 0), torch.no_grad():
            losses.append(ZeroMmtObjective()(model.network, batch).mean)
    plain, adapted = (logits(m, batch).log_softmax(-1) for m in (base, model))
    divergence = (plain.exp() * (plain - adapted)).sum(-1)[batch.target != 0].mean()
    assert divergence > 0.01
    assert float(losses[1] - losses[0]) == pytest.approx(2 * divergence.item(), rel=1e-3)


@pytest.mark.parametrize("guidance", [0, 0.5, 1, 2.5])
def test_guidance_mixes_the_logits_with_the_base_models(toy, seeing, guidance):
    model, base = seeing("vgamt"), models.load(toy.base, src="en", tgt="de", beam=1)
    test, guided = masked(toy.test), seeing("vgamt", guidance=guidance)
    batch = batch_of(model, test)
    plain, adapted = logits(base, batch), logits(model, batch)
    mixed = (plain + guidance * (adapted - plain)).log_softmax(-1)
    wanted = mixed.gather(-1, batch.target[..., None])[batch.target != 0][:, 0]
    np.testing.assert_allclose(scores(guided, test), wanted, atol=1e-3)
    as_base = guided.translate(test["en"], test.images) == base.translate(test["en"])
    assert as_base == (guidance == 0)
    assert (guided.describe() == model.describe()) == (guidance == 1)


def test_guided_models_make_an_ensemble(toy, seeing):
    guided = seeing("vgamt", guidance=2)
    both = models.ensemble([guided, guided])
    np.testing.assert_allclose(scores(both, toy.test), scores(guided, toy.test), atol=1e-4)


def test_padding_of_regions_changes_nothing(toy, seeing):
    model = seeing("vgamt")
    batch = batch_of(model, toy.test.subset(range(3)))
    images = batch.images
    for kept in (1, 5):
        padding = (torch.arange(16) >= kept).expand(3, -1)
        cut = [tensor[:, :kept] for tensor in (images.features, padding, images.boxes)]
        padded = logits(model, replace(batch, images=replace(images, padding=padding)))
        torch.testing.assert_close(padded, logits(model, replace(batch, images=type(images)(*cut))))


def test_the_command_trains_from_captions_and_a_folder_of_pictures(toy, scenes, tmp_path):
    toy.train.select(["en"]).subset(range(40)).write(tmp_path / "captions")
    pictures = ["--image-dir", scenes.folder / "images", "--extractor", "pixels"]
    common = ["--init", toy.base, "--arch", "visual-adapters", *pictures]
    run(*flags(toy), *common, "--captions", tmp_path / "captions", "-o", tmp_path / "vgamt")
    assert models.read_summary(tmp_path / "vgamt")["pairs"] == 640
    alone = [tmp_path / "captions" if part == toy.root / "train" else part for part in flags(toy)]
    run(*alone, *common, "--objective", "zerommt", "-o", tmp_path / "zerommt")
    picture = scenes.folder / "images" / toy.test.images[0]
    typed = ["--text", toy.test["en"][0], "--image", picture, "--guidance", "0"]
    assert run("models", "translate", tmp_path / "zerommt", *typed).strip() == toy.test["de"][0]


@pytest.mark.parametrize("kind", ["t5", "marian", "mbart"])
@pytest.mark.parametrize("how", ["lora", "adapters"])
def test_a_long_tunings_kernels_change_no_score(toy, tmp_path, monkeypatch, kind, how):
    base = build_translator(kind, tmp_path / "base", toy.train["en"] + toy.train["de"], dim=64)
    few, found = toy.val.subset(range(2)), []
    for work in (10**18, 0):
        monkeypatch.setattr("mmtkit.models.kernels.training.LARGE_WORK", work)
        settings = BRIEF | {"max_steps": 2, "dropout": 0.1}
        model = tune(toy, tmp_path / str(work), settings, valid=few, init=base, tune=how)
        found.append(scores(model, few))
    np.testing.assert_allclose(*found, atol=0.01)


def test_a_pre_trained_translator_is_not_tuned_in_both_directions(toy, tmp_path):
    with pytest.raises(InputError, match="Leave out both_directions"):
        tune(toy, tmp_path / "model", BRIEF | {"both_directions": 0.5})
