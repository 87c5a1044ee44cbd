import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from mmtkit import analysis, features, models
from mmtkit.core import Provenance
from tests.support import refusal, run, write

HOSTILE = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
NAME = "<b>$seeing$"


@pytest.fixture(scope="module")
def made(scenes, scene_model, tmp_path_factory):
    """The folder of a report on two systems, its command, and their outputs."""
    folder, test = tmp_path_factory.mktemp("report"), scenes.test
    references, outputs = [HOSTILE, *test["en"][1:]], {}
    command = ["analysis", "report", "--title", HOSTILE, "--lang", "en", "--src", "ja"]
    for name, arch in [("text", "transformer"), (NAME, "selective")]:
        model = models.load(scene_model(arch), features=scenes.store)
        outputs[name] = model.translate(test["ja"], test.images)
        command += ["--system", f"{name}={write(folder / arch, outputs[name])}"]
        command += ["--model", f"{name}={scene_model(arch)}"]
    pieces = [" ".join(model.source.segmenter.segment(line)) for line in test["ja"]]
    command += [
        *("--ref", write(folder / "ref", references), "--source", scenes.folder / "test.ja"),
        *("--images", scenes.folder / "test.images", "--image-dir", scenes.folder / "images"),
        *(
            "--a",
            write(folder / "a", map("@@ ".join, test["ja"])),
            "--b",
            write(folder / "b", pieces),
        ),
        *("--features", scenes.store.folder, "--resamples", 200, "-o", folder / "report.html"),
    ]
    run(*command, "--export", folder / "files")
    scores = [analysis.Bleu("en").sentences(lines, references) for lines in outputs.values()]
    return folder, command, [second - first for first, second in zip(*scores, strict=True)]


@pytest.fixture
def page(made, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    alone = tmp_path / "alone.html"
    shutil.copy(made[0] / "report.html", alone)
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(alone.as_uri())
        yield page
        assert problems == []


def test_it_sorts_and_searches(page, made, scenes):
    def differences():
        return list(map(float, page.locator(".difference").all_inner_texts()))

    assert page.locator("article").count() == 25
    page.click("#more")
    assert differences() == pytest.approx(made[2], abs=0.051)
    page.select_option("#sort", "gain")
    assert differences() == pytest.approx(sorted(made[2], reverse=True)[:25], abs=0.051)
    page.select_option("#sort", "loss")
    assert differences() == pytest.approx(sorted(made[2])[:25], abs=0.051)
    page.fill("#search", "三角形")
    expected = sorted(line for line in scenes.test["ja"] if "三角形" in line)
    assert 0 < len(expected) < 25
    assert sorted(page.locator(".source:lang(ja)").all_inner_texts()) == expected


def test_markup_in_a_caption_stays_text(page):
    page.fill("#search", "<SCRIPT>")
    assert page.locator(".reference").all_inner_texts() == [HOSTILE]
    assert page.inner_text("h1") == HOSTILE
    assert NAME in page.inner_text("#scores")
    assert page.evaluate("[window.ran, document.querySelectorAll('b').length]") == [None, 0]


def test_pictures_and_plots_are_inside_and_attention_is_drawn(page):
    assert page.locator("img.plot").count() == 3
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    opacities = (
        "new Set(document.querySelector('canvas').getContext('2d')"
        ".getImageData(0, 0, 380, 380).data.filter((_, n) => n % 4 == 3)).size"
    )
    assert page.evaluate(opacities) > 1
    overall = page.evaluate("document.querySelector('canvas').toDataURL()")
    page.locator(".token").first.hover()
    assert page.evaluate("document.querySelector('canvas').toDataURL()") != overall


def test_tables_and_plots_are_exported_and_nothing_is_overwritten(made):
    folder, command, _ = made
    for name in ("scores", "learning-curves", "subwords"):
        assert (folder / "files" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(folder / "files" / f"{name}.png").width > 1000
    for end in ("md", "tex", "csv"):
        assert "seeing" in (folder / "files" / f"scores.{end}").read_text()
        assert "三角形" in (folder / "files" / f"words.{end}").read_text()
    assert "already exists" in refusal(*command)


@pytest.mark.parametrize(
    ("framing", "window"),
    [
        ({"fit": "squeeze"}, (0, 0, 1, 1)),
        ({"fit": "crop", "crop_share": 0.5}, (0.375, 0.25, 0.625, 0.75)),
        ({"fit": "pad"}, (0, -0.5, 1, 1.5)),
    ],
)
def test_boxes_are_placed_as_the_extractor_framed_the_picture(tmp_path, framing, window):
    Image.new("RGB", (600, 300)).save(tmp_path / "wide.png")
    thumbnails = features.Thumbnails(tmp_path, ["wide", ""], Provenance("any", None, framing))
    assert (thumbnails(0).window, thumbnails(1)) == (window, None)
