"""A search's last step: the table of its trials, and the best settings as a config."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmtkit.analysis import Table, number
from mmtkit.core import MmtkitError, Score
from mmtkit.core.manifests import write_json
from mmtkit.core.outputs import write_bytes
from mmtkit.core.plugins import import_extra
from mmtkit.studies.file_names import BEST, RESULTS, TABLE_TEXT
from mmtkit.studies.results import marked
from mmtkit.studies.runner import Study, stale_notice
from mmtkit.studies.search.trials import Trial
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Training


def write_summary(
    study: Study, steps: Sequence[Step], first: Training, names: Sequence[str], folder: Path
) -> None:
    """`first` is the training of the first trial, and `names` are the settings that vary."""
    statuses = {step: study.settled[step.name] for step in steps}
    trials = {
        marked(step.folder.name, stale=status.state == "stale"): trial
        for step, status in statuses.items()
        if status.has_result and (trial := Trial.read(step.folder))
    }
    scores = {label: Score(**trial.score) for label, trial in trials.items() if trial.score}
    if not scores:
        raise MmtkitError("No trial has a score, so there are no best settings.")
    sign = -1 if next(iter(scores.values())).higher_is_better else 1
    # A trial that repeats another has no seconds, and no model of its own.
    ranked = sorted(scores, key=lambda n: (sign * scores[n].score, trials[n].seconds is None))
    best = ranked[0]

    own = {name: first.value(name) for name in names}
    rows = [
        _row(label, trials[label], scores.get(label), own | trials[label].settings)
        for label in dict.fromkeys([*ranked, *trials])
    ]
    notes = [
        f"On the validation set: {scores[best].signature}. Trial 1 has the config's own settings.",
        "The best of many trials is partly lucky, so confirm it with other seeds.",
        stale_notice(statuses.values()),
    ]
    header = ["Trial", "State", scores[best].name, "Seconds", *names]
    table = Table(header, rows, " ".join(filter(None, notes)))
    for ending in ("md", "tex", "csv"):
        table.write(folder / f"trials.{ending}")
    write_bytes(folder / TABLE_TEXT, f"{table}\n\n".encode())

    fixed = {first.full_name(key): value for key, value in first.overrides.items()}
    settings = fixed | trials[best].settings
    write_bytes(folder / BEST, _config(settings, f"Trial {best}: {scores[best]}").encode())
    results = {
        "best": {"trial": best, "score": asdict(scores[best]), "settings": settings},
        "trials": [{"trial": label, **asdict(trial)} for label, trial in trials.items()],
    }
    write_json(folder / RESULTS, results)


def _row(label: str, trial: Trial, score: Score | None, settings: Mapping[str, Any]) -> list[str]:
    figures = number(score.score if score else None, "#.4g"), number(trial.seconds, ".0f")
    cells = [label, trial.state, *figures]
    for value in settings.values():
        cells.append(number(value, "g") if type(value) in (int, float) else str(value))
    return cells


def _config(settings: Mapping[str, Any], comment: str) -> str:
    sections: dict[str, dict[str, Any]] = {}
    for name, value in settings.items():
        section, key = name.split(".")
        if value is not None:  # TOML cannot say that a setting is off
            sections.setdefault(section, {})[key] = value
    return f"# {' '.join(comment.split())}\n\n{import_extra('tomli_w', 'search').dumps(sections)}"
