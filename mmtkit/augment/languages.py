"""Matching the codes that a model was trained under to those that the user gives."""

from collections.abc import Iterable

from mmtkit.core.languages import same_language


def find_language(code: str, among: Iterable[str]) -> str | None:
    """The one `among` these codes that means the same language. An equal code comes first."""
    matches = [other for other in among if same_language(code, other)]
    if code in matches:
        return code
    return matches[0] if len(matches) == 1 else None
