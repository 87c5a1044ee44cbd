"""A picture as a model's input, in place of an id in a store."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmtkit import Corpus, features, models
from mmtkit.core import InputError
from mmtkit.features import extractors, on_demand, pictures
from tests.support import ROOT, TINY_FLAGS, read, refusal, run, run_json, train_tiny, write

QUICK = {"max_steps": 1, "beam": 1}
SOURCE = "丸が見える。"


@pytest.fixture
def photos(scenes):
    return scenes.folder / "images"


@pytest.fixture
def extracted(monkeypatch):
    """The size of each batch that the `pixels` extractor gets, but for its blank first one."""
    sizes, call = [], extractors.Pixels.__call__

    def counted(self, pixels):
        if pixels.any():
            sizes.append(len(pixels))
        return call(self, pixels)

    monkeypatch.setattr(extractors.Pixels, "__call__", counted)
    return sizes


def scores(model, corpus, images):
    return np.concatenate(model.log_probs(corpus["ja"], corpus["en"], images))


@pytest.mark.parametrize(
    ("extractor", "options"),
    [
        ("pixels", {}),
        ("pixels", {"fit": "pad", "size": 32, "grid": 2}),
        ("resnet50-avgpool", {}),
        ("resnet50-res4f", {"size": 64, "grid": 3, "precision": "float32"}),
        ("timm:resnet18.a1_in1k", {"fit": "squeeze", "size": 96}),
        ("siglip", {"size": 64}),
        ("detr", {"size": 128, "precision": "float32"}),
    ],
)
def test_a_picture_file_gives_what_its_stored_features_give(
    scenes, photos, tmp_path, extractor, options
):
    train, test = scenes.test.subset(range(3)), scenes.val.subset(range(2))
    (folder := tmp_path / "wide").mkdir()
    for name in (train + test).images:  # not square, so that the framing matters
        Image.open(photos / name).resize((150, 90)).save(folder / name)
    store = features.extract(folder, extractor, out=tmp_path / "store", **options)
    stored = train_tiny("concat", train, test, store, tmp_path / "model", QUICK)
    model, files = models.load(tmp_path / "model"), [folder / name for name in test.images]
    assert model.translate(test["ja"], files) == stored.translate(test["ja"], test.images)
    expected = scores(stored, test, test.images)
    error = np.abs(scores(model, test, files) - expected).max()
    assert error < 0.1 * np.abs(scores(model, test, files[::-1]) - expected).max()


def test_paths_pil_images_and_ids_can_be_mixed(scene_model, scenes, photos):
    test = scenes.test.subset(range(5))
    first, second, third, *ids = test.images
    mixed = [photos / first, str(photos / second), Image.open(photos / third), *ids]
    for source in (scenes.store, photos, features.PictureFolder(photos)):
        model = models.load(scene_model("selective"), features=source)
        assert scores(model, test, mixed) == pytest.approx(scores(model, test, test.images))
    captioner = models.load_captioner(scene_model("object-relation"), features=photos)
    assert captioner.caption([*mixed, ""]) == captioner.caption([*test.images, ""])


def test_a_path_is_that_file_even_if_the_store_has_its_name(
    scene_model, scenes, photos, tmp_path, monkeypatch
):
    model, (first, *_, other) = (
        models.load(scene_model("gated"), features=scenes.store),
        scenes.test.images,
    )
    monkeypatch.chdir(tmp_path)
    shutil.copy(photos / other, first)
    by_path, by_id, expected = (
        model.log_probs([SOURCE], ["red"], [image])[0] for image in (Path(first), first, other)
    )
    assert by_path.tolist() == expected.tolist() != by_id.tolist()


def test_a_pil_image_is_read_upright_and_on_white(scene_model, photos, tmp_path):
    model, upright = models.load(scene_model("selective")), Image.open(photos / "val-00000.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save(tmp_path / "turned.png", exif=exif)
    clear = np.array(upright.convert("RGBA"))
    clear[(clear == 255).all(-1)] = 0
    forms = [upright, Image.open(tmp_path / "turned.png"), Image.fromarray(clear)]
    first, *others = model.log_probs([SOURCE] * 3, ["red"] * 3, forms)
    assert all(other == pytest.approx(first, abs=1e-5) for other in others)


def test_the_commands_take_one_picture_or_a_folder(scene_model, scenes, photos, tmp_path):
    gated, captioner, test = (
        scene_model("gated"),
        scene_model("object-relation"),
        scenes.folder / "test",
    )
    listed, pair = ["--images", f"{test}.images"], ["--src", "en", "--tgt", "ja", "--data", test]

    def outputs(name, *images):
        augment = ["augment", "multimodal-back-translate", "--translator", gated, *pair]
        run(*augment, *images, "-o", tmp_path / name)
        return [
            run("models", "translate", gated, "-i", f"{test}.ja", *listed, *images),
            run("models", "caption", captioner, *listed, *images),
            run(
                "models",
                "score",
                gated,
                "-i",
                f"{test}.ja",
                "--targets",
                f"{test}.en",
                *listed,
                *images,
            ),
            run_json("analysis", "image-use", gated, "--data", test, "--shuffles", 1, *images),
            run("analysis", "inspect", gated, "--data", test, *images),
            run("datasets", "check", test, *images),
            read(tmp_path / f"{name}.en"),
        ]

    expected = outputs("stored", "--features", scenes.store.folder)
    assert outputs("pictured", "--image-dir", photos) == expected
    image = "--image", photos / scenes.test.images[0]
    one = run("models", "translate", gated, "--text", scenes.test["ja"][0], *image)
    assert [one, run("models", "caption", captioner, *image)] == [
        text.splitlines(True)[0] for text in expected[:2]
    ]


def test_a_report_shows_attention_from_the_pictures_alone(scene_model, scenes, photos, tmp_path):
    test = scenes.folder / "test"
    report = ["analysis", "report", "--system", f"mine={test}.en", "--ref", f"{test}.en"]
    report += ["--lang", "en", "--source", f"{test}.ja", "--images", f"{test}.images"]
    report += ["--image-dir", photos, "--model", f"mine={scene_model('selective')}"]
    run(*report, "-o", tmp_path / "pictured.html")
    run(*report, "--features", scenes.store.folder, "-o", tmp_path / "stored.html")
    assert read(tmp_path / "pictured.html") == read(tmp_path / "stored.html")


def test_flags_that_do_not_go_together_are_refused(scene_model, scenes, photos):
    translate, image = ["models", "translate", scene_model("gated")], photos / "val-00000.png"
    assert "reads images" in refusal(*translate, "--text", SOURCE)
    assert "--text with its --image" in refusal(*translate, "--image", image, stdin=SOURCE)
    both = "--image-dir", photos, "--features", scenes.store.folder
    assert "not both" in refusal(*translate, *both, stdin="")


def test_a_broken_or_missing_picture_is_named(scene_model, photos, tmp_path):
    (tmp_path / "cut.png").write_bytes((photos / "val-00000.png").read_bytes()[:-200])
    translate, model = (
        ["models", "translate", scene_model("gated")],
        models.load(scene_model("gated")),
    )
    for name in ("cut.png", "gone.png"):
        assert name in refusal(*translate, "--text", SOURCE, "--image", tmp_path / name)
        listed = "--images", write(tmp_path / "list", [name]), "--image-dir", tmp_path
        assert name in refusal(*translate, *listed, stdin=SOURCE)
        with pytest.raises(InputError, match=name):
            model.translate([SOURCE], [tmp_path / name])
    with pytest.raises(InputError, match=r"cut\.png is not a whole picture"):
        model.translate([SOURCE], [Image.open(tmp_path / "cut.png")])
    with pytest.raises(InputError, match=r"image_ids\[0\] must be"):
        model.translate([SOURCE], [np.zeros((8, 8, 3))])


@pytest.mark.parametrize(
    ("provenance", "reason"),
    [
        ({"extractor": "faster-rcnn"}, "another tool"),
        ({"extractor": "resnet50-avgpool", "preprocessing": {}}, "another tool"),
        ({"preprocessing": {"size": 64, "fit": "crop", "grid": "4x4"}}, "earlier version"),
        ({"weights": "lost"}, None),
    ],
)
def test_features_that_cannot_be_made_again_are_said_so(
    photos, tmp_path, monkeypatch, provenance, reason
):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1/gated", tmp_path / "model")
    manifest = json.loads((folder / "model.json").read_text())
    manifest["features"] |= provenance
    (folder / "model.json").write_text(json.dumps(manifest))
    if reason is None:
        monkeypatch.setattr(extractors.Pixels, "weights", "new")
    monkeypatch.setattr(pictures, "_upright", None)  # so no picture can be read
    translate = ["models", "translate", folder]
    message = refusal(*translate, "--text", SOURCE, "--image", photos / "val-00000.png")
    assert "cannot be made again" in message
    assert (reason or "weights lost against new") in message
    listed = "--images", write(tmp_path / "list", ["val-00000"]), "--image-dir", photos
    assert refusal(*translate, *listed, stdin=SOURCE) == message


def test_a_model_of_format_1_reads_pictures_if_they_were_not_cropped(scenes, photos):
    folder, test = ROOT / "tests/fixtures/format-1/concat", scenes.test
    stored, pictured = (models.load(folder, features=f) for f in (scenes.store, photos))
    assert np.array_equal(scores(stored, test, test.images), scores(pictured, test, test.images))


def test_the_extractor_is_built_on_first_use_and_once(scene_model, photos, monkeypatch):
    built, like = [], on_demand.ConfiguredExtractor.like
    monkeypatch.setattr(
        on_demand.ConfiguredExtractor, "like", lambda *a: built.append(a) or like(*a)
    )
    model = models.load(scene_model("gated"), features=photos)
    assert not built
    model.translate([SOURCE], ["val-00000"])
    model.with_search(beam=1).translate([SOURCE], [photos / "val-00001.png"])
    assert len(built) == 1


def test_training_extracts_the_named_pictures_once(scenes, photos, tmp_path, extracted):
    own = shutil.copytree(photos, tmp_path / "photos")
    (own / "unnamed.png").write_bytes(b"broken")
    valid = scenes.val.subset(range(4))

    def weights(name, corpus, source=own, **options):
        extracted.clear()
        options |= {"extractor": "pixels"} if source == own and not options else {}
        model = train_tiny("gated", corpus, valid, source, tmp_path / name, QUICK, **options)
        return model.describe()["weights"], sum(extracted)

    expected, _ = weights("stored", scenes.test, scenes.store)
    assert weights("first", scenes.test) == (expected, 44)
    assert weights("again", scenes.test) == (expected, 0)
    assert weights("more", scenes.test + scenes.train.subset(range(3)))[1] == 3
    assert weights("tuned", scenes.test, init=tmp_path / "stored")[1] == 0
    Image.new("RGB", (96, 96), "pink").save(own / scenes.test.images[0])
    changed, count = weights("changed", scenes.test)
    assert (changed != expected, count) == (True, 1)


def test_a_broken_picture_stops_training_and_the_work_is_kept(scenes, photos, tmp_path, extracted):
    own, last = shutil.copytree(photos, tmp_path / "photos"), scenes.val.images[-1]
    (own / last).write_bytes((photos / last).read_bytes()[:-200])
    train = ["models", "train", "--train", scenes.folder / "test", "--valid", scenes.folder / "val"]
    train += ["--src", "ja", "--tgt", "en", "--arch", "gated", *TINY_FLAGS, "--max-steps", 1]
    train += ["--extractor", "pixels", "-o", tmp_path / "model"]
    assert "--extractor needs" in refusal(*train, "--features", scenes.store.folder)
    assert last in refusal(*train, "--image-dir", own)
    (own / last).unlink()
    assert "val.images:20: no image" in refusal(*train, "--image-dir", own)
    shutil.copy(photos / last, own)
    run(*train, "--image-dir", own)
    assert sum(extracted) == 60


def test_pictures_of_your_own_serve_for_training(scenes, photos, tmp_path):
    class InMemory(dict):
        open = dict.__getitem__

    names = (scenes.test + scenes.val).images
    own = InMemory({Path(name).stem: Image.open(photos / name) for name in names})
    found = [
        train_tiny("gated", scenes.test, scenes.val, *source, QUICK, **options).describe()
        for source, options in [
            ((own, tmp_path / "own"), {"extractor": "pixels"}),
            ((scenes.store, tmp_path / "stored"), {}),
        ]
    ]
    assert found[0] == found[1]


def test_a_folder_without_pictures_is_refused(scene_model, tmp_path):
    Corpus.from_columns({"en": ["a"]}).write(tmp_path / "text")
    with pytest.raises(InputError, match="not a feature store, and it holds no picture"):
        models.load(scene_model("gated"), features=tmp_path)
