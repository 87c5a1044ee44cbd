import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import FeatureStore, ImageBatch, InputError, Provenance
from mmtkit.features import Store, write_store, writer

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
