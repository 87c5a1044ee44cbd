"""Sentence scores that come from files, and may be set beside each other."""

from collections.abc import Sequence

from mmtkit.core.errors import InputError
from mmtkit.core.lines import display_name
from mmtkit.core.measurement import Measurement
from mmtkit.core.score_files import ScoreFile, signature_path


def measure_files(files: Sequence[ScoreFile], name: str | None = None) -> list[Measurement]:
    """Files of one metric. The user's `name` for it vouches for those that have no signature."""
    signed = [file for file in files if file.name]
    for file in signed:
        if (file.name, file.signature) != (signed[0].name, signed[0].signature):
            raise InputError(f"These scores cannot be compared: {_kind(signed[0])}; {_kind(file)}.")
        if name and name != file.name:
            raise InputError(f"{name} was asked for, but {_kind(file)}.")
    unsigned = [file for file in files if not file.name]
    if signed and unsigned and not name:
        raise InputError(
            f"{_kind(signed[0])}, and {display_name(unsigned[0].path)} has no signature, so they "
            "may be of different metrics. Write both with -o FILE or, if they are of one metric, "
            f"delete {signature_path(signed[0].path)}."
        )
    if unsigned:
        signature, name = "mean of given scores", name or "score"
    else:
        signature, name = f"mean of sentence scores|{signed[0].signature}", str(signed[0].name)
    rising = all(file.higher_is_better for file in files)
    measured = [Measurement.of_scores(file.scores, name, signature, rising) for file in files]
    for file, found in zip(files, measured, strict=True):
        _check_range(file, found)
    return measured


def _kind(file: ScoreFile) -> str:
    return f"{display_name(file.path)} holds {file.name} ({file.signature})"


def _check_range(file: ScoreFile, found: Measurement) -> None:
    low, high = found.score.bounds
    for number, score in enumerate(file.scores, 1):
        if not low <= round(score, 9) <= high:  # a perfect BLEU is a rounding error above 100
            raise InputError(
                f"{display_name(file.path)}:{number}: {score:g} is no {found.score.name}, which "
                f"lies from {low:g} to {high:g}. Check the file and the metric."
            )
