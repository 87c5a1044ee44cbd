"""The names of a detector's classes."""

from pathlib import Path

from mmtkit.core.errors import InputError
from mmtkit.core.lines import count_lines, read_lines
from mmtkit.core.manifests import read_json
from mmtkit.core.text import is_blank

VISUAL_GENOME_CLASSES = 1601
MAX_CLASSES = 100_000
BACKGROUND = "background"


def read_labels(path: Path, classes: int | None) -> list[str]:
    """Each class's name, from class 0 on. `classes` is their number, where the features tell it."""
    if ".json" in path.name.lower():
        names = _numbered(path)
    else:
        names = _listed(path)
        if len(names) == (classes or VISUAL_GENOME_CLASSES) - 1:
            names = [BACKGROUND, *names]  # class 0, which such a list leaves out
    if classes not in (None, len(names)):
        raise InputError(
            f"{path} names {len(names)} classes, and the features have scores for {classes}. "
            "Give the list of the detector that made them."
        )
    return names


def _listed(path: Path) -> list[str]:
    lines = [line.strip() for line in read_lines(path)]
    names = lines[: count_lines(lines).filled]
    if not names or names[0].startswith("{"):
        raise InputError(f"{path} is not a list of names, one a line. End a JSON file in .json.")
    for number, name in enumerate(names, 1):
        if is_blank(name):
            raise InputError(f"{path}:{number}: the line is blank. Name its class, or remove it.")
    return names


def _numbered(path: Path) -> list[str]:
    """A class that the file leaves out goes by its number."""
    content = read_json(path)
    if isinstance(content, list):
        content = {str(number): name for number, name in enumerate(content)}
    if not (content and isinstance(content, dict) and all(map(_is_class, content.items()))):
        raise InputError(
            f'{path} must map class numbers below {MAX_CLASSES:,} to names: {{"0": "Tortoise"}}.'
        )
    names = {int(number): name for number, name in content.items()}
    return [names.get(number, str(number)) for number in range(max(names) + 1)]


def _is_class(entry: tuple[str, object]) -> bool:
    number, name = entry
    return number.isdecimal() and int(number) < MAX_CLASSES and isinstance(name, str)
