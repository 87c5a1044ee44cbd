"""`mmtkit models`."""

import click

from mmtkit.core.commands import Group
from mmtkit.models.cli import inference, training
from mmtkit.models.kernels.allocator import keep_freed_memory


@click.group(cls=Group)
def main() -> None:
    """Train models, translate, caption, and score pairs."""
    keep_freed_memory()


for command in (
    training.train,
    training.pretrain,
    inference.translate,
    inference.score,
    inference.caption,
):
    main.add_command(command)
