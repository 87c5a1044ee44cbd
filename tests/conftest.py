import uuid
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from mmtkit import datasets, features
from mmtkit.core import Provenance
from mmtkit.datasets.scenes import COLOURS
from tests.support import ROOT, train_tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def feature_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's own."""
    folder = tmp_path_factory.getbasetemp() / "cache" / uuid.uuid4().hex
    monkeypatch.setenv("MMTKIT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora and photographs."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Generated ja-en scenes, and their `pixels` features."""
    folder = tmp_path_factory.mktemp("scenes")
    corpora = datasets.make_scenes(folder, {"train": 600, "val": 20, "test": 40})
    store = features.extract(folder / "images", "pixels", out=folder / "store")
    return SimpleNamespace(folder=folder, store=store, **corpora)


@pytest.fixture(scope="session")
def scene_regions(scenes):
    """The scenes' cells as a detector's regions, each labelled by its scene's colour."""
    corpus, folder = scenes.train + scenes.val + scenes.test, scenes.folder / "regions"
    cells = scenes.store.batch(corpus.images)
    colours = [[n] for text in corpus["en"] for n, c in enumerate(COLOURS) if c in text.split()]
    labels = np.broadcast_to(colours, cells.padding.shape)
    with features.write_store(folder, Provenance("cells"), labels=list(COLOURS)) as writer:
        writer.add(corpus.images, replace(cells, labels=labels))
    return features.Store(folder)


@pytest.fixture(scope="session")
def scene_model(scenes, tmp_path_factory):
    """Gives the folder of a small model of an architecture, trained once on the scenes."""
    root = tmp_path_factory.mktemp("models")

    def folder_of(arch, **options):
        folder = root / "-".join([arch, *map("".join, options.values())])
        if not folder.exists():
            settings = {"max_steps": 250, "valid_every": 250, "dropout": 0}
            train_tiny(arch, scenes.train, scenes.val, scenes.store, folder, settings, **options)
        return folder

    return folder_of


@pytest.fixture
def few_steps(monkeypatch):
    """For code that names no settings: each training takes two steps, and searches greedily."""
    from mmtkit.models.training import fit

    resolve = fit.resolve_recipe

    def shortened(network, pairs, preset, config, overrides, inherited):
        overrides = {"max_steps": 2, "beam": 1, **(overrides or {})}
        return resolve(network, pairs, preset, config, overrides, inherited)

    monkeypatch.setattr(fit, "resolve_recipe", shortened)
