"""Each format is written here as its own tool writes it. No two of an array's values are equal."""

import base64
import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
import tables
import torch
from PIL import Image

from mmtkit import features
from mmtkit.core import ImageBatch, InputError, Provenance, read_lines
from mmtkit.features import writer
from mmtkit.features.formats.labels import read_labels
from tests.support import invoke, refusal, run, run_json, write

NAMES = ["10.jpg", "7.jpg", "33.jpg"]
PIXEL_BOXES = np.array([[10, 20, 110, 45], [0, 5, 200, 50]], np.float32)  # in 200 by 50
OUR_BOXES = [[0.05, 0.4, 0.55, 0.9], [0, 0.1, 1, 1]]


def counting(*shape):
    """Exact in float16."""
    assert np.prod(shape) <= 2048
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def names(tmp_path):
    return write(tmp_path / "names", NAMES)


def importing(path, format, *flags):
    return "features", "import", path, "--format", format, "-o", path.parent / "store", *flags


def imported(path, format, *flags):
    run(*importing(path, format, *flags))
    return features.Store(path.parent / "store")


def exported(store, names, *flags):
    out = store.folder.parent / "out.npy"
    run("features", "export", store.folder, "--images", names, "-o", out, "--force", *flags)
    return np.load(out)


def assert_cells(store, value_at, height, width):
    """Each region holds the values of the cell that its box covers."""
    batch = store.batch(NAMES)
    assert batch.features.shape[1] == height * width
    for n, region in np.ndindex(*batch.padding.shape):
        x, y = np.rint(batch.boxes[n, region, :2] * [width, height]).astype(int)
        assert region == y * width + x
        np.testing.assert_array_equal(batch.features[n, region], value_at(n, y, x))


def test_multi30ks_published_file_comes_back_and_serves_a_model_of_our_extractor(data, tmp_path):
    (path,), names = data.glob("features/*.npy"), data / "multi30k/test2016.images"
    flags = ["--format", "npy", "--images", names, "--name", "resnet50-avgpool"]
    facts = run_json("features", "import", path, *flags, "-o", tmp_path / "store")
    assert (facts["images"], facts["regions"], facts["dim"]) == (1000, 1, 2048)
    store = features.Store(tmp_path / "store")
    np.testing.assert_array_equal(exported(store, names)[:, 0], np.load(path))
    backwards = write(tmp_path / "backwards", list(read_lines(names))[::-1])
    np.testing.assert_array_equal(exported(store, backwards)[::-1, 0], np.load(path))
    one = list(read_lines(data / "multi30k-photos/val.images"))[:1]
    ours = features.extract(data / "photos", "resnet50-avgpool", images=one, out=tmp_path / "ours")
    assert not ours.info.provenance.conflicts(store.info.provenance)


@pytest.mark.parametrize("layout", [None, "hwc", "whc"])
def test_a_grid_in_each_order_of_axes(tmp_path, names, layout):
    grids = counting(3, 5, 2, 4)  # channels first
    axes = [0, *(1 + "chw".index(axis) for axis in layout or "chw")]
    np.save(tmp_path / "a.npy", grids.transpose(axes).astype(np.float16))
    flags = ["--layout", layout] if layout else []
    store = imported(tmp_path / "a.npy", "npy", "--images", names, *flags)
    assert_cells(store, lambda n, y, x: grids[n, :, y, x], 2, 4)


def test_an_exported_array_imports_again(tmp_path, scenes):
    names = scenes.folder / "val.images"
    features.export_features(scenes.store, names, out=tmp_path / "a.npy")
    store = features.import_features(tmp_path / "a.npy", "npy", images=names, out=tmp_path / "s")
    np.testing.assert_array_equal(
        *(s.batch(scenes.val.images).features for s in (store, scenes.store))
    )


def test_revisit_mmts_rows_count_from_one(tmp_path):
    np.save(tmp_path / "a.npy", stacked := counting(5, 4))
    lists = [write(tmp_path / "train", NAMES[:2]), write(tmp_path / "val", NAMES[2:])]
    rows = [write(tmp_path / "train.vision", [5, 1]), write(tmp_path / "val.vision", [3])]
    flags = ["--images", lists[0], "--rows", rows[0], "--images", lists[1], "--rows", rows[1]]
    store = imported(tmp_path / "a.npy", "npy", *flags)
    np.testing.assert_array_equal(store.batch(NAMES).features[:, 0], stacked[[4, 0, 2]])
    write(rows[1], [0])
    assert "val.vision:1: '0' is not a row from 1 to 5" in refusal(
        *importing(tmp_path / "a.npy", "npy", *flags)
    )


@pytest.mark.parametrize(
    ("numbers", "flags", "rows"),
    [
        ([3, 0, 0], [], [3, 0, 0]),
        ([3, 1, 2], ["--rows-from", 0], [3, 1, 2]),
        ([3, 1, 2], ["--rows-from", 1], [2, 0, 1]),
    ],
)
def test_nmtpytorchs_order_files_count_from_zero(tmp_path, names, numbers, flags, rows):
    np.save(tmp_path / "a.npy", stacked := counting(5, 4))
    listed = ["--images", names, "--rows", write(tmp_path / "order", numbers)]
    if flags:
        assert "--rows-from 0" in refusal(*importing(tmp_path / "a.npy", "npy", *listed))
    store = imported(tmp_path / "a.npy", "npy", *listed, *flags)
    np.testing.assert_array_equal(store.batch(NAMES).features[:, 0], stacked[rows])


@pytest.mark.parametrize(
    "shape", [(512, 784), (2048, 64), (1024, 196), (2048, 49), (256, 3136), (1024, 256), (2208, 49)]
)
def test_nmtpytorchs_axes_are_never_swapped(tmp_path, shape):
    saved = np.random.default_rng(0).random((1, *shape), np.float32).astype(np.float16)
    np.save(path := tmp_path / "a.npy", saved)
    with pytest.raises(InputError, match="nmtpytorch saves cr"):
        features.import_features(path, "npy", images=["a"], out=tmp_path / "s")
    store = features.import_features(path, "npy", images=["a"], out=tmp_path / "s", layout="cr")
    np.testing.assert_array_equal(store.batch(["a"]).features[0], saved[0].T)


@pytest.mark.parametrize(
    "shape", [(36, 2048), (100, 1024), (64, 2048), (196, 1024), (256, 1024), (576, 384), (577, 768)]
)
def test_the_usual_shapes_of_regions_need_no_layout(tmp_path, shape):
    np.save(path := tmp_path / "a.npy", np.ones((1, *shape), np.float16))
    info = features.import_features(path, "npy", images=["a"], out=tmp_path / "s").info
    assert (info.regions, info.dim) == shape


def test_boxes_and_padding_survive_an_export_and_an_import(tmp_path, names):
    padding = np.array([[False, False], [False, True], [False, False]])
    original = ImageBatch(counting(3, 2, 5), padding, np.float32([OUR_BOXES] * 3))
    with features.write_store(tmp_path / "first", Provenance("test")) as store_writer:
        store_writer.add(NAMES, original)
    for array in ("features", "boxes", "padding"):
        out = tmp_path / f"{array}.npy"
        features.export_features(tmp_path / "first", names, out=out, array=array)
    path, listed = tmp_path / "features.npy", ["--images", names, "--force"]
    assert not imported(path, "npy", *listed).info.boxes
    flags = ["--box-array", tmp_path / "boxes.npy", "--padding-array", tmp_path / "padding.npy"]
    store = imported(path, "npy", *listed, *flags)
    assert store.info.boxes
    np.testing.assert_equal(
        *(vars(s.batch(NAMES)) for s in (store, features.Store(tmp_path / "first")))
    )
    for boxes, message in [
        (original.boxes * 200, "from 0 to 1"),
        (original.boxes[:, :1], "not fit"),
    ]:
        np.save(tmp_path / "boxes.npy", boxes)
        assert message in refusal(*importing(path, "npy", *listed, *flags))


def test_multimodalnmts_compressed_hdf5(tmp_path, names):
    grids, pooled = counting(3, 4, 7, 7), counting(3, 6)
    with tables.open_file(tmp_path / "a.hdf5", "w") as file:
        filters = tables.Filters(complevel=5, complib="blosc")
        flat = grids.transpose(0, 3, 2, 1).reshape(3, -1)  # width, height, channel
        for name, rows in {"local_feats": flat, "global_feats": pooled}.items():
            atom, shape = tables.Float32Atom(), (0, rows.shape[1])
            file.create_earray("/", name, atom, shape, filters=filters).append(rows)
    store = imported(tmp_path / "a.hdf5", "hdf5", "--images", names)
    assert_cells(store, lambda n, y, x: grids[n, :, y, x], 7, 7)
    flags = ["--images", names, "--dataset", "/global_feats", "--force"]
    np.testing.assert_array_equal(
        exported(imported(tmp_path / "a.hdf5", "hdf5", *flags), names)[:, 0], pooled
    )


@pytest.mark.parametrize("as_text", [bytes.decode, str])  # Python 2's form, and Python 3's
def test_a_bottom_up_tsv_with_any_number_of_regions(tmp_path, names, as_text):
    regions = {"33": counting(2, 5), "99": counting(1, 5), "10": counting(1, 5) + 50}
    regions["7"] = counting(2, 5) + 100
    with (tmp_path / "a.tsv").open("w", newline="") as file:
        for id_, values in regions.items():
            arrays = (as_text(base64.b64encode(a)) for a in (PIXEL_BOXES[: len(values)], values))
            csv.writer(file, delimiter="\t").writerow([id_, 200, 50, len(values), *arrays])
    store = imported(tmp_path / "a.tsv", "bottom-up-tsv", "--images", names)
    assert "99" not in store
    np.testing.assert_array_equal(
        exported(store, names), [[regions["10"][0], [0] * 5], regions["7"], regions["33"]]
    )
    assert exported(store, names, "--array", "padding").sum(1).tolist() == [1, 0, 0]
    np.testing.assert_allclose(exported(store, names, "--array", "boxes")[1], OUR_BOXES)
    (tmp_path / "a.tsv").write_bytes((tmp_path / "a.tsv").read_bytes()[:-9])
    assert "a.tsv:4: the line is cut" in refusal(
        *importing(tmp_path / "a.tsv", "bottom-up-tsv", "--force")
    )


def test_a_bottom_up_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("mmtkit.features.formats.detections.MAX_TSV_LINE_BYTES", 100)
    (tmp_path / "a.tsv").write_text("7\t200\t50\t1\tAAAA\t" + "A" * 200 + "\n")
    assert "under 100 bytes" in refusal(*importing(tmp_path / "a.tsv", "bottom-up-tsv"))


def write_pickles(folder, boxes, scores, protocol=4):
    folder.mkdir()
    for number, name in enumerate(NAMES):
        content = {
            "detection_features": np.asfortranarray(counting(2, 5) + 100 * number),
            "detection_boxes": boxes,
            "detection_classes": np.array([number, 9], ">u2"),
            "detection_scores": scores,
            "num_detections": np.int64(2),
        }
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(content, protocol))
    return folder


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_vtlms_pickles_have_tensorflows_boxes(tmp_path, protocol):
    boxes = np.float32(OUR_BOXES)[:, [1, 0, 3, 2]]
    folder = write_pickles(tmp_path / "pkl", boxes, np.ones(2), protocol)
    order = write(tmp_path / "train.order", [f"{name}.pkl" for name in [*NAMES, NAMES[0]]])
    store = imported(folder, "vtlm", "--images", order)
    np.testing.assert_array_equal(
        exported(store, order), [counting(2, 5) + 100 * n for n in (0, 1, 2, 0)]
    )
    batch = store.batch(NAMES)
    np.testing.assert_allclose(batch.boxes[2], OUR_BOXES)
    assert (batch.labels.tolist(), len(store.info.labels)) == ([[0, 9], [1, 9], [2, 9]], 1601)


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize(
    ("file", "count", "expected"),
    [
        ("object_vocab.json", 601, {0: "Tortoise", 9: "Sink", 600: "Helmet"}),
        ("objects_vocab.txt", 1601, {0: "background", 1: "yolk", 9: "photos", 1600: "buoy"}),
    ],
)
def test_the_real_class_lists(data, tmp_path, file, count, expected, scored):
    scores = np.ones((2, count) if scored else 2)
    folder = write_pickles(tmp_path / "pkl", np.float32(OUR_BOXES), scores)
    labels = imported(folder, "vtlm", "--labels", data / "labels" / file).info.labels
    assert (len(labels), {number: labels[number] for number in expected}) == (count, expected)


@pytest.mark.parametrize(
    ("file", "lines", "classes", "expected"),
    [
        ("a.txt", ["cat", "dog", ""], None, ["cat", "dog"]),
        ("a.txt", ["cat", "dog"], 2, ["cat", "dog"]),
        ("a.txt", ["cat", "dog"], 3, ["background", "cat", "dog"]),
        ("a.json", ['{"2": "dog",', '"1": "cat"}'], 3, ["0", "cat", "dog"]),
        ("a.json", ['["cat", "dog"]'], None, ["cat", "dog"]),
        ("a.txt", ["cat", "", "dog"], None, "a.txt:2: the line is blank"),
        ("a.txt", ["{", '"0": "cat"', "}"], None, "End a JSON file in .json"),
        ("a.json", ['{"cat": 0}'], None, "must map class numbers"),
        ("a.json", ['{"9999999999": "cat"}'], None, "must map class numbers"),
    ],
)
def test_each_class_keeps_its_number(tmp_path, file, lines, classes, expected):
    path = write(tmp_path / file, lines)
    if isinstance(expected, list):
        assert read_labels(path, classes) == expected
    else:
        with pytest.raises(InputError, match=expected):
            read_labels(path, classes)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for name in NAMES:
        Image.new("RGB", (200, 50)).save(folder / name)
    return folder


def test_pickled_pixel_boxes_need_their_order_and_the_pictures(tmp_path, pictures):
    folder = write_pickles(tmp_path / "pkl", PIXEL_BOXES, np.ones((2, 12)))
    assert "--boxes xyxy" in refusal(*importing(folder, "vtlm"))
    assert "--image-dir" in refusal(*importing(folder, "vtlm", "--boxes", "xyxy"))
    flags = ["--image-dir", pictures, "--boxes"]
    assert "Check their order" in refusal(*importing(folder, "vtlm", *flags, "yxyx"))
    few = write(tmp_path / "labels", "abc")
    assert "names 3 classes" in refusal(*importing(folder, "vtlm", *flags, "xyxy", "--labels", few))
    store = imported(folder, "vtlm", *flags, "xyxy")
    np.testing.assert_allclose(store.batch(["7"]).boxes[0], OUR_BOXES)
    assert len(store.info.labels) == 12


@pytest.mark.parametrize("boxes", ["box_relative", "box"])
def test_folders_of_npz_and_npy(tmp_path, names, pictures, boxes):
    regions = counting(3, 2, 5)
    for end in ("att", "fc", boxes):
        (tmp_path / f"bu_{end}").mkdir()
    for name, values in zip(NAMES, regions, strict=True):
        stem = Path(name).stem
        np.savez_compressed(tmp_path / "bu_att" / stem, feat=values)
        np.save(tmp_path / "bu_fc" / stem, values.mean(0))
        np.save(tmp_path / f"bu_{boxes}" / stem, PIXEL_BOXES if boxes == "box" else OUR_BOXES)
    flags = []
    if boxes == "box":
        assert "--image-dir" in refusal(*importing(tmp_path / "bu_att", "npz-folder"))
        flags = ["--image-dir", pictures]
    store = imported(tmp_path / "bu_att", "npz-folder", *flags)
    np.testing.assert_array_equal(exported(store, names), regions)
    np.testing.assert_allclose(store.batch(["7"]).boxes[0], OUR_BOXES)
    store = imported(tmp_path / "bu_fc", "npz-folder", "--force")
    np.testing.assert_array_equal(exported(store, names)[:, 0], regions.mean(1))


@pytest.mark.parametrize("zipped", [True, False])
def test_fairseq_mmts_patches_and_mask(tmp_path, names, zipped):
    patches = counting(3, 1 + 9, 4)
    torch.save(torch.tensor(patches), tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    store = imported(tmp_path / "a.pth", "pth", "--images", names)
    np.testing.assert_array_equal(exported(store, names), patches)
    expected = [[0, 0, 1, 1], [0, 0, 1 / 3, 1 / 3], [1 / 3, 0, 2 / 3, 1 / 3]]
    np.testing.assert_allclose(store.batch(["7"]).boxes[0, :3], expected)
    torch.save(torch.arange(10) >= torch.tensor([[10], [4], [1]]), tmp_path / "a_mask.pth")
    batch = imported(tmp_path / "a.pth", "pth", "--images", names, "--force").batch(NAMES)
    assert (~batch.padding).sum(1).tolist() == [10, 4, 1]
    np.testing.assert_array_equal(batch.features[1, :4], patches[1, :4])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("format", ["vtlm", "pth", "npy", "npz-folder"])
def test_a_foreign_object_is_refused_without_running_it(tmp_path, names, format):
    trap, path = Trap(tmp_path / "sprung"), tmp_path / "input"
    if format == "pth":
        torch.save(trap, path)
    elif format == "npy":
        np.save(path := tmp_path / "input.npy", np.array([trap] * 3))
    else:
        path.mkdir()
        (path / "10.pkl").write_bytes(pickle.dumps({"detection_features": np.array([trap])}))
        np.savez(path / "10.npz", feat=np.array([trap]))
    flags = ["--images", names] if path.is_file() else []
    assert "input" in refusal(*importing(path, format, *flags))
    assert not trap.path.exists()
    assert not (tmp_path / "store").exists()
    pickle.loads(pickle.dumps(trap)).close()
    assert trap.path.exists()  # the trap does work


@pytest.mark.parametrize(
    ("array", "lines", "flags", "message"),
    [
        (counting(4, 2), NAMES, [], "has 4 rows, and names has 3 lines"),
        (counting(3, 2), None, [], "--images LIST"),
        (counting(3, 2), ["a", "", "b"], [], "names:2: this line names no image"),
        (counting(3, 2), ["a.jpg#1", "b", "a.jpg#2"], [], "the one image 'a', in entries 1 and 3"),
        (counting(3, 2) * 1e5, NAMES, [], "'10' has no region, or values not finite"),
        (counting(3, 2, 2, 5), NAMES, [], "--layout"),
        (counting(3, 3, 2, 64), NAMES, [], "--layout"),
        (counting(3, 64, 1), NAMES, [], "--layout"),
        (counting(3, 64, 5), NAMES, [], "--layout"),
        (counting(3), NAMES, [], "has the shape ()"),
        (np.array([["x"]] * 3), NAMES, [], "does not hold numbers"),
        (counting(3, 2), NAMES, ["--boxes", "xyxy"], "--boxes means nothing"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(tmp_path, monkeypatch, array, lines, flags, message):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", array)
    listed = ["--images", write(Path("names"), lines)] if lines else []
    assert message in refusal(*importing(Path("a.npy"), "npy", *listed, *flags))
    assert not Path("store/store.json").exists()


@pytest.mark.parametrize("format", list(features.formats.FORMATS))
@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01\x00 cut", b"PK\x03\x04 cut", b"text\n"])
def test_another_kind_of_file_is_named(tmp_path, names, format, content):
    (path := tmp_path / "odd").write_bytes(content)
    if format in ("vtlm", "npz-folder"):
        (path := tmp_path / "odd-folder").mkdir()
        for name in ("10.pkl", "10.npz"):
            (path / name).write_bytes(content)
    listed = ["--images", names] if format in ("npy", "hdf5", "pth") else []
    assert "odd" in refusal(*importing(path, format, *listed))


def test_a_list_may_share_a_folder_repeat_an_image_and_end_in_blank_lines(tmp_path, names):
    rows = counting(3, 2) + 1
    np.save(tmp_path / "a.npy", [*rows, rows[0] * 1.001])
    lines = [f"data\\pictures\\{name}#0" for name in [*NAMES, NAMES[0]]]
    odd = write(tmp_path / "odd", [*lines, "", ""])
    store = imported(tmp_path / "a.npy", "npy", "--images", odd)
    np.testing.assert_array_equal(exported(store, names)[:, 0], rows)
    np.testing.assert_array_equal(exported(store, odd)[:, 0], rows[[0, 1, 2, 0]])


def test_a_failed_import_resumes_and_a_store_is_not_passed_off_for_other_values(
    tmp_path, names, monkeypatch
):
    monkeypatch.setattr(writer, "SHARD_IMAGES", 1)
    rows, path = counting(3, 2), tmp_path / "a.npy"
    command = importing(path, "npy", "--images", names, "--name", "mine")
    np.save(path, rows * np.float32([[1], [1], [np.inf]]))
    assert "'33'" in refusal(*command)
    assert "unfinished" in refusal("features", "info", tmp_path / "store")
    np.save(path, rows)
    assert run(*command) == run(*command)
    np.save(path, rows * np.float32([[1], [2], [1]]))
    assert "'7' has other values" in refusal(*command)
    np.testing.assert_array_equal(exported(features.Store(tmp_path / "store"), names)[:, 0], rows)


def test_a_forced_import_that_fails_keeps_the_old_store_and_its_own_work(
    tmp_path, names, monkeypatch
):
    rows, path = counting(3, 2), tmp_path / "a.npy"
    np.save(path, rows)
    store = imported(path, "npy", "--images", names).folder
    command = importing(path, "npy", "--images", names, "--name", "mine")
    np.save(path, (rows + 1) * np.float32([[1], [1], [1e9]]))
    assert "not finite" in refusal(*command, "--force")
    np.save(path, rows + 1)
    assert "already exists" in refusal(*command)
    np.testing.assert_array_equal(exported(features.Store(store), names)[:, 0], rows)

    added, add = [], writer.StoreWriter.add
    monkeypatch.setattr(
        writer.StoreWriter,
        "add",
        lambda self, ids, *rest: added.extend(ids) or add(self, ids, *rest),
    )
    run(*command, "--force")
    assert added == ["33"]
    np.testing.assert_array_equal(exported(features.Store(store), names)[:, 0], rows + 1)
    own = ["features", "import", store / "shard-00000/features.npy", "--format", "npy", "-o", store]
    assert "is part of the store" in refusal(*own, "--force")


def test_export_skips_no_line_and_replaces_nothing(tmp_path, scenes):
    names = scenes.val.images[:2]
    with pytest.raises(InputError, match="images:2: this line names no image"):
        features.export_features(scenes.store, [names[0], "", names[1]], out=tmp_path / "a.npy")
    features.export_features(scenes.store, names, out=tmp_path / "a.npy")
    with pytest.raises(InputError, match="already exists"):
        features.export_features(scenes.store, names, out=tmp_path / "a.npy")
    export = ["features", "export", scenes.store.folder, "--images", "-", "-o", "-"]
    assert invoke(*export, stdin="\n".join(names)).stdout_bytes == (tmp_path / "a.npy").read_bytes()
    own = scenes.store.folder / "shard-00000/features.npy"
    with pytest.raises(InputError, match="both an input and the output"):
        features.export_features(scenes.store, names, out=own, force=True)
