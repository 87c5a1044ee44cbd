"""Systems as commands name them: one file each, or NAME=GLOB for several runs."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmtkit.analysis.files import parse_scores, read_together
from mmtkit.analysis.metrics import Scoring
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.measurement import Measurement
from mmtkit.core.progress import progress_bar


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
    """Systems' output files, read together with the texts that they must line up with."""

    systems: Mapping[str, Sequence[str]]
    lines: Mapping[str, list[str]]  # by path

    @classmethod
    def read(cls, systems: Mapping[str, Sequence[str]], *texts: str | None) -> "Runs":
        outputs = (path for paths in systems.values() for path in paths)
        return cls(systems, read_together(outputs, filter(None, texts)))

    def measure(
        self, scoring: Scoring, metric_name: str, references: Sequence[str], source: str | None
    ) -> dict[str, list[Measurement]]:
        metric = scoring.metric(metric_name, self.lines[source] if source else None)
        sets = [self.lines[path] for path in references]

        def measured(path: str) -> Measurement:
            with blamed_on(path):
                return metric.measure(self.lines[path], *sets)

        shown = metric_name != "comet"  # which has its own bar
        with progress_bar("Scoring", len(self.systems), show=shown) as bar:
            systems = bar.over(self.systems.items())
            return {name: list(map(measured, paths)) for name, paths in systems}

    def as_scores(self) -> dict[str, list[Measurement]]:
        """Where the files hold one score a line, and not translations."""
        return {
            system: [Measurement.of_scores(parse_scores(self.lines[p], p)) for p in paths]
            for system, paths in self.systems.items()
        }
