"""An extractor with all its settings: pictures in, regions out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from PIL import Image

from mmtkit.core.errors import InputError
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance
from mmtkit.features.extractors import Extractor, is_extractor_name, make_extractor
from mmtkit.features.framing import Framing
from mmtkit.features.grids import grid_regions, pool_grid


class ConfiguredExtractor:
    """`grid` pools the extractor's output to so many cells a side."""

    def __init__(self, extractor: Extractor, framing: Framing, grid: int | None = None) -> None:
        self._extractor, self._framing, self._grid = extractor, framing, grid
        # A blank picture shows the grid, and any refusal of the settings, before work starts.
        blank = self._run(np.zeros((1, *framing.shape, 3), np.uint8))
        preprocessing = framing.settings()
        if not isinstance(blank, ImageBatch):
            preprocessing["grid"] = "{}x{}".format(*blank.shape[1:3])
            blank = grid_regions(blank)
        if precision := getattr(extractor, "precision", None):
            preprocessing["precision"] = precision
        _, regions, dim = blank.features.shape
        provenance = Provenance(extractor.name, extractor.weights, preprocessing)
        labels = tuple(getattr(extractor, "labels", ()))
        self.info = FeatureInfo(0, dim, regions, provenance, labels, blank.boxes is not None)

    @classmethod
    def like(cls, provenance: Provenance, device: str) -> "ConfiguredExtractor":
        """The one that made features of this provenance."""
        check_repeatable(provenance)
        stated = provenance.preprocessing
        # Where bfloat16 would be emulated, float32 is far quicker, and differs only by rounding.
        exact = stated.get("precision") == "float32"
        extractor = make_extractor(provenance.extractor, device, "float32" if exact else "auto")
        framing = Framing.from_settings(
            {"interpolation": extractor.framing.interpolation, **stated}
        )
        found = cls(extractor, framing)
        if found.info.provenance.preprocessing.get("grid") != stated.get("grid"):
            found = cls(extractor, framing, int(str(stated["grid"]).partition("x")[0]))
        if conflicts := provenance.conflicts(found.info.provenance):
            raise _not_repeatable(f"today's {provenance.extractor} differs in {conflicts[0]}")
        return found

    def __call__(self, pictures: Iterable[Image.Image]) -> ImageBatch:
        """Of upright RGB pictures, rounded as a store rounds them."""
        output = self._run(np.stack([self._framing(picture) for picture in pictures]))
        images = output if isinstance(output, ImageBatch) else grid_regions(output)
        with np.errstate(over="ignore"):  # a store refuses what is then not finite
            return replace(images, features=images.features.astype(np.float16))

    def _run(self, pixels: np.ndarray) -> np.ndarray | ImageBatch:
        output = self._extractor(pixels)
        if not self._grid:
            return output
        if isinstance(output, ImageBatch):
            raise InputError(f"{self._extractor.name} gives regions, which --grid cannot pool.")
        return pool_grid(output, self._grid)


def check_repeatable(provenance: Provenance) -> None:
    """Refuse features that our extractors cannot make again."""
    stated = provenance.preprocessing
    if not is_extractor_name(provenance.extractor) or not {"size", "fit"} <= set(stated):
        raise _not_repeatable(f"another tool made them ({provenance.extractor})")
    # Only the stores that state their interpolation are known to have today's crop box.
    if stated["fit"] == "crop" and "interpolation" not in stated:
        raise _not_repeatable("an earlier version of mmtkit cropped their pictures")


def is_repeatable(provenance: Provenance) -> bool:
    try:
        check_repeatable(provenance)
    except InputError:
        return False
    return True


def _not_repeatable(reason: str) -> InputError:
    return InputError(
        f"This model's features cannot be made again from a picture: {reason}. Give it a store "
        "of such features (--features STORE), or train it again from the pictures."
    )
