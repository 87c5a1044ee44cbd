"""Writes the reference pages that come from the code. `make docs` runs it."""

import ast
import inspect
import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from mmtkit.cli import main
from mmtkit.models import networks, resolve_recipe

ROOT = Path(__file__).parent.parent
PAIRS, OTHER_SIZES = 29_000, (1_000, 1_000_000)
SECTIONS = {
    "text": "How text becomes tokens",
    "model": "The network",
    "training": "How it is trained",
    "search": "How it writes a translation",
}
SETTINGS_INTRODUCTION = f"""<!-- docs/reference.py writes this page from the code. -->

# Settings

This page lists every setting of a training. Give one as `--set KEY=VALUE`, or several in a file, as
[models](models.md#settings) explains.

A default is what each architecture's own preset gives for a corpus of Multi30k's size, {PAIRS:,}
pairs. Those that are marked with * change with the size of the corpus. Another preset, or `--init`,
may change any of them, so each training prints the values that it uses."""


def command_sections(parent: click.Context, group: click.Group, level: int) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name, terminal_width=90)
        yield f"{'#' * level} {name}"
        if isinstance(command, click.Group):
            yield command.help
            yield from command_sections(context, command, level + 1)
        else:
            yield f"```text\n{command.get_help(context)}\n```"


def settings_page() -> str:
    parts = [SETTINGS_INTRODUCTION]
    for section, title in SECTIONS.items():
        parts += [f"## {title}: `[{section}]`", "\n".join(settings_table(section))]
    return "\n\n".join(parts) + "\n"


def settings_table(section: str) -> Iterator[str]:
    by_architecture = {
        name: [getattr(resolve_recipe(cls, pairs), section) for pairs in (PAIRS, *OTHER_SIZES)]
        for name, cls in networks.NETWORKS.items()
    }
    by_architecture = {name: found for name, found in by_architecture.items() if found[0]}
    yield from ["| Setting | Meaning | Default |", "|---|---|---|"]
    for key in dict.fromkeys(key for found in by_architecture.values() for key, _ in found[0]):
        having = {name: f for name, f in by_architecture.items() if key in type(f[0]).model_fields}
        meanings = dict.fromkeys(meaning(type(found[0]), key) for found in having.values())
        is_common = len(having) == len(by_architecture)
        yield f"| `{key}` | {' '.join(meanings)} | {defaults(key, having, is_common)} |"


def defaults(key: str, having: dict[str, list[Any]], is_common: bool) -> str:
    """Each value with its architectures. If all have the setting, the usual value stands alone."""
    names = defaultdict(list)
    for name, (usual, *others) in having.items():
        value = getattr(usual, key)
        mark = "*" if any(getattr(other, key) != value for other in others) else ""
        names[("none" if value is None else f"`{json.dumps(value)}`") + mark].append(name)
    cells = [f"{value} for {', '.join(own)}" for value, own in names.items()]
    if is_common:
        cells[0] = next(iter(names))
    return "<br>".join(cells).replace("*", "\\*")


def meaning(cls: type, key: str) -> str:
    """The string below the setting, in the nearest class that has one."""
    for base in cls.__mro__:
        if base.__module__.startswith("mmtkit") and key in attribute_docs(base):
            return attribute_docs(base)[key]
    raise LookupError(f"Say what {cls.__name__}.{key} means, in a string below it.")


@cache
def attribute_docs(cls: type) -> dict[str, str]:
    docs = {}
    for pair in pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(ast.Constant(str(text))):
                docs[key] = " ".join(text.split())
    return docs


if __name__ == "__main__":
    (ROOT / "docs/settings.md").write_text(settings_page(), "utf-8")
    (ROOT / "build").mkdir(exist_ok=True)
    commands = command_sections(click.Context(main, info_name="mmtkit"), main, 2)
    (ROOT / "build/commands.md").write_text("\n\n".join(commands), "utf-8")
