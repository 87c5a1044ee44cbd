"""The served page, in a real browser."""

import pytest
from playwright.sync_api import expect

from mmtkit import features
from mmtkit.datasets.scenes import COLOURS

GIVE_A_FILE = """([bytes, kind]) => {
  const files = new DataTransfer();
  files.items.add(new File([new Uint8Array(bytes)], "picture.png", { type: "image/png" }));
  document.body.dispatchEvent(kind === "drop"
    ? new DragEvent("drop", { dataTransfer: files, bubbles: true })
    : new ClipboardEvent("paste", { clipboardData: files, bubbles: true }));
}"""


@pytest.fixture
def open_page(tabs, address):
    """Any error in the page fails the test, and so does a request to another server."""
    tab, problems = tabs
    problems.clear()

    def opened(phone=False):
        page = tab(phone)
        page.on("request", lambda r: r.url.split(":")[0] in ("data", "blob") or urls.append(r.url))
        page.goto(address)
        return page

    urls = []
    yield opened
    assert [problem for problem in problems if "status of 4" not in str(problem)] == []
    assert all(url.startswith(address) for url in urls)


@pytest.fixture(scope="module")
def two_colours(scenes):
    """A sentence, and two pictures of it, by their colour."""
    folder, by_sentence = features.PictureFolder(scenes.folder / "images"), {}
    for source, target, image in scenes.train.select(["ja", "en"]).rows():
        (colour,) = set(target.split()) & set(COLOURS)
        pictures = by_sentence.setdefault(source, {})
        pictures[colour] = folder.path(image)
        if len(pictures) == 2:
            return source, pictures


def card(page, number):
    return page.locator("#results section").nth(number)


@pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
def test_a_picture_decides_the_colour_and_a_second_marks_the_change(open_page, two_colours, phone):
    page, (sentence, pictures) = open_page(phone), two_colours
    first, second = pictures
    page.get_by_label("Sentence").fill(sentence)
    page.keyboard.press("Enter")
    expect(card(page, 1)).to_contain_text("needs a picture")
    for colour in (second, first):  # the one takes the other's place
        page.get_by_label("Picture", exact=True).set_input_files(pictures[colour])
        expect(card(page, 1).locator(".translation")).to_contain_text(colour)

    page.get_by_label("Second picture", exact=True).set_input_files(pictures[second])
    for number, colour in enumerate(pictures):
        marks = card(page, 1).locator(".translation").nth(number).locator("mark")
        expect(marks.filter(has_text=colour)).to_have_count(1)
        expect(marks.filter(has_text="see")).to_have_count(0)
    expect(card(page, 0).locator(".translation")).to_have_count(1)
    expect(card(page, 1).locator("canvas:visible")).to_have_count(2)
    card(page, 1).locator(".chip.token").first.click()
    expect(card(page, 1).locator("figcaption").first).to_contain_text("“")
    card(page, 0).get_by_text("Subwords and alternatives").click()
    expect(card(page, 0).locator(".alternatives li:visible")).to_have_count(5)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_broken_upload_is_named_and_can_be_replaced(open_page, two_colours):
    page, (sentence, pictures) = open_page(), two_colours
    colour, picture = next(iter(pictures.items()))
    page.get_by_label("Sentence").fill(sentence)
    page.evaluate(GIVE_A_FILE, [list(picture.read_bytes()), "paste"])
    expect(card(page, 1)).to_contain_text(colour)
    page.evaluate(GIVE_A_FILE, [list(picture.read_bytes()[:100]), "drop"])
    expect(page.get_by_role("status")).to_contain_text("Second picture: The picture is damaged")
    expect(page.locator("#results section")).to_have_count(0)
    page.get_by_label("Remove the second picture").press("Enter")
    expect(card(page, 1)).to_contain_text(colour)


def test_an_example_needs_only_the_keyboard(open_page, scenes):
    page = open_page()
    expect(page.get_by_label("Sentence")).to_be_focused()
    for key in ["Tab"] * 5 + ["Enter"]:  # past the button and the two pictures, to the second one
        page.keyboard.press(key)
    expect(card(page, 1).locator(".translation")).to_have_text(scenes.test["en"][1])


def test_text_stays_text(open_page):
    page = open_page()
    markup = "<img src=x onerror=alert(1)>"
    answer = {"model": markup, "text": markup, "subwords": [markup]}
    answer["alternatives"] = [{"text": markup, "score": -1}]
    page.evaluate("(a) => showResults([{ caption: a.text, translations: [a, a, a] }])", answer)
    expect(card(page, 0).locator(".translation")).to_have_text(markup)
    expect(page.locator("#results img")).to_have_count(0)
