"""Configs and steps that are made in Python, and the codes of their languages."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmtkit import Corpus
from mmtkit.core import InputError
from mmtkit.studies import Augmentation, Grid, Pretraining, Study, System
from tests.support import read, write

DATA = {"src": "de", "tgt": "en", "train": "train", "valid": "val", "tests": {"test": "val"}}
GRID = DATA | {"systems": {"text": System()}}


@pytest.fixture
def base(tmp_path):
    for name, word in {"train": "Hund", "val": "Katze", "general": "it &apos;s"}.items():
        texts = {lang: [f"{word} {n}" for n in range(4)] for lang in ("de", "en")}
        Corpus.from_columns(texts, [f"{name}{n}" for n in range(4)]).write(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "kind", [tuple, np.array, lambda items: pd.Series(items, range(9, 9 + len(items)))]
)
def test_a_list_may_be_of_any_kind(kind, tmp_path):
    lists = {"seeds": [1, 2], "train": [Path("a"), Path("b")], "metrics": ["chrf", "ter"]}
    given = {name: kind(items) for name, items in lists.items()}
    assert Grid(**GRID | given, steps={"de": kind(["lower"])}) == Grid(
        **GRID | lists, steps={"de": ["lower"]}
    )
    file = write(tmp_path / "file", ["text"])
    assert Study(tmp_path / "out").add("step", id, inputs=kind([file])).files == (file,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Grid(**GRID, seeds="one"), "Setting seeds = 'one'"),
        (lambda: Grid(**GRID, seed=1), "Did you mean 'seeds'"),
        (lambda: Grid(**GRID, features=3), "Setting features = 3"),
        (lambda: System(settings=[1]), "Setting settings"),
        (lambda: Grid.read(None), "path must be a path"),
        (lambda: Grid(**GRID).plan(None), "out must be a path"),
        (lambda: Study("out").add(1, id), "cannot name a step"),
        (lambda: Study("out").add("a", "count"), "run must be a function"),
        (lambda: Study("out").add("a", id, inputs=Path("a")), "inputs must be a flat list"),
        (lambda: Study("out").add("a", id, inputs=[1]), "inputs must be a path"),
        (lambda: Study("out").add("a", id, settings={1}), "settings must be JSON"),
        (lambda: Study("out").add("a", id, code=["helper"]), "code takes modules"),
        (lambda: Study("out")[1], "goes by its name"),
    ],
)
def test_a_wrong_argument_is_named_and_no_flag_is(call, message):
    with pytest.raises(InputError, match=message) as refused:
        call()
    assert "--" not in str(refused.value)


def test_steps_go_to_their_language_under_any_of_its_codes(base):
    own = {"text": System(steps={"eng": ["moses:en"]})}
    steps = {"deu": ["lower"], "en": ["bpe"]}
    study = Grid(**GRID | {"systems": own}, base=base, steps=steps).plan(base / "out")
    assert study["train/text/1"].settings["steps"] == [["de", ["lower"]], ["en", ["moses:en"]]]
    with pytest.raises(InputError, match="de and deu are one language"):
        Grid(**GRID, steps={"de": [], "deu": []})
    with pytest.raises(InputError, match=r"steps\.fra is for a language"):
        Grid(**GRID, base=base, steps={"fra": []}).plan(base / "out")


def test_so_do_captions_and_the_steps_to_undo(base):
    config = DATA | {"split": 2, "strategies": "pair-captions", "translator": {"arch": "gru"}}
    captions = {"deu": "train", "eng_Latn": "train"}
    study = Augmentation(**config, base=base, captions=captions).plan(base / "out")
    assert "generate/de/2/pair-captions/1" in study.steps
    general = {"train": "general", "merges": 5, "undo": {"eng": ["moses-escaped:en"]}}
    study = Pretraining(**DATA, base=base, rows="NMT", general=general).plan(base / "out")
    study.run("data/general")
    assert read(study["data/general"].folder / "corpus.en")[0] == "it's 0"
