"""The commands and code of the docs, run as they stand."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import click
import pytest
import sacrebleu

from mmtkit import datasets
from mmtkit.cli import main
from tests.support import ROOT, read, run, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language, file name and text."""
    fence = r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```'
    return re.findall(fence, (ROOT / page).read_text("utf-8"), re.M | re.S)


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
    return list(filter(None, lines))


@pytest.fixture
def own_data(tmp_path, monkeypatch):
    """Makes a few scenes stand in for a user's corpora and photographs, in a new folder."""

    def make(name, corpora, pictures, pairs=8):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        made = datasets.make_scenes(corpora, {"train": pairs, "val": 2, "test2016": 4})
        (tmp_path / name / corpora / "images").rename(pictures)
        for split, corpus in made.items():
            write(tmp_path / name / corpora / f"{split}.de", map(str.upper, corpus["en"]))

    return make


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shown = ""
    for language, name, text in blocks("docs/tutorial.md"):
        if name:
            (tmp_path / name).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            assert all(words[0] == "mmtkit" for words in commands(text))
            shown += "".join(run(*words[1:]) for words in commands(text))
    text_only, gated = map(float, re.findall(r"^BLEU = ([\d.]+)", shown, re.M))
    assert text_only + 20 < gated
    assert "data:image" in (tmp_path / "report.html").read_text()
    right, *wrong = re.findall(r"I can see (\w+ \w+)", capsys.readouterr().out)
    assert set(wrong) - {right}


def test_the_readme(own_data, short_training, capsys, tmp_path):
    """CI itself runs the lines for make and pip."""
    shown = []
    for language in ("sh", "python"):
        own_data(language, "data", "photos", pairs=30)
        shutil.copy(next(Path("photos").iterdir()), "new.jpg")
        code = "".join(text for kind, _, text in blocks("README.md") if kind == language)
        if language == "python":
            exec(code, {})
            shown.append(capsys.readouterr().out)
        else:
            ours = [words for words in commands(code) if words[0] not in ("make", "pip", "source")]
            _, translation, _, score = (run(*words[1:]) for words in ours)
            shown.append(translation + score)
    by_command, in_python = shown
    assert by_command == in_python
    (output,) = tmp_path.glob("*/output.de")
    expected = sacrebleu.corpus_bleu(read(output), [read(output.parent / "data/test2016.de")]).score
    assert re.match(rf"\S.*\nBLEU = {expected:.2f} ", by_command)
    assert expected > 30


def test_multimodal_back_translation_in_python(own_data, few_steps, capsys):
    own_data("work", "multi30k", "flickr30k-images")
    code = "".join(text for kind, _, text in blocks("docs/augment.md") if kind == "python")
    exec(code, names := {})
    assert capsys.readouterr().out.startswith("BLEU = ")
    spare, synthetic = names["spare"], names["synthetic"]
    assert (synthetic["en"], synthetic.images) == (spare["en"], spare.images)
    assert synthetic["de"] == names["back"].translate(spare["en"], spare.images)


def test_the_page_of_settings_is_what_the_code_gives():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["settings_page"]()
    assert (ROOT / "docs/settings.md").read_text("utf-8") == page, "Run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_in_a_page_exists(page):
    typed = (words for kind, _, text in blocks(page) if kind == "sh" for words in commands(text))
    for words in (words[words.index("mmtkit") + 1 :] for words in typed if "mmtkit" in words):
        found = main
        while isinstance(found, click.Group):
            found = found.get_command(None, words.pop(0))
        flags = {flag for parameter in found.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= flags
