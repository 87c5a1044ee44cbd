"""`mmtkit models`. What imports torch is imported inside the commands, so that --help is fast."""

import click

from mmtkit.core.commands import Group
from mmtkit.models.cli import importing, inference, training


@click.group(cls=Group)
def main() -> None:
    """Train models, translate, caption, and score pairs."""


for command in (
    training.train,
    training.pretrain,
    inference.translate,
    inference.score,
    inference.caption,
    importing.import_,
):
    main.add_command(command)
