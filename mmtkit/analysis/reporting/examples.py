"""The sentences behind the scores, as the data of the report's example browser."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmtkit.core.images import Thumbnail
from mmtkit.core.protocols import Inspection
from mmtkit.core.sequences import check_lists

ATTENTION_LEVELS = 99  # whole numbers keep the page small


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
        columns = {
            f"{kind} of {name}": column
            for kind in ("outputs", "scores", "segmentations", "inspections")
            for name, column in getattr(self, kind).items()
        }
        check_lists(references=self.references, sources=self.sources, **columns)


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
