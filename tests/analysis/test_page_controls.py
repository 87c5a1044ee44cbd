"""The example browser's controls and statements, in a real browser, on scores that we choose."""

import io

import numpy as np
import pytest
from PIL import Image

from mmtkit import analysis
from mmtkit.analysis.reporting.browser import browser_data, short_names
from tests.support import run, write

LINES = 60
A, B, C = (f"experiments/multi30k/en-de/{name}/seed-1/test2016.output.de" for name in "abc")
SCORES = dict(zip((A, B, C), np.random.default_rng(0).integers(0, 9, (3, LINES)), strict=True))
SOURCES = ["A dog runs after 7 red balls.", "A red dog.", *["A cat."] * (LINES - 2)]


def examples(systems):
    return analysis.Examples(
        ["Ein Tier."] * LINES,
        {name: ["Ein Hund."] * LINES for name in systems},
        {name: SCORES[name] for name in systems},
        SOURCES,
        images=[f"photo-{chr(0x4E00 + row)}.jpg" for row in range(LINES)],
    )


def write_report(path, systems, metric="BLEU", **options):
    measured = {name: analysis.Measurement.of_scores(SCORES[name], metric) for name in systems}
    comparisons = {metric: analysis.compare(measured, resamples=100)}
    analysis.Report(comparisons, examples=[examples(systems)], **options).write(path)
    return path


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return write_report(tmp_path_factory.mktemp("page") / "three.html", [A, B, C])


def rows(page):
    labels = page.eval_on_selector_all("article", "(all) => all.map((one) => one.ariaLabel)")
    return [int(label.split()[1]) - 1 for label in labels]


def lowest(values):
    return np.argsort(values, kind="stable")[:25].tolist()


def test_any_system_is_sorted_by_itself_and_against_any_other(open_page, three):
    page = open_page(three)
    page.select_option("#system", C)
    page.select_option("#against", B)
    gains = SCORES[C] - SCORES[B]
    orders = {"worst": SCORES[C], "best": -SCORES[C], "gain": -gains, "loss": gains}
    for order, keys in orders.items():
        page.select_option("#sort", order)
        assert rows(page) == lowest(keys)
    assert list(map(float, page.locator(".difference").all_inner_texts())) == sorted(gains)[:25]
    page.select_option("#sort", "line")
    for name, kept in {"ties": gains == 0, "losses": gains < 0, "wins": gains > 0}.items():
        page.select_option("#filter", name)
        assert rows(page) == np.flatnonzero(kept)[:25].tolist()
        assert page.inner_text("#count") == f"{kept.sum()} of {LINES}"
    page.select_option("#system", B)  # the two change places
    assert page.input_value("#against") == C
    assert rows(page) == np.flatnonzero(gains < 0)[:25].tolist()


def test_one_system_is_sorted_and_its_worst_sentences_are_kept(open_page, tmp_path):
    page = open_page(write_report(tmp_path / "one.html", [A], "TER", max_examples=25))
    page.select_option("#sort", "worst")
    assert rows(page) == lowest(-SCORES[A])
    guide = page.inner_text("#guide")
    assert "25 of the 60 sentences: those with the worst scores." in guide
    assert "sentence TER. Lower is better." in guide
    assert "differ" not in guide
    assert not page.is_visible("#against")
    assert page.locator(".difference").count() == 0


def test_a_lower_ter_is_a_win(open_page, tmp_path):
    page = open_page(write_report(tmp_path / "ter.html", [A, B], "TER"), "#filter=wins")
    assert rows(page) == np.flatnonzero(SCORES[B] < SCORES[A])[:25].tolist()
    assert page.locator(".gain").count() == len(rows(page))
    assert "TER (lower is better)" in page.evaluate(
        "atob(document.querySelector('.plot').src.split(',')[1])"
    )


def test_search_finds_lines_pictures_and_words_apart(open_page, three):
    page = open_page(three)
    for query, expected in {
        "RED dog": [0, 1],
        '"red dog"': [1],
        "balls hund": [0],
        "7": [6, 0],
        "#7": [6],
        "line 42": [41],
        f"photo-{chr(0x4E00 + 30)}": [30],
        "dog cat": [],
    }.items():
        page.fill("#search", query)
        assert rows(page) == expected, query


def test_the_address_holds_the_view(open_page, three):
    def view():
        controls = ("#search", "#system", "#against", "#filter", "#sort")
        return [*map(page.input_value, controls), rows(page)]

    page = open_page(three)
    start = view()
    page.select_option("#sort", "worst")
    sorted_ = view()
    page.locator("#search").press_sequentially("a cat")
    page.click("#more")
    searched = view()
    assert (searched[0], len(searched[-1])) == ("a cat", 50)

    page.goto(three.as_uri())  # another copy, and so another page
    for expected in (searched, sorted_, start):
        page.go_back()
        assert view() == expected
    page.go_forward()
    page.reload()
    assert view() == sorted_
    page = open_page(three, "#system=gone&sort=helps&filter=constructor&shown=x")
    assert view() == start


def test_the_reader_keeps_their_place(open_page, three):
    page = open_page(three)
    page.focus("#more")
    for first_new in (26, 51):  # the second press hides the button
        page.press("#more", "Enter")
        assert page.evaluate("document.activeElement.ariaLabel") == f"line {first_new}"
    for change in (lambda: page.select_option("#sort", "best"), lambda: page.fill("#search", "#2")):
        page.locator("article").nth(15).scroll_into_view_if_needed()
        change()
        controls, first = (page.locator(s).first.bounding_box() for s in ("#controls", "article"))
        assert (controls["y"], first["y"]) == pytest.approx((0, controls["height"]), abs=1)


def test_a_phone_shows_everything_within_its_width(open_page, three):
    page = open_page(three, phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    p_value = page.locator("td[data-heading=p]").last.bounding_box()
    assert 0 < p_value["x"] < p_value["x"] + p_value["width"] < 390
    assert page.locator(".output").first.bounding_box()["width"] > 300
    assert page.eval_on_selector(".plot", "(plot) => plot.width >= plot.naturalWidth")


def test_long_names_take_no_room_from_the_plot_or_the_sentences(open_page, three):
    page = open_page(three)
    assert page.locator("article").first.locator(".system").all_inner_texts() == ["a", "b", "c"]
    assert A in page.inner_text("#scores")
    scale_share = """(plot) => {
        const svg = new DOMParser().parseFromString(atob(plot.src.split(",")[1]), "image/svg+xml");
        const frame = svg.querySelector("#axes_1 path").getAttribute("d");
        const [left, , right] = frame.match(/[\\d.]+/g);
        return (right - left) / svg.documentElement.viewBox.baseVal.width;
    }"""
    assert page.eval_on_selector(".plot", scale_share) > 0.85


def test_a_dark_theme_leaves_nothing_white(open_page, three):
    page = open_page(three)
    for scheme, (least, most) in {"light": (200, 255), "dark": (0, 60)}.items():
        page.emulate_media(color_scheme=scheme)
        shot = Image.open(io.BytesIO(page.screenshot())).convert("L")
        plot = page.locator(".plot").bounding_box()
        for part in (shot, shot.crop((plot["x"], plot["y"], plot["x"] + 99, plot["y"] + 99))):
            assert least <= np.mean(part) <= most


def test_a_word_of_any_reference_is_not_marked(open_page, tmp_path):
    first = write(tmp_path / "first", ["The dog runs fast.", "The cat sleeps."])
    second = write(tmp_path / "second", ["A hound is running.", "A cat is asleep."])
    output = write(tmp_path / "output", ["A hound is running.", "The kitten is asleep."])
    flags = ["--ref", first, "--ref", second, "--lang", "en", "--resamples", 100]
    run("analysis", "report", output, *flags, "-o", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.locator("mark").all_inner_texts() == ["kitten"]
    assert page.locator(".reference").count() == 4
    assert "in none of the references" in page.inner_text("#guide")


def test_a_cut_page_keeps_the_extremes_of_every_order():
    data = browser_data([examples([A, B, C])], limit=8)
    kept = [sentence["line"] - 1 for sentence in data["sentences"]]
    ranges = np.ptp(list(SCORES.values()), axis=0)
    assert len(kept) == 8
    assert {ranges.argmax(), *(scores.argmin() for scores in SCORES.values())} <= set(kept)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["text", "runs/long-folder-name/output.de"], ["text", "output.de"]),
        (["test2016.transformer.beam5.de", "test2016.gated.beam5.de"], ["transformer", "gated"]),
        (["doubly-attentive (stale)", "doubly-attentive + dual"], None),
        (["output.de", "runs/long-folder-name/output.de"], None),
    ],
)
def test_short_names_stay_apart(names, expected):
    assert list(short_names(names).values()) == (expected or names)
