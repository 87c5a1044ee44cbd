"""`mmtkit analysis`."""

import click

from mmtkit.analysis.cli import contrastive, images, masks, report, scores, subwords
from mmtkit.core.commands import Group


@click.group(
    cls=Group,
    commands=[
        *(scores.score, scores.compare, subwords.subwords, report.report),
        *(images.image_use, images.shuffle_images, contrastive.contrastive, images.inspect),
        *(masks.mask, masks.masked_accuracy),
    ],
)
def main() -> None:
    """Score and compare translations, and probe a model's use of the image."""
