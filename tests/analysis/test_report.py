import json
import re

import pytest
from PIL import Image

from mmtkit import Corpus, analysis, features, models
from mmtkit.analysis.reporting.plots import score_plot
from mmtkit.core import Provenance
from tests.support import invoke, refusal, run, train_tiny, write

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
    run(*command, "--export", folder / "files", "--shuffles", 2)
    scores = [analysis.Bleu("en").sentences(lines, references) for lines in outputs.values()]
    return folder, command, [second - first for first, second in zip(*scores, strict=True)]


@pytest.fixture
def page(made, open_page):
    return open_page(made[0] / "report.html")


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
    assert page.locator("img.plot").count() == 5
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    overall = page.evaluate("document.querySelector('canvas').toDataURL()")
    page.locator(".token").first.hover()
    assert page.evaluate("document.querySelector('canvas').toDataURL()") != overall


def test_it_shows_where_the_picture_matters(page, scenes, scene_model):
    model = models.load(scene_model("selective"), features=scenes.store)
    texts = {"ja": scenes.test["ja"], "en": [HOSTILE, *scenes.test["en"][1:]]}
    use = analysis.image_use(model, Corpus.from_columns(texts, scenes.test.images), shuffles=2)
    assert page.inner_text("#image-use td[data-heading=Awareness]") == f"{use.awareness:.3f}"
    page.select_option("#system", "text")  # which reads no picture, so the order chooses the other
    for order, sign in [("helps", -1), ("harms", 1)]:
        page.select_option("#sort", order)
        expected = sorted(use.sentences, key=lambda sentence: sign * sentence.change)[:25]
        changes = list(map(float, page.locator(".change").all_inner_texts()))
        assert changes == pytest.approx([sentence.change for sentence in expected], abs=0.006)
        assert page.locator(".wrong").first.inner_text() == expected[0].wrong_translation
        assert page.get_attribute(".wrong img", "alt") == expected[0].wrong_image
    assert page.input_value("#system") == NAME


def test_the_advice_after_a_damaged_picture_works(scenes, tmp_path):
    whole, picture = (scenes.folder / "images" / "test-00000.png").read_bytes(), tmp_path / "a.png"
    text = write(tmp_path / "text", ["A red circle on white."])
    command = ["analysis", "report", text, "--ref", text, "--lang", "en", "--resamples", 100]
    command += ["--images", write(tmp_path / "images", ["a.png"]), "--image-dir", tmp_path]
    command += ["--export", tmp_path / "files", "-o", tmp_path / "page.html"]
    picture.write_bytes(whole[:100])
    assert "run the same command again" in refusal(*command)
    picture.write_bytes(whole)
    run(*command)
    assert "--shuffles has no effect" in refusal(*command, "--shuffles", 2)


def test_one_picture_costs_only_the_image_use_test(scenes, scene_model, tmp_path):
    scenes.test.subset([0]).write(one := tmp_path / "one")
    command = ["analysis", "report", f"--system=a={one}.en", "--ref", f"{one}.en", "--lang", "en"]
    command += ["--source", f"{one}.ja", "--images", f"{one}.images", "--resamples", 100]
    command += [f"--model=a={scene_model('selective')}", "--features", scenes.store.folder]
    result = invoke(*command, "-o", tmp_path / "page.html")
    assert result.exit_code == 0
    assert "no image-use test for a. Shuffling needs at least two" in result.stderr


def test_each_systems_attention_is_placed_as_its_own_extractor_framed_it(scenes, tmp_path):
    corpus = scenes.val.subset(range(2))
    corpus.write(two := tmp_path / "two")
    for name in corpus.images:
        Image.open(scenes.folder / "images" / name).resize((200, 100)).save(tmp_path / name)
    command = ["analysis", "report", "--ref", f"{two}.en", "--lang", "en", "--source", f"{two}.ja"]
    command += ["--images", f"{two}.images", "--image-dir", tmp_path, "--shuffles", 0]
    for fit in ("pad", "squeeze"):
        store = features.extract(tmp_path, "pixels", fit=fit, out=tmp_path / f"store-{fit}")
        train = scenes.val.subset([0]), scenes.val.subset([1])
        train_tiny("selective", *train, store, tmp_path / fit, {"max_steps": 1, "beam": 1})
        command += [f"--system={fit}={two}.en", f"--model={fit}={tmp_path / fit}"]
    run(*command, "--resamples", 100, "-o", tmp_path / "page.html")
    frames = re.findall(r'"frame":(\[.*?\])', (tmp_path / "page.html").read_text("utf-8"))
    assert list(map(json.loads, frames)) == [[0, -0.5, 1, 1.5], [0, 0, 1, 1]] * 2


def test_a_figure_that_no_log_has_gets_no_panel():
    log = [{"event": "train", "step": 1, "loss": 3}, {"event": "valid", "step": 1, "bleu": 9}]
    page = analysis.Report({}, logs={"a": [log]}).html()
    assert re.findall(r'alt="(.*) over the steps"', page) == ["Training loss", "Validation BLEU"]


def test_a_plot_breaks_a_long_path_between_its_parts():
    folder, measured = (
        "runs/2027-01-experiment/gated-fusion/",
        analysis.Measurement.of_scores([1, 2]),
    )
    comparison = analysis.compare({f"{folder}output.de": measured}, resamples=100)
    plot = score_plot({"chrF": comparison}, {f"{folder}output.de": "red"})
    (svg,) = plot.svg_panels().values()
    assert f">{folder}<" in svg.decode()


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
