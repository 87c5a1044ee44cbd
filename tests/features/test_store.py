import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import FeatureStore, ImageBatch, InputError, Provenance
from mmtkit.features import Store, open_store, write_store, writer

MADE_BY = Provenance("test")


def regions(count, value):
    return ImageBatch(
        features=np.full((1, count, 3), value, dtype=np.float32) + np.arange(count)[:, None],
        padding=np.zeros((1, count), dtype=bool),
        boxes=np.full((1, count, 4), 0.25, dtype=np.float32),
        labels=np.full((1, count), count),
    )


@given(st.lists(st.integers(1, 5), min_size=1, max_size=8), st.randoms())
def test_each_id_gives_back_its_own_regions_across_shards(tmp_path_factory, counts, random):
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SHARD_IMAGES", 3)
        with write_store(folder, MADE_BY, labels=list("abcdef")) as store_writer:
            for number, count in enumerate(counts):
                store_writer.add([f"{number}.jpg"], regions(count, 10 * number))
    store = Store(folder)
    assert isinstance(store, FeatureStore)
    assert (store.info.images, store.info.regions, store.info.dim) == (len(counts), max(counts), 3)
    wanted = random.choices(range(len(counts)), k=5)
    batch = store.batch([f"{number}.jpg#1" for number in wanted])
    for row, number in enumerate(wanted):
        expected, real = regions(counts[number], 10 * number), ~batch.padding[row]
        assert np.array_equal(batch.features[row, real], expected.features[0])
        assert np.array_equal(batch.labels[row, real], expected.labels[0])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e6])
def test_values_that_float16_cannot_hold_are_refused(tmp_path, value):
    with pytest.raises(InputError, match="not finite"), write_store(tmp_path, MADE_BY) as store:
        store.add(["a"], regions(1, value))


def test_an_id_cannot_come_twice(tmp_path):
    with write_store(tmp_path, MADE_BY) as store:
        store.add(["a.jpg"], regions(1, 0))
        with pytest.raises(InputError, match="twice"):
            store.add(["a.png"], regions(1, 0))


def test_a_missing_image_is_an_error(scenes):
    with pytest.raises(InputError, match="No image 'nowhere'"):
        scenes.store.batch(["nowhere"])


def test_a_newer_format_is_refused_by_name(scenes, tmp_path):
    folder = shutil.copytree(scenes.store.folder, tmp_path / "store")
    manifest = json.loads((folder / "store.json").read_text())
    (folder / "store.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        Store(folder)


def test_a_cut_shard_is_named(scenes, tmp_path):
    folder = shutil.copytree(scenes.store.folder, tmp_path / "store")
    shard = folder / "shard-00000" / "features.npy"
    shard.write_bytes(shard.read_bytes()[:500])
    with pytest.raises(InputError, match=r"features\.npy is missing or damaged"):
        Store(folder).batch(["train-00000"])


@pytest.fixture
def folder(tmp_path):
    with write_store(tmp_path, MADE_BY) as store:
        store.add(["a"], regions(2, 0))
        store.flush()
        store.add(["b"], regions(1, 5))
        store.add(["c"], regions(1, 7))
    return tmp_path


SIZES = ["images", "dim", "regions", "shards"]


@pytest.mark.parametrize(
    "key", [*SIZES, "extractor", "weights", "preprocessing", "labels", "arrays"]
)
def test_a_missing_key_or_an_absurd_value_is_named(folder, key):
    whole = json.loads((folder / "store.json").read_text())
    rest = {other: value for other, value in whole.items() if other != key}
    for manifest in [rest, *(rest | {key: value} for value in (10**12, -1, 1, [[]]))]:
        (folder / "store.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match="Copy the whole store again"):
            Store(folder)


@pytest.mark.parametrize("name", ["ids.txt", "offsets.npy", "boxes.npy", "labels.npy"])
@pytest.mark.parametrize("damage", ["cut", "missing", "of another shard"])
def test_files_that_do_not_fit_each_other_are_refused_on_opening(folder, name, damage):
    path = folder / "shard-00001" / name
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-2])
    elif damage == "missing":
        path.unlink()
    else:
        with write_store(folder / "other", MADE_BY) as store:
            store.add(["z"], regions(3, 0))
        shutil.copy(folder / "other/shard-00000" / name, path)
    with pytest.raises(InputError, match=r"shard-00001/\w+\.\w+ is missing or damaged"):
        Store(folder)


def test_a_forced_writer_that_fails_leaves_the_old_store(folder):
    with pytest.raises(KeyboardInterrupt), write_store(folder, MADE_BY, force=True) as store:
        store.add(["a"], regions(1, 9))
        store.add(["stray"], regions(1, 9))
        raise KeyboardInterrupt
    assert list(Store(folder)) == ["a", "b", "c"]
    with write_store(folder, MADE_BY, force=True) as store:
        store.add(["a"], regions(1, 3))
    assert (list(Store(folder)), Store(folder).batch(["a"]).features.max()) == (["a"], 3)


@pytest.mark.parametrize("moves", range(1, 4))
def test_a_store_opens_whole_after_a_kill_during_the_swap(folder, monkeypatch, moves):
    rename, left = Path.rename, iter(range(moves))

    def dying(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", dying)
        with write_store(folder, MADE_BY, force=True) as store:
            store.add(["new"], regions(1, 3))
    assert open_store(folder).batch(["new"]).features.max() == 3
