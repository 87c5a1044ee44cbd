"""Test sets in the SGM and XML of NIST, IWSLT and WMT.

SGM leaves `&` and `<` bare and has no single root, so no XML parser reads it.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mmtkit.core.errors import InputError
from mmtkit.core.text import is_blank

Role = Literal["src", "ref", "hyp"]
Key = tuple[str, str, int]  # document, segment, and a count where a file uses an id again

_ROLES = {
    **{"srcset": "src", "refset": "ref", "tstset": "hyp"},  # NIST and IWSLT
    **{"src": "src", "ref": "ref", "hyp": "hyp"},  # WMT since 2021
}
_PREFERRED = {"src": ("src",), "ref": ("ref",), "hyp": ("hyp", "ref")}
_XML_START = re.compile(
    r"\s*<(?:\?xml|!doctype|mteval|dataset|(?:src|ref|tst)set)\b", re.IGNORECASE
)
_OTHER_START = re.compile(r"\s*<(?:!--|(?:doc|p|seg)[\s>])", re.IGNORECASE)
_SEGMENT_END = re.compile(r"</seg\s*>", re.IGNORECASE)
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(/?)(seg|doc|tuv|srcset|refset|tstset|src|ref|hyp)(?=[\s/>])([^<>]*)>",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_ESCAPED = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&#?\w+;", re.DOTALL)


class _Segment(NamedTuple):
    text: str
    role: str | None
    language: str | None
    author: tuple[str | None, ...]  # the translator or system
    document: str
    id: str


def is_markup(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if not is_blank(line)), "")
    if _XML_START.match(first):
        return True
    return bool(_OTHER_START.match(first)) and any(map(_SEGMENT_END.search, lines))


def parse_segments(lines: Sequence[str], name: str, role: Role) -> dict[Key, list[str]]:
    """Each segment's text, from each translator or system. WMT's files hold several roles."""
    segments = _of_role(list(_segments("\n".join(lines), name)), name, role)
    if len(languages := {s.language for s in segments if s.language}) > 1:
        raise InputError(
            f"{name} has segments in several languages ({', '.join(sorted(languages))}). "
            "Give a file of one language."
        )
    found: dict[Key, list[str]] = {}
    seen: Counter[tuple] = Counter()
    for segment in segments:
        place = segment.document, segment.id
        seen[segment.author, place] += 1
        found.setdefault((*place, seen[segment.author, place]), []).append(segment.text)
    most = max(map(len, found.values()))
    for (document, number, _), texts in found.items():
        if len(texts) < most:
            raise InputError(
                f"{name} has {most} translations of some segments, but {len(texts)} of segment "
                f"{number} in document {document}. Keep only the translations that are complete."
            )
    return found


def _of_role(segments: list[_Segment], name: str, role: Role) -> list[_Segment]:
    roles = {segment.role for segment in segments}
    if not roles:
        raise InputError(f"{name} is XML without <seg> elements. Give one sentence a line.")
    if len(roles) == 1:
        return segments
    for wanted in _PREFERRED[role]:
        if wanted in roles:
            return [segment for segment in segments if segment.role == wanted]
    raise InputError(f"{name} has no <{role}> elements. Give the file that has them.")


def _segments(text: str, name: str) -> Iterator[_Segment]:
    enclosing: dict[str, dict[str, str]] = {}  # the attributes of the open elements
    position = 0
    while tag := _TAG.search(text, position):
        position = tag.end()
        closes, element, rest = tag[1], (tag[2] or "").lower(), tag[3]
        if closes or not element:
            enclosing.pop(element, None)
            continue
        attributes = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(rest)}
        if element != "seg":
            if not rest.endswith("/"):
                enclosing[element] = attributes
            continue
        content = ""
        if not rest.endswith("/"):
            end = _SEGMENT_END.search(text, position)
            if not end or "<seg " in text[position : end.start()].lower():
                line = text.count("\n", 0, position) + 1
                raise InputError(f"{name}:{line}: this <seg> is never closed. Add its </seg>.")
            content, position = text[position : end.start()], end.end()
        if "testsuite" not in enclosing.get("doc", {}):  # as in sacrebleu: they have no reference
            yield _segment(content, attributes.get("id", ""), enclosing)


def _segment(content: str, id_: str, enclosing: dict[str, dict[str, str]]) -> _Segment:
    inherited = {key: value for found in enclosing.values() for key, value in found.items()}
    document = enclosing.get("doc", {})
    text = _ESCAPED.sub(lambda m: html.unescape(m[0]) if m[1] is None else m[1], content)
    return _Segment(
        " ".join(filter(None, map(str.strip, text.split("\n")))),
        next((_ROLES[element] for element in enclosing if element in _ROLES), None),
        inherited.get("lang"),
        tuple(map(inherited.get, ("refid", "sysid", "translator", "system"))),
        document.get("docid") or document.get("id", ""),
        id_,
    )
