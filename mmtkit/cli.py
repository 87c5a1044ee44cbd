"""The `mmtkit` command. A group is imported only when it is run."""

import click

from mmtkit.core.commands import Group, LazyCommands

COMMANDS = {
    "demo": ("mmtkit.studies.cli:demo", "Run the whole pipeline on generated scenes."),
    "tokenize": ("mmtkit.tokenize.cli:main", "Split text into tokens, and join them again."),
    "features": ("mmtkit.features.cli:main", "Turn pictures into a store of vectors."),
    "models": ("mmtkit.models.cli:main", "Train models, translate, caption, and score pairs."),
    "augment": ("mmtkit.augment.cli:main", "Make synthetic training pairs."),
    "analysis": ("mmtkit.analysis.cli:main", "Score and compare translations; probe image use."),
    "datasets": ("mmtkit.datasets.cli:main", "Make corpora, and check them."),
    "study": ("mmtkit.studies.cli:main", "Run a whole experiment from one file."),
    "serve": ("mmtkit.serve.cli:serve", "Try models in a browser, and translate over HTTP."),
}


class MainGroup(Group):
    """Lists the groups in the order of the work, without importing them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=MainGroup, commands=LazyCommands({name: path for name, (path, _) in COMMANDS.items()})
)
@click.version_option(package_name="mmtkit")
def main() -> None:
    """Multimodal machine translation: translate a sentence with the help of its picture."""
