"""The data that the example browser's script reads: which sentences, and each as JSON."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from mmtkit.analysis.reporting.examples import Examples
from mmtkit.core.images import Thumbnail
from mmtkit.core.protocols import Inspection

ATTENTION_LEVELS = 99  # whole numbers keep the page small
GATE_PERCENTILES = (2, 98)  # the ends of a system's scale, which a few odd tokens must not set
LONG_NAME = 20  # letters


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def browser_data(
    test_sets: Sequence[Examples], limit: int, *, higher_is_better: bool = True
) -> dict[str, Any]:
    """At most `limit` sentences, and all that they share."""
    encoder = _Encoder()
    places = [(test, row) for test in map(_TestSet, test_sets) for row in range(test.size)]
    rankings = _rankings(places, 1 if higher_is_better else -1)
    chosen = sorted(_merged(list(rankings.values()), len(places)).argsort()[:limit])
    sentences = [encoder.sentence(*places[index]) for index in chosen]
    systems = list(dict.fromkeys(name for test in test_sets for name in test.outputs))
    return {
        "sentences": sentences,
        "total": len(places),
        "chosenBy": list(rankings),
        "higherIsBetter": higher_is_better,
        "systems": systems,
        "shortNames": list(short_names(systems).items()),
        "inspected": list(dict.fromkeys(name for test in test_sets for name in test.inspections)),
        "attending": list(encoder.attending),
        "probed": list(encoder.probed.items()),
        "gateScales": [[name, *_gate_scale(gates)] for name, gates in encoder.gates.items()],
        "severalReferences": any(test.more_references for test in test_sets),
        "pictures": list(map(_picture, encoder.pictures)),
        "boxes": list(encoder.boxes),
    }


def attention_data(system: str, inspection: Inspection, picture: Thumbnail) -> dict[str, Any]:
    """What the script needs in order to draw one sentence's attention, on another page."""
    examples = Examples(
        [""],
        {system: [""]},
        {system: [0.0]},
        inspections={system: [inspection]},
        pictures=lambda row: picture,
    )
    data = browser_data([examples], limit=1)
    return {
        "inspection": next(iter(data["sentences"][0]["inspections"]), None),
        "picture": data["pictures"][0],
        "boxes": next(iter(data["boxes"]), None),
        "gateScale": next((scale for _, *scale in data["gateScales"]), None),
    }


def short_names(names: Sequence[str]) -> dict[str, str]:
    """Each name, where long file names lose the start and the end that they all share."""
    # Parts of a path, each with the separator before it.
    paths = {n: re.findall(r"[/.]?[^/.]*", n) for n in names if len(n) > LONG_NAME and " " not in n}
    short = {name: name.rpartition("/")[2] for name in paths}
    if len(paths) > 1:
        start = _shared_length(list(paths.values()))
        end = _shared_length([parts[start:][::-1] for parts in paths.values()])
        short = {n: "".join(p[start : len(p) - end]).lstrip("/.") for n, p in paths.items()}
    found = {name: short.get(name) or name for name in names}
    return found if len(set(found.values())) == len(names) else {name: name for name in names}


def _shared_length(lists: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


class _TestSet:
    """`Examples`, and its image-use tests by row."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.size = examples, len(examples.references)
        self.uses = {
            name: {sentence.line - 1: sentence for sentence in use.sentences}
            for name, use in examples.image_use.items()
        }
        self.row_of_image = {s.image: row for use in self.uses.values() for row, s in use.items()}

    def scores(self, row: int) -> dict[str, float]:
        return {name: self.examples.scores[name][row] for name in self.examples.outputs}

    def changes(self, row: int) -> dict[str, float]:
        return {name: use[row].change for name, use in self.uses.items() if row in use}


def _rankings(places: Sequence[tuple[_TestSet, int]], sign: int) -> dict[str, NDArray]:
    """The sentences' ranks by each reason to show one, so that every order has its extremes."""
    scores = [test.scores(row) for test, row in places]
    changes = [test.changes(row) for test, row in places]
    rankings = {}
    if any(len(own) > 1 for own in scores):
        ranges = [np.ptp(list(own.values()) or [0]) for own in scores]
        rankings["difference"] = _ranks(np.negative(ranges))
    rankings["score"] = _lowest_first([{n: sign * s for n, s in own.items()} for own in scores])
    if any(changes):
        rankings["picture"] = _lowest_first([{n: -abs(c) for n, c in o.items()} for o in changes])
    return rankings


def _lowest_first(values: Sequence[Mapping[str, float]]) -> NDArray:
    """Ranks that take each system's lowest sentences in turn."""
    systems = dict.fromkeys(name for own in values for name in own)
    ranks = [_ranks([own.get(name, np.inf) for own in values]) for name in systems]
    return _merged(ranks, len(values))


def _merged(rankings: Sequence[NDArray], size: int) -> NDArray:
    return _ranks(np.min(rankings, 0)) if rankings else np.arange(size)


def _ranks(values: ArrayLike) -> NDArray:
    return np.argsort(values, kind="stable").argsort()


class _Encoder:
    """Turns sentences into JSON, and gathers what they share."""

    def __init__(self) -> None:
        self.pictures: dict[Thumbnail, int] = {}
        self.boxes: dict[tuple[tuple[float, ...], ...], int] = {}  # one for all pictures of a grid
        self.gates: dict[str, list[float]] = {}
        self.attending: dict[str, None] = {}  # a set in order
        self.probed: dict[str, str] = {}  # each system's measure of the change

    def sentence(self, test: _TestSet, row: int) -> dict[str, Any]:
        examples = test.examples
        more_references = filter(None, (lines[row] for lines in examples.more_references))
        return {
            "label": f"{examples.name or 'line'} {row + 1}",
            "line": row + 1,
            "source": examples.sources[row] if examples.sources else "",
            "references": [examples.references[row], *more_references],
            "segmentations": [
                {"name": name, "text": lines[row]} for name, lines in examples.segmentations.items()
            ],
            "outputs": [
                {"system": name, "text": examples.outputs[name][row], "score": round(score, 4)}
                for name, score in test.scores(row).items()
            ],
            "probes": [self._probe(test, name, row) for name in test.changes(row)],
            "inspections": [
                self._inspection(examples, name, row)
                for name, found in examples.inspections.items()
                if found[row].tokens
                and (found[row].gate is not None or found[row].attention is not None)
            ],
            "image": examples.images[row] if examples.images else "",
            "picture": self._picture(examples, row),
        }

    def _picture(self, examples: Examples, row: int | None) -> int | None:
        picture = examples.pictures(row) if examples.pictures and row is not None else None
        return None if picture is None else self.pictures.setdefault(picture, len(self.pictures))

    def _probe(self, test: _TestSet, name: str, row: int) -> dict[str, Any]:
        use = test.uses[name][row]
        self.probed[name] = test.examples.image_use[name].measure
        return {
            "system": name,
            "right": use.translation,
            "wrong": use.wrong_translation,
            "image": use.wrong_image,
            "picture": self._picture(test.examples, test.row_of_image.get(use.wrong_image)),
            "change": round(use.change, 4),
        }

    def _inspection(self, examples: Examples, name: str, row: int) -> dict[str, Any]:
        found = examples.inspections[name][row]
        entry: dict[str, Any] = {"system": name, "tokens": found.tokens}
        if found.gate is not None:
            entry["gate"] = list(map(_significant, found.gate))
            self.gates.setdefault(name, []).extend(entry["gate"])
        if found.attention is not None and found.boxes is not None:
            shares = found.attention / found.attention.max(1, keepdims=True)
            entry["attention"] = np.rint(shares * ATTENTION_LEVELS).astype(int).tolist()
            corners = tuple(map(tuple, found.boxes.astype(float).round(3).tolist()))
            entry["boxes"] = self.boxes.setdefault(corners, len(self.boxes))
            pictures = examples.system_pictures.get(name) or examples.pictures
            if pictures and (picture := pictures(row)):
                entry["frame"] = picture.window
            self.attending[name] = None
        return entry


def _significant(value: float) -> float:
    """Digits and not decimals, since a gate that is all but shut still varies."""
    return float(f"{value:.4g}")


def _gate_scale(gates: Sequence[float]) -> list[float]:
    low, high = np.percentile(gates, GATE_PERCENTILES)
    return list(map(_significant, (low, high) if low < high else (min(gates), max(gates))))


def _picture(picture: Thumbnail) -> dict[str, Any]:
    """With its size, so that the page has its layout before any picture is decoded."""
    width, height = Image.open(io.BytesIO(picture.jpeg)).size
    uri = data_uri(picture.jpeg, "image/jpeg")
    return {"uri": uri, "width": width, "height": height}
