"""A hook of mkdocs: it adds each command's own `--help` to commands.md."""

from collections.abc import Iterator
from typing import Any

import click

from mmtkit.cli import main


def sections(parent: click.Context, group: click.Group, level: int) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name, terminal_width=90)
        yield f"{'#' * level} {name}"
        if isinstance(command, click.Group):
            yield command.help
            yield from sections(context, command, level + 1)
        else:
            yield f"```text\n{command.get_help(context)}\n```"


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "commands.md":
        return markdown
    return "\n\n".join([markdown, *sections(click.Context(main, info_name="mmtkit"), main, 2)])
