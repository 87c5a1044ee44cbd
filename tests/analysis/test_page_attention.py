"""What the page draws over a picture, in a real browser, against what trained models attend to."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mmtkit import analysis, features, models
from mmtkit.core import ImageBatch, Provenance
from mmtkit.datasets.scenes import CELLS, SIZE
from tests.support import train_tiny

LINES = 6
DIMMING = 0.65
POINTS = [(x, y) for x in np.arange(0.03, 1, 0.11) for y in np.arange(0.03, 1, 0.11)]


def detect(path):
    """Two large boxes of white background, and a tight box for each shape, with its colour."""
    pixels, cell = np.asarray(Image.open(path)) / 255, SIZE // CELLS
    boxes = [(0, 0, SIZE, SIZE), (0, 0, SIZE // 2, SIZE)]
    for top, left in np.ndindex(CELLS, CELLS):
        part = pixels[top * cell : (top + 1) * cell, left * cell : (left + 1) * cell]
        ys, xs = np.nonzero(part.min(-1) < 1)
        if len(xs):
            xs, ys = xs + left * cell, ys + top * cell
            boxes.append((xs.min(), ys.min(), xs.max() + 1, ys.max() + 1))
    colours = [np.ones(3)] * 2 + [pixels[y1:y2, x1:x2].mean((0, 1)) for x1, y1, x2, y2 in boxes[2:]]
    padding = np.zeros((1, len(boxes)), bool)
    return ImageBatch(np.array([colours]), padding, np.array([boxes], np.float32) / SIZE)


@pytest.fixture(scope="module")
def inspections(scenes, scene_model, tmp_path_factory):
    """Of a model that reads a grid, and of one that reads a detector's overlapping boxes."""
    folder, train = tmp_path_factory.mktemp("detected"), scenes.train.subset(range(150))
    with features.write_store(folder / "store", Provenance("shapes")) as writer:
        for name in (train + scenes.val + scenes.test).images:
            writer.add([name], detect(scenes.folder / "images" / name))
    settings = {"max_steps": 80, "valid_every": 80, "dropout": 0}
    store = features.Store(folder / "store")
    trained = {
        "grid": models.load(scene_model("selective"), features=scenes.store),
        "boxes": train_tiny("selective", train, scenes.val, store, folder / "model", settings),
    }
    test = scenes.test.subset(range(LINES))
    return {name: model.inspect(test["ja"], test.images) for name, model in trained.items()}


@pytest.fixture(scope="module")
def report(scenes, tmp_path_factory):
    def written(inspections, framing=None, pictures=True):
        test, path = scenes.test.subset(range(LINES)), tmp_path_factory.mktemp("page") / "a.html"
        provenance = Provenance("any", None, framing or {"fit": "squeeze"})
        thumbnails = features.Thumbnails(scenes.folder / "images", test.images, provenance)
        examples = analysis.Examples(
            test["en"],
            {"grid": test["en"], "boxes": test["en"]},
            {"grid": [0] * LINES, "boxes": [0] * LINES},
            test["ja"],
            inspections=inspections,
            pictures=thumbnails if pictures else None,
        )
        analysis.Report({}, examples=[examples]).write(path)
        return path

    return written


def drawn(article):
    """How clear the picture is at each point, from 0 to 1."""
    opacities = article.locator("canvas").evaluate(
        """(canvas, points) => {
            const { width, height } = canvas;
            const copy = new OffscreenCanvas(width, height);
            const context = copy.getContext("2d", { willReadFrequently: true });
            context.drawImage(canvas, 0, 0);
            const opacity = ([x, y]) => context.getImageData(x * width, y * height, 1, 1).data[3];
            return points.map(opacity);
        }""",
        [list(map(float, point)) for point in POINTS],
    )
    return 1 - np.array(opacities) / 255 / DIMMING


def assert_drawn(article, weights, boxes):
    """Each point shows the heaviest region over it. One on a region's edge could go either way."""
    points = np.array(POINTS)[:, None]  # (points, 1, 2)
    depth = np.minimum(points - boxes[:, :2], boxes[:, 2:] - points).min(-1)  # (points, regions)
    expected = (weights * (depth > 0)).max(1) / weights.max()
    clear = np.abs(depth).min(1) > 0.006
    assert drawn(article)[clear] == pytest.approx(expected[clear], abs=0.02)


def tokens(article, system):
    return article.locator(".tokens").nth(["grid", "boxes"].index(system)).locator(".token")


@pytest.mark.parametrize("system", ["grid", "boxes"])
def test_the_map_is_the_models_and_stays_when_chosen(open_page, report, inspections, system):
    page = open_page(report(inspections), f"#system={system}")
    article, found = page.locator("article").nth(1), inspections[system][1]
    assert article.locator(".map").inner_text() == f"{system}: all tokens"
    assert_drawn(article, found.attention.mean(0), found.boxes)
    assert np.ptp(drawn(article)) > 0.1

    tokens(article, system).nth(2).click()
    tokens(article, system).first.hover()
    assert_drawn(article, found.attention[0], found.boxes)
    article.locator(".picture").hover()
    assert_drawn(article, found.attention[2], found.boxes)
    assert article.locator(".map").inner_text() == f"{system}: “{found.tokens[2]}”"

    small = article.locator(".picture").bounding_box()
    article.locator(".picture").click()
    large, peak = (article.locator(s).bounding_box() for s in (".picture", ".peak"))
    assert large["width"] > 2.5 * small["width"]
    assert_drawn(article, found.attention[2], found.boxes)
    corner = [(peak[axis] - large[axis]) / large["width"] for axis in "xy"]
    heaviest = found.boxes[found.attention[2] > 0.99 * found.attention[2].max()]
    assert np.abs(heaviest[:, :2] - corner).max(1).min() < 0.01

    other = "grid" if system == "boxes" else "boxes"
    tokens(article, other).first.click()
    assert article.locator(".map").inner_text().startswith(f"{other}: ")
    article.get_by_text("none").first.click()
    assert not article.locator("canvas").is_visible()


def test_the_map_lies_where_the_extractor_looked(open_page, report, inspections):
    page = open_page(report({"grid": inspections["grid"]}, {"fit": "crop", "crop_share": 0.5}))
    found = inspections["grid"][0]
    assert_drawn(page.locator("article").first, found.attention.mean(0), 0.25 + found.boxes / 2)


def test_a_sentences_tokens_are_one_tab_stop(open_page, report, inspections):
    page = open_page(report(inspections))
    first, second = page.locator("article").all()[:2]
    first.locator(".picture").focus()
    for key in ("Tab", "ArrowLeft"):
        page.keyboard.press(key)
    assert first.locator(".map").inner_text() == f"boxes: “{inspections['boxes'][0].tokens[-1]}”"
    page.keyboard.press("Tab")
    assert second.locator(".picture:focus").count() == 1


def test_a_tapped_tokens_picture_is_in_view_on_a_phone(open_page, report, inspections):
    page = open_page(report(inspections), phone=True)
    article, found = page.locator("article").first, inspections["grid"][0]
    token = tokens(article, "grid").first
    article.evaluate("(article) => scrollBy(0, article.getBoundingClientRect().top + 100)")
    token.tap()
    picture = article.locator(".picture").bounding_box()
    assert article.bounding_box()["y"] < 0 <= picture["y"]
    assert picture["y"] + picture["height"] < token.bounding_box()["y"]
    assert_drawn(article, found.attention[0], found.boxes)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("size", [1, 1e-12])
def test_gates_are_shaded_on_a_scale_of_their_own(open_page, report, inspections, size):
    gated = [
        replace(found, gate=found.gate * size, attention=None) for found in inspections["grid"]
    ]
    page = open_page(report({"grid": gated}))
    gates = np.concatenate([found.gate for found in gated])
    low, high = np.percentile(gates, [2, 98])
    _, *scale = page.inner_text(".scale").split()
    assert list(map(float, scale)) == pytest.approx([low, high], rel=1e-3, abs=0)
    colours = page.eval_on_selector_all(
        ".token", "(all) => all.map((token) => getComputedStyle(token).backgroundColor)"
    )
    red = np.array([float(colour.split()[1]) for colour in colours])  # color(srgb R G B)
    assert np.ptp(red) > 0.5
    assert np.corrcoef(red, gates.clip(low, high) / size)[0, 1] < -0.999
    page.locator(".token").first.hover()
    readout = page.locator(".gate").first.inner_text()
    assert float(readout.split()[1]) == pytest.approx(gates[0], rel=1e-3, abs=0)
    assert "No attention is drawn: grid gave none" in page.inner_text("#guide")


def test_the_page_says_why_it_draws_no_attention(report, inspections):
    assert "since no model was inspected" in report({}).read_text("utf-8")
    assert "since the report has no pictures" in report(inspections, None, False).read_text("utf-8")
    assert "No attention is drawn" not in report(inspections).read_text("utf-8")
