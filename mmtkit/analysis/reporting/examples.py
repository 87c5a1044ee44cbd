"""The sentences behind the scores, for the report's example browser."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mmtkit.analysis.incongruence import ImageUse
from mmtkit.core.arguments import check_type
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import Thumbnail
from mmtkit.core.protocols import Inspection
from mmtkit.core.score_arguments import as_column, as_numbers, as_text
from mmtkit.core.sequences import as_list, as_strings, check_lists

Pictures = Callable[[int], Thumbnail | None]  # by row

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
    pictures: Pictures | None = None
    name: str = ""
    more_references: Sequence[Sequence[str]] = ()  # further sets
    images: Sequence[str] | None = None  # the pictures' names
    image_use: Mapping[str, ImageUse] = field(default_factory=dict)  # by system, on this test set
    # By system: `pictures` as its own extractor framed them, which places its attention.
    system_pictures: Mapping[str, Pictures | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "references", as_text("references", self.references))
        if self.sources is not None:
            object.__setattr__(self, "sources", as_text("sources", self.sources))
        if self.images is not None:
            object.__setattr__(self, "images", as_strings("images", self.images))
        check_lists(references=self.references, sources=self.sources, images=self.images)
        sets = enumerate(as_list("more_references", self.more_references))
        more = {f"more_references[{n}]": as_text(f"more_references[{n}]", s) for n, s in sets}
        check_lists(references=self.references, **more)
        object.__setattr__(self, "more_references", list(more.values()))
        for kind, convert in _COLUMNS.items():
            given = getattr(self, kind)
            check_type(kind, given, Mapping, "a dictionary of lists by name")
            columns = {name: convert(f"{kind}[{name!r}]", given[name]) for name in given}
            named = {f"{kind} of {name}": column for name, column in columns.items()}
            check_lists(references=self.references, **named)
            object.__setattr__(self, kind, columns)
        if not self.outputs.keys() <= self.scores.keys():
            raise InputError("Each system in outputs needs its scores.")
        check_type("image_use", self.image_use, Mapping, "a dictionary of results by system")
        for name, use in self.image_use.items():
            check_type(f"image_use[{name!r}]", use, ImageUse, "what image_use gives")
            if any(sentence.line > len(self.references) for sentence in use.sentences):
                raise InputError(f"image_use[{name!r}] is of a longer test set than references.")
        check_type("system_pictures", self.system_pictures, Mapping, "a dictionary by system")
        systems = {*self.inspections, *self.image_use, *self.system_pictures}
        if strays := systems - self.outputs.keys():
            raise unknown_name("system", min(strays), self.outputs)
