"""Training logs, as the learning curves read them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines
from mmtkit.core.outputs import StrPath

Log = Sequence[Mapping[str, Any]]


def read_log(path: StrPath) -> list[dict[str, Any]]:
    """A training log: one JSON object a line, with `event`, `step`, and `loss` or `bleu`."""
    as_path("path", path)
    entries = []
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                entry = json.loads(line)
                figures = {key: float(entry[key]) for key in ("loss", "bleu") if key in entry}
                entries.append({"event": entry["event"], "step": int(entry["step"]), **figures})
            except (ValueError, TypeError, KeyError):
                raise InputError(
                    f"{path}:{number}: not a line of a training log, such as "
                    '{"event": "valid", "step": 300, "loss": 2.4, "bleu": 27.9}.'
                ) from None
    return entries
