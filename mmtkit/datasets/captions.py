"""Captioned images as a corpus: from a Conceptual Captions TSV, or from COCO's JSON."""

import zlib
from collections.abc import Container, Iterator
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList
from mmtkit.core.lines import read_lines
from mmtkit.core.manifests import read_json
from mmtkit.core.outputs import StrPath
from mmtkit.core.progress import track
from mmtkit.core.text import is_blank, words
from mmtkit.datasets.dropped import Dropped

NAME_FIELDS = (
    "{name} is the URL's file name, {row} counts from 0, {line} from 1, {crc} is the URL's CRC-32"
)
COCO_FIELDS = "{name} is the file_name, and {id} the number that feature files go by"


def read_conceptual(
    tsv: StrPath, pictures: Container[str], *, lang: str = "en", names: str = "{name}"
) -> Corpus:
    """The rows whose picture is among `pictures`: many of such a file's links are dead.

    `names` says what the downloader called each picture, such as `{row:08d}`.
    """
    captions, ids, dropped, listed = [], [], Dropped(), ImageList([], pictures, str(tsv))
    links: dict[str, int | None] = {}  # each picture's URL, hashed; None if it has several
    for row, (number, caption, link) in enumerate(track(_tsv_rows(tsv), "Reading")):
        file = unquote(link.partition("?")[0].rpartition("/")[2]) if _is_url(link) else link
        crc = zlib.crc32(link.encode())
        name = _named(names, NAME_FIELDS, name=file, row=row, line=row + 1, crc=crc)
        if (id_ := listed.id_of(name)) not in pictures:
            dropped.add("whose picture is not there", f"line {number}, {name!r}")
            continue
        if links.setdefault(id_, hash(link)) != hash(link):
            links[id_] = None
        if is_blank(caption):
            dropped.add("with a blank caption", f"line {number}")
        else:
            captions.append(caption)
            ids.append(id_)
    for id_ in ids:
        if links[id_] is None:
            dropped.add("whose picture could be that of another URL", repr(id_))
    dropped.report(tsv)
    corpus = Corpus.from_columns({lang: captions}, ids, files=[tsv])
    if not (corpus := corpus.subset(row for row, id_ in enumerate(ids) if links[id_] is not None)):
        raise InputError(
            f"No row of {tsv} has its picture in {pictures}. Give their names with --names: "
            f"{NAME_FIELDS}. A file counts as a picture by its extension, such as .jpg."
        )
    return corpus


def _named(names: str, hint: str, **fields: object) -> str:
    try:
        return names.format(**fields)
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"Cannot name pictures by {names!r}. {hint}.") from error


def _tsv_rows(tsv: StrPath) -> Iterator[tuple[int, str, str]]:
    """Each line's number, caption and link. The link may come first, and so may a header."""
    rows = (
        (number, [field.strip() for field in line.split("\t")])
        for number, line in enumerate(read_lines(tsv), 1)
        if not is_blank(line)
    )
    start = list(islice(rows, 2))
    if start and not any(map(_is_url, start[0][1])):
        titles = {"caption", "text", "url"} & {field.lower() for field in start[0][1]}
        start = start[1:] if titles or any(map(_is_url, start[-1][1])) else start
    link_first = bool(start) and _is_url(start[0][1][0])
    for number, fields in chain(start, rows):
        if len(fields) < 2:
            raise InputError(f"{tsv}:{number}: not a caption and a URL, with a tab between.")
        if link_first:
            caption, link = fields[1], fields[0]
        else:  # a caption may hold a tab, and labels may follow the link
            place = next((n for n in range(1, len(fields)) if _is_url(fields[n])), 1)
            caption, link = " ".join(fields[:place]), fields[place]
        yield number, " ".join(words(caption)), link


def _is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def read_coco(
    path: StrPath,
    pictures: Container[str],
    *,
    lang: str = "en",
    names: str = "{name}",
    skip_missing: bool = False,
) -> Corpus:
    """Every caption, with those of an image on consecutive rows. `names` may be `{id}`."""
    content = read_json(Path(path))
    try:
        files = {
            image["id"]: _named(names, COCO_FIELDS, name=image["file_name"], id=image["id"])
            for image in content["images"]
        }
        by_image: dict[object, list[str]] = {key: [] for key in files}
        for annotation in content["annotations"]:
            by_image[annotation["image_id"]].append(" ".join(words(annotation["caption"])))
    except (LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a COCO caption file (at {error}). It needs images with id and "
            "file_name, and annotations with caption and one of those ids as image_id."
        ) from error
    listed = ImageList(files.values(), pictures, str(path))
    captions, ids, dropped = [], [], Dropped()
    for key, texts in by_image.items():
        id_ = listed.id_of(files[key])
        if texts and id_ not in pictures and not skip_missing:
            raise InputError(
                f"{path}: no image {files[key]!r} in {pictures}. Add it, or pass --skip-missing."
            )
        for text in texts:
            if text and id_ in pictures:
                captions.append(text)
                ids.append(id_)
            else:
                reason = "whose picture is not there" if text else "with a blank caption"
                dropped.add(reason, files[key])
    dropped.report(path)
    if not ids:
        raise InputError(f"No caption of {path} has its picture in {pictures}.")
    return Corpus.from_columns({lang: captions}, ids, files=[path])
