from types import SimpleNamespace

import pytest
from hypothesis import settings

from mmtkit import datasets, features
from tests.support import ROOT, TINY

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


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
def scene_model(scenes, tmp_path_factory):
    """Gives the folder of a small model of an architecture, trained once on the scenes."""
    from mmtkit import models

    root = tmp_path_factory.mktemp("models")

    def folder_of(arch):
        if not (root / arch).exists():
            sees = arch != "transformer"
            models.train(
                scenes.train,
                scenes.val,
                src="ja",
                tgt="en",
                arch=arch,
                features=scenes.store if sees else None,
                settings=TINY | {"max_steps": 250, "valid_every": 250, "dropout": 0},
                device="cpu",
                out=root / arch,
            )
        return root / arch

    return folder_of
