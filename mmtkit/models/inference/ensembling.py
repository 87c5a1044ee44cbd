"""Translators that search together."""

from collections.abc import Sequence
from dataclasses import replace

from mmtkit.core.errors import InputError
from mmtkit.core.languages import same_language
from mmtkit.core.sequences import as_list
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
    seeing = max(members, key=lambda member: (member.uses_images, member.needs_boxes is not None))
    if {True, False} <= {member.needs_boxes for member in members}:
        raise InputError("Some models of the ensemble learned from boxes, and some without.")
    for number, member in enumerate(others, 2):
        for mine, theirs in zip(first.sides, member.sides, strict=True):
            differences = {
                "languages": not same_language(mine.lang, theirs.lang),
                "vocabularies": mine.vocabulary.tokens != theirs.vocabulary.tokens,
                "segmenters": mine.segmenter.saved_files() != theirs.segmenter.saved_files(),
            }
            if kind := next(filter(differences.get, differences), None):
                raise InputError(
                    f"Models 1 and {number} of the ensemble have different {kind}. "
                    "Train them on the same corpus, with the same steps and merges."
                )
        if member.uses_images and seeing.store is not None:
            member.check_features(seeing.store)
    return replace(
        first,
        network=Ensemble([member.network for member in members]),
        provenance=seeing.provenance,
        boxes=seeing.boxes,
        store=seeing.store,
        length_slack=max(member.length_slack for member in members),
    )
