"""Your own architecture: the picture scales and shifts each source embedding.

python examples/own_fusion.py   # holds it to the contract of all architectures
export PYTHONPATH=examples
mmtkit models train ... --arch own_fusion:Modulated --set image_width=32 --features store -o model
mmtkit models translate model --user-module own_fusion ...
"""

from torch import nn

from mmtkit import models
from mmtkit.models.networks import (
    PAD,
    Batch,
    FeatureInput,
    FusionSettings,
    Memory,
    Sizes,
    Transformer,
)


class ModulatedSettings(FusionSettings):
    image_width: int = 64


class Modulated(Transformer):
    settings_class = ModulatedSettings
    uses_images = True
    reads_boxes = False

    def __init__(self, settings: ModulatedSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim, pooled=True)
        self.image_layers = nn.Sequential(
            nn.Linear(self.image_input.dim, settings.image_width),
            nn.GELU(),
            nn.Linear(settings.image_width, 2 * settings.dim),
        )

    def encode(self, batch: Batch) -> Memory:
        source, image = self.source_of(batch), self.image_input(batch.require_images())
        scale, shift = self.image_layers(image).chunk(2, -1)  # each (batch, 1, dim)
        return self.run_encoder(self.embed_source(source) * (1 + scale) + shift, source == PAD)


if __name__ == "__main__":
    models.check_architecture(Modulated)
    print("Modulated keeps the contract.")
