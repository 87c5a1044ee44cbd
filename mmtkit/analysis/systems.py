"""Systems as commands name them: one file each, or NAME=GLOB for several runs."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mmtkit.analysis.files import Sentences, parse_sentences
from mmtkit.analysis.given_scores import measure_files
from mmtkit.analysis.metrics import SCORE_NAMES, Scoring
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.lines import aligned_length, display_name, read_lines
from mmtkit.core.measurement import Measurement
from mmtkit.core.progress import progress_bar
from mmtkit.core.score_files import ScoreFile


def named_paths(specs: Sequence[str]) -> dict[str, list[str]]:
    """The paths that each `NAME=GLOB` matches. A name that comes again gains more."""
    found: dict[str, list[str]] = {}
    for spec in specs:
        name, _, pattern = spec.partition("=")
        if not (name and pattern):
            raise InputError(f"{spec!r} must have the form NAME=GLOB, such as 'gated=runs/*.de'.")
        path = Path(pattern).expanduser()
        paths = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not paths:
            raise InputError(f"No file matches {pattern}, which is given for {name}.")
        found[name] = list(dict.fromkeys([*found.get(name, ()), *paths]))
    return found


def system_files(files: Sequence[str], specs: Sequence[str]) -> dict[str, list[str]]:
    """Each system's runs: first `files`, one run each and named by path, then `NAME=GLOB`."""
    systems: dict[str, list[str]] = {}
    for name, paths in [*((file, [file]) for file in files), *named_paths(specs).items()]:
        systems[f"{name} ({len(systems) + 1})" if name in systems else name] = paths
    if not systems:
        raise InputError("Name the systems: a file for each, or --system NAME=GLOB.")
    return systems


@dataclass(frozen=True)
class Runs:
    """Systems' output files, read together with the files that they must line up with."""

    systems: Mapping[str, Sequence[str]]
    outputs: Mapping[str, list[str]]  # by path
    references: list[list[str]]  # by set
    sources: list[str] | None
    others: Mapping[str, list[str]]  # by path: files of anything but sentences to score

    @classmethod
    def read(
        cls,
        systems: Mapping[str, Sequence[str]],
        references: Sequence[str] = (),
        source: str | None = None,
        others: Iterable[str | None] = (),
    ) -> "Runs":
        output_paths, other_paths = list(chain(*systems.values())), list(filter(None, others))
        paths = filter(None, [*output_paths, *references, source, *other_paths])
        lines = {path: list(read_lines(path)) for path in dict.fromkeys(paths)}
        outputs = {path: parse_sentences(lines[path], path, "hyp")[0] for path in output_paths}
        sets = [(p, found) for p in references for found in parse_sentences(lines[p], p, "ref")]
        sources = [(source, parse_sentences(lines[source], source, "src")[0])] if source else []
        texts = [*sources, *sets, *outputs.items()]
        counted = {display_name(path): lines[path] for path in other_paths}
        for path, found in texts:
            name = display_name(path)
            if len(counted.setdefault(name, found.lines)) != len(found.lines):
                counted[f"another part of {name}"] = found.lines  # WMT's files hold several
        length = aligned_length(counted)

        def aligned(found: Sentences) -> list[str]:
            """In the order of the first file that has ids: a plain output follows its source."""
            order = next((text for _, text in texts if text.keys), found)
            return found.ordered_like(order)[:length]

        return cls(
            systems,
            {path: aligned(found) for path, found in outputs.items()},
            [aligned(found) for _, found in sets],
            aligned(sources[0][1]) if sources else None,
            {path: lines[path][:length] for path in other_paths},
        )

    def measure(self, scoring: Scoring, metric_name: str) -> dict[str, list[Measurement]]:
        metric = scoring.metric(metric_name, self.sources)

        def measured(path: str) -> Measurement:
            with blamed_on(display_name(path)):
                return metric.measure(self.outputs[path], *self.references)

        # COMET has its own bar, and a bar of one step would tell nothing.
        shown = metric_name != "comet" and len(self.systems) > 1
        with progress_bar("Scoring", len(self.systems), show=shown) as bar:
            systems = bar.over(self.systems.items())
            return {name: list(map(measured, paths)) for name, paths in systems}

    def given_scores(
        self, files: Mapping[str, Sequence[str]], metric_name: str | None = None
    ) -> dict[str, list[Measurement]]:
        """Each system's `files` of one score a line, which were read among the `others`."""
        parsed = [ScoreFile.parse(self.others[path], path) for path in chain(*files.values())]
        measured = iter(measure_files(parsed, SCORE_NAMES[metric_name] if metric_name else None))
        return {system: [next(measured) for _ in paths] for system, paths in files.items()}
