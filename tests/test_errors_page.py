"""Each message that docs/errors.md quotes is still one that the source can give."""

import ast
import re
from functools import cache

import pytest

from tests.support import ROOT

GAP = "…"
QUOTED = re.findall(r"^### (.*)$", (ROOT / "docs/errors.md").read_text("utf-8"), re.M)


def templates(source):
    """The strings of some source code, with a gap for each field of an f-string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield "".join(v.value if isinstance(v, ast.Constant) else GAP for v in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@cache
def templates_by_file():
    files = (ROOT / "mmtkit").rglob("*.py")
    return [GAP.join(templates(path.read_text("utf-8"))) for path in files]


def is_in_source(quote):
    """A message may be put together from several strings, so its parts need only share a file."""
    parts = [part.strip() for part in quote.split(GAP)]
    return any(all(part in text for part in parts) for text in templates_by_file())


@pytest.mark.parametrize("heading", QUOTED)
def test_a_quoted_message_is_in_the_source(heading):
    assert re.fullmatch(r"`[^`]+`", heading)
    assert is_in_source(heading.strip("`"))


def test_the_check_can_fail():
    assert QUOTED
    assert not is_in_source("These must have the same number of sentences")
    assert not is_in_source(f"These must have the same number of lines {GAP} Meteor needs Java")
