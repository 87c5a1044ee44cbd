import gc
import os
import uuid
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from mmtkit import datasets, features
from mmtkit.core import Provenance
from mmtkit.datasets.scenes import COLOURS
from mmtkit.models.kernels.allocator import keep_freed_memory
from tests.support import ROOT, TINY, train_tiny

pytest_plugins = ["tests.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
keep_freed_memory()  # as the commands do
gc.set_threshold(20_000)  # the default of 700 spends a twentieth of the time on collections


@pytest.fixture(autouse=True, scope="module")
def frozen_imports():
    """Without this, every full collection of garbage walks the million objects of the libraries."""
    gc.collect()
    gc.freeze()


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
    own = tmp_path_factory.getbasetemp()
    root = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "scene-models"
    root.mkdir(exist_ok=True)  # for all the workers of one run

    def folder_of(arch, **options):
        folder = root / "-".join([arch, *map("".join, options.values())])
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                data = scenes.train, scenes.val, scenes.store
                settings = {"max_steps": 250, "valid_every": 250, "dropout": 0}
                train_tiny(arch, *data, folder, settings, **options)
        return folder

    return folder_of


def override_training(monkeypatch, defaults):
    """Gives every training these settings, unless it names its own."""
    from mmtkit.models.training import fit

    resolve = fit.resolve_recipe

    def changed(network, pairs, preset, config, overrides, inherited):
        return resolve(network, pairs, preset, config, defaults | (overrides or {}), inherited)

    monkeypatch.setattr(fit, "resolve_recipe", changed)


@pytest.fixture
def few_steps(monkeypatch):
    """For code that names no settings: each training takes two steps, and searches greedily."""
    override_training(monkeypatch, {"max_steps": 2, "beam": 1})


@pytest.fixture
def short_training(monkeypatch):
    """For code that names no settings: a tiny network, with just enough steps to learn scenes."""
    override_training(monkeypatch, TINY | {"max_steps": 150, "dropout": 0})
