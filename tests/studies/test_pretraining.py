"""`study pretraining` and `study subwords`."""

import json

import numpy as np
import pytest

from mmtkit import Corpus, features, models
from mmtkit.core import ImageBatch, InputError, Provenance, image_id
from mmtkit.core.outputs import remove
from mmtkit.studies import Pretraining, Subwords
from tests.support import ROOT, TINY, TINY_ENCODER, read

SHORT = {"max_steps": 4, "valid_every": 4}


@pytest.fixture(scope="module")
def shared(scenes, scene_regions, tmp_path_factory):
    """Its general corpus has one language, and includes the images of val and test."""
    folder = tmp_path_factory.mktemp("pretraining")
    val, test = scenes.val.subset(range(5)), scenes.test.subset(range(8))
    train = scenes.train.subset(range(40))
    general = (val + scenes.train.subset(range(60)) + test).select(["ja"])
    for name, corpus in {"val": val, "test": test, "train": train, "general": general}.items():
        corpus.write(folder / name)
    return {
        **{"base": folder, "src": "ja", "tgt": "en", "train": "train", "valid": "val"},
        **{"tests": {"test": "test"}, "features": scene_regions.folder, "resamples": 100},
        "general": {"train": "general", "translate": True, "merges": 20},
        "settings": TINY | SHORT | {"beam": 1, "merges": 50},
        "generator": {"settings": {"max_steps": 60, "valid_every": 60}},
        "pretraining": {"settings": TINY_ENCODER | SHORT},
    }


def finished(study):
    assert {name: s.error for name, s in study.run().items() if s.state != "done"} == {}
    return study


def rows_of(table):
    return [line.split(" | ")[0][2:] for line in read(table)[2:] if line.startswith("|")]


def images(study, name):
    return set(map(image_id, read(study[name].folder / "corpus.images")))


@pytest.fixture(scope="module")
def pretraining(shared):
    curve = {"curve": [20, 40], "curve_rows": ["NMT (TLM)"]}
    return finished(Pretraining.parse(shared | curve).plan(shared["base"] / "out", "cpu"))


def test_the_six_rows_start_from_what_their_names_say(pretraining):
    report = pretraining["report"].folder
    assert rows_of(report / "scores.md") == [
        f"{model}{start}" for start in ("", " (TLM)", " (VTLM)") for model in ("NMT", "MMT")
    ]
    assert [line.split(" | ")[2] for line in read(report / "sizes.md")[2:]] == ["20", "40"]
    assert rows_of(report / "pre-training.md") == ["TLM", "VTLM"]
    started = {
        name: models.read_summary(pretraining[f"train/40/general-{name}/1"].folder).get("init")
        for name in ("mmt", "tlm-mmt", "vtlm-mmt")
    }
    assert started["mmt"] is None
    assert "image_projection" in started["tlm-mmt"]["new"]
    assert "image_projection" in started["vtlm-mmt"]["loaded"]
    codes = {
        path.read_text()
        for name, step in pretraining.steps.items()
        for path in step.folder.glob("*.segmenter/*.bpe")
        if "general" in name
    }
    assert codes == {(pretraining["codes"].folder / "codes").read_text()}


def test_no_held_out_image_reaches_pre_training(pretraining, scenes, shared, tmp_path):
    assert images(pretraining, "generate") == set(map(image_id, scenes.train.images[:60]))
    general = shared["general"] | {"only_task_images": True}
    study = Pretraining.parse(shared | {"general": general, "valid": 10}).plan(tmp_path)
    for name in ("data/general", "data/valid", *(n for n in study.steps if n[5:].isdigit())):
        study.run(name)
    assert len(held_out := images(study, "data/valid")) == 10
    assert images(study, "data/general") == set(map(image_id, scenes.train.images[:40])) - held_out
    assert images(study, name) <= images(study, "data/general")


def test_a_step_is_redone_just_when_its_rows_change(shared, tmp_path):
    """Here the general corpus is real parallel text, without images."""
    for name, rows in {"a": range(20), "b": range(20, 40), "new": [40], "other": [41]}.items():
        texts = {lang: [f"{lang} {row}" for row in rows] for lang in ("ja", "en")}
        Corpus.from_columns(texts).write(tmp_path / name)
    config = shared | {"base": tmp_path, "train": "a", "valid": 5, "tests": {"new": "new"}}
    config |= {"rows": ["NMT"], "general": {"train": "b", "merges": 5}}

    def plan(**changes):
        return Pretraining.parse(config | changes).plan(tmp_path / "out")

    plan().run("data/general")
    assert plan(tests={"other": "other"}, split_seed=2).status()["data/general"].state == "done"
    study = plan(general={"train": ["b", "a"], "merges": 5})
    for name in ("data/general", "data/valid"):
        study.run(name)
    general, valid = (read(study[f"data/{n}"].folder / "corpus.en") for n in ("general", "valid"))
    assert (len(general), set(general) & set(valid)) == (35, set())
    twins = plan(valid="new", curve=[20], curve_train="b").steps
    assert {"train/20/general-nmt/1", "train/20.2/general-nmt/1"} <= twins.keys()


def test_a_test_sentence_leaves_a_general_corpus_that_came_split(shared, tmp_path):
    corpora = {
        "task": ["A cat sits.", "Go!"],
        "test": ["It's a dog."],
        "general": ["it &apos;s a dog .", "a bird sings ."],
    }
    for name, lines in corpora.items():
        Corpus.from_columns({"en": lines, "ja": ["猫"] * len(lines)}).write(tmp_path / name)
    general = {"train": "general", "merges": 5, "undo": {"en": ["moses-escaped:en"]}}
    config = {"base": tmp_path, "src": "en", "tgt": "ja", "train": "task", "valid": 1}
    config |= {"tests": {"test": "test"}, "rows": ["NMT"], "general": general}
    study = Pretraining.parse(shared | config).plan(tmp_path / "out")
    study.run("data/general")
    assert read(study["data/general"].folder / "corpus.en") == ["a bird sings."]


def test_the_subword_study_shares_the_steps_that_it_can(pretraining, shared, change_mmtkit):
    own = {"in_domain_merges": 30, "adapt_min_count": 2, "metrics": ["bleu", "chrf"]}
    study = Subwords.parse(shared | own).plan(pretraining.folder, "cpu")
    due = [name for name, s in study.status().items() if "train/" in name and s.state != "done"]
    assert [name.split("/")[2] for name in due] == [
        f"{kind}-{model}" for kind in ("in-domain", "adapted-vtlm") for model in ("nmt", "mmt")
    ]
    report = finished(study)["report"].folder
    assert len(rows_of(report / "scores.md")) == 8
    assert rows_of(report / "correlation.md") == ["ja", "en"]
    found = json.loads((report / "results.json").read_text())["subwords"]
    assert (found["a"], found["b"], found["en"]["n"]) == ("general MMT (VTLM)", "in-domain NMT", 8)
    assert found["en"]["a"]["pieces_per_word"] > found["en"]["b"]["pieces_per_word"] == 1
    adapted = models.read_summary(study["train/40/adapted-vtlm-nmt/1"].folder)
    assert adapted["init"]["tokens_from_pieces"] > 0

    change_mmtkit("augment/strategies.py")  # which made the general corpus
    assert study.run()["report"].state == "stale"
    assert rows_of(report / "pre-training.md") == ["VTLM (stale)"]
    current = [row for row in rows_of(report / "scores.md") if "(stale)" not in row]
    assert current == ["in-domain NMT", "in-domain MMT"]
    assert all("(stale)" in table.read_text("utf-8") for table in report.glob("*.csv"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"general": {"train": "general", "merges": 5}}, "no file .*general.en"),
        ({"general": {"train": "train"}}, "either merges"),
        ({"general": {"train": "val", "merges": 5}}, "No row of .*val is left"),
        ({"steps": {"en": ["moses:en", "bpe"]}}, "must end at words"),
        ({"rows": ["NMT (TML)"]}, r"Did you mean 'NMT \(TLM\)'"),
        ({"curve": [41]}, "cannot reach 41"),
        ({"valid": 40}, "leaves no line"),
        ({"fine_tuning": {"settings": {"dim": 64}}}, "has model.dim 32"),
        (
            {"translator": {"settings": {"dim": 64}}, "fine_tuning": {"settings": {"dim": 32}}},
            "one size",
        ),
        ({"curve_rows": ["NMT"]}, "need the sizes"),
        ({"features": None}, "It reads images"),
    ],
)
def test_a_config_that_cannot_work_is_refused(shared, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Pretraining.parse(shared | changes).plan(tmp_path)


def test_on_a_larger_task_all_rows_still_get_the_pre_trained_networks_layers(tmp_path):
    for name, count in [("train", 16_000), ("val", 1), ("general", 9)]:
        lines = [f"{name} {number}" for number in range(count)]
        Corpus.from_columns({"de": lines, "en": lines}).write(tmp_path / name)
    data = {"base": tmp_path, "train": "train", "valid": "val", "tests": {"val": "val"}}
    plan = {"general": {"train": "general", "merges": 5}, "rows": ["NMT", "NMT (TLM)"]}
    study = Pretraining(src="de", tgt="en", **data, **plan).plan(tmp_path / "out")
    trainings = [step for name, step in study.steps.items() if name.startswith("train/")]
    networks = [step.settings["recipe"]["model"] for step in trainings]
    assert [(n["norm"], n["activation"]) for n in networks] == [("pre", "relu")] * 2


def test_a_store_that_cannot_serve_is_refused_before_any_training(shared, scenes, tmp_path):
    general = shared["general"] | {"features": shared["features"]}
    with pytest.raises(InputError, match="cells against pixels"):
        Pretraining.parse(shared | {"features": scenes.store.folder, "general": general}).plan(
            tmp_path
        )
    with pytest.raises(InputError, match="--extractor detr"):
        Pretraining.parse(shared | {"features": scenes.store.folder}).plan(tmp_path)


@pytest.mark.parametrize("kind", [Pretraining, Subwords])
def test_the_small_configs_are_valid(data, tmp_path, kind):
    config = kind.read(ROOT / f"examples/{kind.__name__.lower()}-small.toml")
    assert "report" in config.plan(tmp_path).steps


def test_every_model_of_the_papers_configs_takes_a_training_step(tmp_path, monkeypatch):
    """On a few made-up lines, with regions of the paper's shape."""
    monkeypatch.setattr("mmtkit.models.training.tasks.MIN_LENGTH_SLACK", 1)  # shorter outputs
    texts = {"en": "A dog.", "ja": "犬だ。"}
    corpora = {"entities/train": "ab", "entities-all/train": "aabb", "entities/val": "v"}
    corpora |= {"entities/test2016": "t", "conceptual/train": "cd", "conceptual/val": "eeeee"}
    for prefix, names in corpora.items():
        columns = {lang: [text + name for name in names] for lang, text in texts.items()}
        Corpus.from_columns(columns, list(names)).write(tmp_path / prefix)
    rng, labels = np.random.default_rng(0), list(map(str, range(1601)))
    for name, ids in {"entities": "abvt", "conceptual": "cde"}.items():
        shape, store = (len(ids), 36), tmp_path / "regions" / name
        arrays = rng.random((*shape, 2048)), np.zeros(shape, bool), rng.random((*shape, 4))
        with features.write_store(store, Provenance("test"), labels=labels) as writer:
            writer.add(list(ids), ImageBatch(*arrays, rng.integers(1601, size=shape)))

    seen = set()
    for kind, changes in [(Pretraining, {"curve": [3]}), (Subwords, {})]:
        paper = kind.read(ROOT / f"examples/{kind.__name__.lower()}-paper.toml")
        changes |= {"base": tmp_path, "metrics": ["bleu"], "settings": {"max_steps": 1, "beam": 1}}
        changes["pretraining"] = dict(paper.pretraining) | {"settings": {"max_steps": 1}}
        study = kind.parse(dict(paper) | changes).plan(tmp_path / "out", "cpu")
        for name, step in study.steps.items():
            model = name.split("/")[-2] if "train/" in name else None  # the same at each size
            if model not in seen and (model or name.startswith(("data/", "codes"))):
                assert study.run(name)[name].error is None
                if model:
                    seen.add(model)
                    summary = models.read_summary(step.folder)
                    assert summary["steps"] == 1
                    assert summary["parameters"] > 18_000_000
                if name.startswith("train/"):
                    remove(step.folder)  # each takes 180 MB
    assert len(seen) == 2 + 6 + 4
