"""What a language code means, for every stage alike."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

# Not codes of any standard, but common as the endings of corpus files.
_NICKNAMES = {"chinese": "zh", "cn": "zh", "jap": "ja", "japanese": "ja", "jp": "ja", "kr": "ko"}


@cache
def base_language(code: str) -> str:
    """The shortest code of the language: `ko` for `KO`, `kor` and `kor_Hang`; `zh` for `cmn`."""
    base = _subtags(code)[0]
    if base in _NICKNAMES or not re.fullmatch("[a-z]{3}", base):
        return _NICKNAMES.get(base, base)
    import langcodes  # on use, since its tables are slow to load

    return _subtags(langcodes.standardize_tag(base, macro=True))[0]


def same_language(first: str, second: str) -> bool:
    """Whether two codes can mean one language: `zh` and `zho_Hant` can, but not `zh_Hans`."""
    if base_language(first) != base_language(second):
        return False
    # A script has four letters and a region two, so subtags of one length are of one kind.
    return all(
        mine == theirs or len(mine) != len(theirs)
        for mine in _subtags(first)[1:]
        for theirs in _subtags(second)[1:]
    )


def find_language(code: str, among: Iterable[str]) -> str | None:
    """The one `among` these codes that means the same language. An equal code comes first."""
    matches = [other for other in among if same_language(code, other)]
    if code in matches:
        return code
    return matches[0] if len(matches) == 1 else None


@cache
def registered_subtags() -> dict[tuple[str, str], dict[str, Any]]:
    """IANA's registry, which langcodes ships, by type and subtag."""
    from langcodes.registry_parser import parse_registry

    entries = (entry for entry in parse_registry() if "Subtag" in entry)
    return {(entry["Type"], entry["Subtag"].lower()): entry for entry in entries}


def _subtags(code: str) -> list[str]:
    return re.split("[-_]", code.lower())
