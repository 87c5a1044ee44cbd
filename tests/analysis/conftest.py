import shutil

import pytest


@pytest.fixture
def open_page(tabs, tmp_path_factory):
    """Opens a report, away from any other file. An error in the page fails the test."""
    tab, problems = tabs
    problems.clear()

    def opened(path, fragment="", phone=False):
        page = tab(phone)
        page.emulate_media(color_scheme="light")
        page.mouse.move(0, 0)
        alone = shutil.copy(path, tmp_path_factory.mktemp("alone") / "report.html")
        page.goto(alone.as_uri() + fragment)
        return page

    yield opened
    assert problems == []
