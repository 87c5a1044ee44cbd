"""`mmtkit analysis`."""

import click

from mmtkit.core.commands import Group, LazyCommands

COMMANDS = {
    "score": "mmtkit.analysis.cli.scores:score",
    "compare": "mmtkit.analysis.cli.scores:compare",
    "subwords": "mmtkit.analysis.cli.subwords:subwords",
    "report": "mmtkit.analysis.cli.report:report",
    "image-use": "mmtkit.analysis.cli.images:image_use",
    "shuffle-images": "mmtkit.analysis.cli.images:shuffle_images",
    "inspect": "mmtkit.analysis.cli.images:inspect",
    "contrastive": "mmtkit.analysis.cli.contrastive:contrastive",
    "mask": "mmtkit.analysis.cli.masks:mask",
    "masked-accuracy": "mmtkit.analysis.cli.masks:masked_accuracy",
}


@click.group(cls=Group, commands=LazyCommands(COMMANDS))
def main() -> None:
    """Score and compare translations, and probe a model's use of the image."""
