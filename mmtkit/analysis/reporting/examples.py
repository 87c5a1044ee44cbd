"""The sentences behind the scores, as the data of the report's example browser."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmtkit.core.arguments import check_type
from mmtkit.core.errors import InputError
from mmtkit.core.images import Thumbnail
from mmtkit.core.protocols import Inspection
from mmtkit.core.score_arguments import as_column, as_numbers, as_text
from mmtkit.core.sequences import check_lists

ATTENTION_LEVELS = 99  # whole numbers keep the page small

_COLUMNS: dict[str, Callable[[str, Any], list]] = {
    "outputs": as_text,
    "scores": as_numbers,
    "segmentations": as_text,
    "inspections": as_column,
}


@dataclass(frozen=True)
class Examples:
    """One test set. `outputs` and `scores` are by system, the baseline first."""

    references: Sequence[str]
    outputs: Mapping[str, Sequence[str]]
    scores: Mapping[str, Sequence[float]]
    sources: Sequence[str] | None = None
    segmentations: Mapping[str, Sequence[str]] = field(default_factory=dict)
    inspections: Mapping[str, Sequence[Inspection]] = field(default_factory=dict)
    pictures: Callable[[int], Thumbnail | None] | None = None  # by row
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "references", as_text("references", self.references))
        if self.sources is not None:
            object.__setattr__(self, "sources", as_text("sources", self.sources))
        check_lists(references=self.references, sources=self.sources)
        for kind, convert in _COLUMNS.items():
            given = getattr(self, kind)
            check_type(kind, given, Mapping, "a dictionary of lists by name")
            columns = {name: convert(f"{kind}[{name!r}]", given[name]) for name in given}
            named = {f"{kind} of {name}": column for name, column in columns.items()}
            check_lists(references=self.references, **named)
            object.__setattr__(self, kind, columns)
        if not self.outputs.keys() <= self.scores.keys():
            raise InputError("Each system in outputs needs its scores.")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def browser_data(test_sets: Sequence[Examples], limit: int) -> dict[str, Any]:
    """At most `limit` sentences: those on which the systems' scores lie furthest apart."""
    places = [(examples, row) for examples in test_sets for row in range(len(examples.references))]
    ranges = [np.ptp([s[row] for s in examples.scores.values()]) for examples, row in places]
    chosen = sorted(np.argsort(np.negative(ranges), kind="stable")[:limit])
    pictures: dict[Thumbnail, int] = {}
    boxes: dict[tuple[tuple[float, ...], ...], int] = {}  # all the pictures of a grid share theirs

    def inspected(name: str, found: Inspection) -> dict[str, Any]:
        entry: dict[str, Any] = {"system": name, "tokens": found.tokens}
        if found.gate is not None:
            entry["gate"] = found.gate.astype(float).round(2).tolist()
        if found.attention is not None and found.boxes is not None:
            shares = found.attention / found.attention.max(1, keepdims=True)
            entry["attention"] = np.rint(shares * ATTENTION_LEVELS).astype(int).tolist()
            corners = tuple(map(tuple, found.boxes.astype(float).round(3).tolist()))
            entry["boxes"] = boxes.setdefault(corners, len(boxes))
        return entry

    def sentence(examples: Examples, row: int) -> dict[str, Any]:
        picture = examples.pictures(row) if examples.pictures else None
        return {
            "label": f"{examples.name or 'line'} {row + 1}",
            "source": examples.sources[row] if examples.sources else None,
            "reference": examples.references[row],
            "segmentations": [[name, lines[row]] for name, lines in examples.segmentations.items()],
            "outputs": [
                [name, lines[row], round(examples.scores[name][row], 4)]
                for name, lines in examples.outputs.items()
            ],
            "inspections": [
                inspected(name, found[row])
                for name, found in examples.inspections.items()
                if found[row].gate is not None or found[row].attention is not None
            ],
            "picture": None if picture is None else pictures.setdefault(picture, len(pictures)),
        }

    return {
        "sentences": [sentence(*places[index]) for index in chosen],
        "total": len(places),
        "pictures": [{"uri": data_uri(p.jpeg, "image/jpeg"), "window": p.window} for p in pictures],
        "boxes": list(boxes),
    }
