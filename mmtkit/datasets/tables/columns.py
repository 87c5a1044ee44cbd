"""Which column of a table holds what."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.languages import base_language, registered_subtags, same_language
from mmtkit.core.prefixes import is_language_ending
from mmtkit.core.sequences import as_strings
from mmtkit.datasets.tables.cells import Table

logger = logging.getLogger(__name__)

IMAGE, PASSED_OVER = "image", "-"
# A box is given by its top left corner, and either its size or its opposite corner.
BY_SIZE, BY_CORNERS = ("x", "y", "width", "height"), ("x", "y", "x2", "y2")
BOX = tuple(dict.fromkeys(BY_SIZE + BY_CORNERS))

_TITLES_SHOWN = 30
_CORNER_TITLE = re.compile(r"(?:^|[\W_])(?:[xy]_?(?:[12]|max)|max_?[xy]|right|bottom)$", re.I)


class Columns:
    """The user's names for a table's columns: all in order, or some with their titles."""

    def __init__(self, columns: str | Sequence[str] | Mapping[str, str | int]) -> None:
        if isinstance(columns, Mapping):
            entries = [f"{name}={title}" for name, title in columns.items()]
        elif isinstance(columns, str):
            entries = columns.split(",")
        else:
            entries = as_strings("columns", columns)
        pairs = [[part.strip() for part in entry.split("=", 1)] for entry in entries]
        self.in_order = [name for name, *_ in pairs]
        self.names = [name for name in self.in_order if name != PASSED_OVER]
        self.languages = [name for name in self.names if name not in (IMAGE, *BOX)]
        self.box = tuple(name for name in BOX if name in self.names)
        self._titles = {name: title[0] for name, *title in pairs if title and name != PASSED_OVER}
        self._check()

    def _check(self) -> None:
        for name in self.languages:
            if not is_language_ending(name):
                problem = unknown_name("column", name, [IMAGE, *BOX, PASSED_OVER])
                raise InputError(
                    f"{problem} Or give a language by its code, as in en or en=English."
                )
        if not self.names:
            raise InputError("Name at least one column: a language, or image.")
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise InputError(f"Two columns are named {twice[0]}. Write - for one to pass over.")
        if self.box and not (IMAGE in self.names and self.box in (BY_SIZE, BY_CORNERS)):
            raise InputError(
                "A box needs all of the columns image, x, y, width and height, "
                "or x2 and y2 in place of the last two."
            )

    @property
    def need_titles(self) -> bool:
        return any(not title.isdecimal() for title in self._titles.values())

    def among(self, titles: Sequence[str]) -> dict[str, int]:
        """The place of each column that has its title among these."""
        places = {name: self._matches(name, titles) for name in self.names}
        return {name: found[0] for name, found in places.items() if found}

    def _matches(self, name: str, titles: Sequence[str]) -> list[int]:
        """An equal title comes first. `en` also finds `translation.en`, `eng` and `English`."""
        wanted = self._titles.get(name, name)
        if equal := [place for place, title in enumerate(titles) if title == wanted]:
            return equal
        if name in self._titles:
            return [n for n, title in enumerate(titles) if title.lower() == wanted.lower()]
        ends = (title.rpartition(".")[2].lower() for title in titles)
        return [place for place, end in enumerate(ends) if _means(end, name)]

    def given_places(self) -> dict[str, int]:
        """The places, counted from 0, where no title tells them."""
        if self._titles:
            return {name: int(t) - 1 for name, t in self._titles.items() if t.isdecimal()}
        return {name: place for place, name in enumerate(self.in_order) if name != PASSED_OVER}

    def places(self, table: Table) -> dict[str, int]:
        """Each name's column, counted from 0."""
        places = self._find_places(table)
        for name, place in places.items():
            if (other := next(n for n in places if places[n] == place)) != name:
                raise InputError(
                    f"{table.name}: {other} and {name} are both column {place + 1}. "
                    f"{_described(table)} Give each its own."
                )
            title = table.titles[place] if table.titles and place < len(table.titles) else ""
            if name in ("width", "height") and _CORNER_TITLE.search(title):
                raise InputError(
                    f"{table.name}: {title!r} is the title of a box's corner, and not of its "
                    f"{name}. In --columns, write x2 and y2 in place of width and height."
                )
        return places

    def _find_places(self, table: Table) -> dict[str, int]:
        """By title where all have one, and else in order."""
        titles = table.titles or []
        found = self.among(titles)
        for name in found:
            if len(self._matches(name, titles)) > 1:
                raise InputError(
                    f"{table.name}: several columns could be {name}. {_described(table)} "
                    f"Choose one by its title or number, as in {name}={found[name] + 1}."
                )
        if len(found) == len(self.names):
            return found
        if self._titles:
            places = self.given_places() | found
            for name in self.names:
                if not 0 <= places.get(name, -1) < table.width:
                    title = self._titles.get(name, name)
                    raise InputError(f"{table.name} has no column {title!r}. {_described(table)}")
            return places
        places = self.given_places()
        misplaced = [name for name in found if found[name] != places[name]]
        if misplaced or len(self.in_order) != table.width:
            problem = f"{misplaced[0]} in another place" if misplaced else len(self.in_order)
            raise InputError(
                f"{table.name}: {_described(table)} But --columns names {problem}. Name each in "
                "order, with - for one to pass over, or choose by title or number, as in en=2."
            )
        if titles:
            taken = ", ".join(f"{name} is {titles[place]!r}" for name, place in places.items())
            logger.info(f"{table.name}: by their order, {taken}.")
        return places


def _means(title: str, name: str) -> bool:
    if title == name.lower() or name in (IMAGE, *BOX):
        return title == name.lower()
    if is_language_ending(title):
        return same_language(title, name)
    return title in english_names([name])


def english_names(languages: Iterable[str]) -> set[str]:
    """In lower case: `german` for `de`."""
    entries = (registered_subtags().get(("language", base_language(code))) for code in languages)
    names = (name for entry in entries if entry for name in entry["Description"])
    return {re.sub(r" \(.*", "", name).lower() for name in names}


def _described(table: Table) -> str:
    count = "1 column" if table.width == 1 else f"{table.width} columns"
    if table.separator is not None and table.width > 1:
        count += f", with {table.separator!r} between"
    if table.titles:
        return f"It has {count}: {', '.join(table.titles[:_TITLES_SHOWN])}."
    number, cells = table.rows[0]
    start = f"It has {count}, and line {number} is {str(cells)[:200]}."
    return f"{start} If it has another separator, give --separator." if table.width == 1 else start
