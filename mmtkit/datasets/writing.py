"""Writing a data set's corpora, so that a second run finishes or confirms the first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.lines import read_lines
from mmtkit.core.manifests import read_json
from mmtkit.core.outputs import already_exists
from mmtkit.core.prefixes import column_paths


def write_corpora(
    folder: Path, corpora: Mapping[str, Corpus], made_by: Mapping[str, Any], *, force: bool
) -> dict[str, Corpus]:
    """Nothing is written if any file would change, unless `force`. Gives the written corpora."""
    for name, corpus in corpora.items():
        for column in [] if force else [*corpus.languages, IMAGES, "json"]:
            for path in filter(Path.exists, column_paths(folder / name, column)):
                if column == "json":
                    same = read_json(path) == {"protected_tokens": [], "made_by": made_by}
                else:
                    same = list(read_lines(path)) == corpus[column]
                if not same:
                    raise already_exists(path, "It differs from what would be written. ")
    for name, corpus in corpora.items():
        corpus.write(folder / name, made_by=made_by, force=True)
    return {name: Corpus.read(folder / name, c.languages) for name, c in corpora.items()}
