"""Translators that search together."""

from collections.abc import Sequence
from dataclasses import replace

from mmtkit.core import InputError
from mmtkit.core.languages import same_language
from mmtkit.core.sequences import as_list
from mmtkit.models.data.images import ImageInput
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks.ensemble import Ensemble


def ensemble(members: Sequence[Model]) -> Model:
    """One translator of several, of any architectures, with the first one's search.

    They must split text alike, as models do that were trained on one corpus with the same merges.
    """
    if not (members := as_list("members", members)):
        raise InputError("An ensemble needs at least one model.")
    first, *others = members
    if not others:
        return first
    for number, member in enumerate(others, 2):
        for mine, theirs in zip(first.tokenizers, member.tokenizers, strict=True):
            described = theirs.describe()
            differing = [key for key, value in mine.describe().items() if described[key] != value]
            if not same_language(mine.lang, theirs.lang):
                differing = ["languages"]
            if differing:
                raise InputError(
                    f"Models 1 and {number} of the ensemble have different {differing[0]}. "
                    "Train them on the same corpus, with the same steps and merges."
                )
    return replace(
        first,
        network=Ensemble([member.network for member in members]),
        images=_shared_images([m.images for m in members if m.images and m.uses_images]),
        length_slack=max(member.length_slack for member in members),
        source_only=(),  # it has no one output layer to cut
    )


def _shared_images(inputs: Sequence[ImageInput]) -> ImageInput | None:
    """One input that suits every member that reads images."""
    if not inputs:
        return None
    boxes = {images.boxes for images in inputs} - {None}
    conflicts = [text for i in inputs for text in inputs[0].provenance.conflicts(i.provenance)]
    if len(boxes) > 1 or len({images.dim for images in inputs}) > 1:
        conflicts.append("their size or boxes")
    if conflicts:
        raise InputError(f"The models were trained on other features: {', '.join(conflicts)}.")
    return replace(inputs[0], boxes=boxes.pop() if boxes else None)
