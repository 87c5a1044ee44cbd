"""No row of a validation or test set trains a study's model."""

import pytest

from mmtkit import Corpus, models
from mmtkit.core import InputError
from mmtkit.studies import Augmentation, Grid, Pretraining, Subwords
from tests.support import TINY

TRAIN, VALID, TEST = range(40), range(100, 120), range(200, 220)
GENERAL = {"train": "general", "merges": 5}
KINDS = {
    Grid: {"systems": {"text": {}}},
    Pretraining: {"general": GENERAL, "rows": ["NMT"]},
    Subwords: {"general": GENERAL, "objective": "tlm", "multimodal": False}
    | {"in_domain_merges": 5, "adapt_min_count": 2},
}


@pytest.fixture
def save(tmp_path):
    def saved(name, rows, images=None):
        texts = {lang: [f"{lang} {row}" for row in rows] for lang in ("de", "en")}
        Corpus.from_columns(texts, images).write(tmp_path / name, force=True)

    for name, rows in {"train": TRAIN, "val": VALID, "test": TEST}.items():
        saved(name, rows)
    saved("general", range(300, 320))
    return saved


@pytest.fixture
def plan(save, tmp_path):
    def planned(kind, **changes):
        config = {"base": tmp_path, "src": "de", "tgt": "en", "train": "train", "valid": "val"}
        config |= {"tests": {"test": "test"}, "settings": TINY | {"max_steps": 1, "beam": 1}}
        if kind is Subwords:
            config["pretraining"] = {"settings": {k: v for k, v in TINY.items() if "dec" not in k}}
        return kind(**config | KINDS.get(kind, {}) | changes).plan(tmp_path / "out", "cpu")

    return planned


def first_training(study):
    return next(step for name, step in study.steps.items() if name.startswith("train/"))


def made(study, step):
    """Runs just what `step` needs, and then it."""
    for need in step.needs:
        made(study, need)
    assert study.run(step.name)[step.name].error is None
    return step.folder


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["val", "test"])
def test_a_set_that_is_largely_in_training_is_refused_before_any_step(kind, name, plan, save):
    save(name, [*range(400, 417), *TRAIN[:3]])
    with pytest.raises(InputError, match=f"3 of the 20 rows of .*{name} are also in the training"):
        plan(kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_test_set_repeats_a_training_just_if_it_removes_a_row(kind, plan, save):
    save("val", [*VALID, 0])
    save("clean", range(400, 420))
    save("leaky", [*range(400, 420), 1, 2])
    study = plan(kind)
    assert models.read_summary(made(study, step := first_training(study)))["pairs"] == 39
    assert plan(kind, tests={"test": "test", "new": "clean"}).status()[step.name].state == "done"
    study = plan(kind, tests={"test": "test", "new": "leaky"})
    assert models.read_summary(made(study, first_training(study)))["pairs"] == 37


def test_a_row_with_another_picture_stays_and_a_systems_own_data_is_checked(plan, save):
    save("test", TRAIN, [f"other-{row}" for row in TRAIN])
    save("train", TRAIN, list(map(str, TRAIN)))
    study = plan(Grid)
    assert models.read_summary(made(study, first_training(study)))["pairs"] == 40
    with pytest.raises(InputError, match="System text: 40 of the 40 rows"):
        plan(Grid, systems={"text": {"train": "test"}})


def test_a_curves_part_has_its_full_size_and_no_held_out_row(plan, save):
    save("test", [*TEST, 1, 2])
    study = plan(Pretraining, curve=[37])
    rows = Corpus.read(made(study, study["data/37-of-38"]) / "corpus", ["de"])["de"]
    assert (len(rows), {"de 1", "de 2"} & set(rows)) == (37, set())


def test_the_generator_neither_learns_nor_is_given_a_test_sentence(plan, save):
    """Without images, its translation of one could be the very row."""
    save("test", [*TEST, 1, 300])
    study = plan(Pretraining, general=GENERAL | {"translate": True})
    assert models.read_summary(made(study, study["train/generator"]))["pairs"] == 39
    sources = Corpus.read(made(study, study["generate"]) / "corpus", ["de"])["de"]
    assert sources == [f"de {row}" for row in range(301, 320)]


def test_a_general_corpus_that_holds_its_own_validation_set_is_refused(plan):
    with pytest.raises(InputError, match=r"20 of the 20 rows of .*general"):
        plan(Pretraining, general=GENERAL | {"valid": "general"})


def test_augmentation_finds_a_test_row_that_names_no_image_by_its_text(plan, save):
    for name, rows in {"train": TRAIN, "val": VALID}.items():
        save(name, rows, list(map(str, rows)))
    save("test", [*TEST, 1, 2], [*map(str, TEST), "", ""])
    study = plan(
        Augmentation,
        split=20,
        strategies=["back-translate"],
        settings={},
        translator={"arch": "gru"},
    )
    targets = [
        line
        for name in ("data/de/real-20", "data/de/spare")
        for line in Corpus.read(made(study, study[name]) / "corpus", ["en"])["en"]
    ]
    assert sorted(targets) == sorted(f"en {row}" for row in TRAIN if row not in (1, 2))


def test_augmentation_knows_a_held_out_image_under_any_of_its_spellings(plan, save, scenes):
    def spelled(names):
        return [f"images/{name}" if row % 2 else name for row, name in enumerate(names)]

    names = scenes.train.images[:60]
    save("train", TRAIN, spelled(names[:40]))
    save("val", VALID, names[40:])
    save("test", range(200, 203), spelled(names[1:4]))
    config = {"split": 20, "strategies": "multimodal-back-translate", "settings": {}}
    study = plan(Augmentation, features=scenes.store.folder, **config)
    rows = Corpus.read(made(study, study["data/de/real-37"]) / "corpus", ["en"])["en"]
    assert rows == [f"en {row}" for row in TRAIN if row not in (1, 2, 3)]
