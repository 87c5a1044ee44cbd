"""Captioned images as a corpus: from a Conceptual Captions TSV, or from COCO's JSON."""

import zlib
from posixpath import basename

from mmtkit.core.arguments import as_images, as_path
from mmtkit.core.corpus import Corpus, Known
from mmtkit.core.errors import InputError
from mmtkit.core.images import find_id, no_such_image
from mmtkit.core.manifests import read_json
from mmtkit.core.outputs import StrPath
from mmtkit.core.progress import track
from mmtkit.core.text import is_blank, words
from mmtkit.datasets.caption_tables import CaptionTable
from mmtkit.datasets.dropped import Dropped

NAME_FIELDS = (
    "{name} is the file name that the table or else the URL gives, {row} counts from 0, "
    "{line} from 1, {crc} is the URL's CRC-32"
)
COCO_FIELDS = (
    "{name} is the file_name, {base} that without its folders, and {id} the number that feature "
    "files go by"
)
VTLM_LANGUAGES = ("en", "de")


def read_conceptual(
    tsv: StrPath, pictures: Known, *, lang: str | None = None, names: str = "{name}"
) -> Corpus:
    """The rows whose picture is among `pictures`: many of such a file's links are dead.

    `names` says what the downloader called each picture, such as `{row:08d}`. One column of
    captions is in `lang`, by default English. Of VTLM's two, English and German, `lang` chooses
    one, or names both, as `en,ja`.
    """
    as_path("tsv", tsv)
    pictures, table = as_images("pictures", pictures), CaptionTable(tsv)
    columns = _caption_columns(tsv, table.captions, lang)
    texts: dict[str, list[str]] = {language: [] for language in columns}
    ids, dropped = [], Dropped()
    links: dict[str, int | None] = {}  # each picture's URL, hashed; None if it has several
    for row, (number, file, link, captions) in enumerate(track(table.rows(), "Reading")):
        crc = zlib.crc32(link.encode())
        name = _named(names, NAME_FIELDS, name=file, row=row, line=row + 1, crc=crc)
        if (id_ := find_id(name, pictures)) is None:
            dropped.add("whose picture is not there", f"line {number}, {name!r}")
            continue
        if links.setdefault(id_, hash(link)) != hash(link):
            links[id_] = None
        if any(is_blank(captions[column]) for column in columns.values()):
            dropped.add("with a blank caption", f"line {number}")
            continue
        for language, column in columns.items():
            texts[language].append(captions[column])
        ids.append(id_)
    for id_ in ids:
        if links[id_] is None:
            dropped.add("whose picture could be that of another URL", repr(id_))
    dropped.report(tsv)
    corpus = Corpus.from_columns(texts, ids, files=[tsv])
    if not (corpus := corpus.subset(row for row, id_ in enumerate(ids) if links[id_] is not None)):
        raise InputError(
            f"No row of {tsv} has its picture in {pictures}. Give their names with --names: "
            f"{NAME_FIELDS}."
        )
    return corpus


def _caption_columns(tsv: StrPath, count: int, lang: str | None) -> dict[str, int]:
    """For each language to write, its place among a row's `count` captions."""
    if not isinstance(lang, str | None):
        raise InputError(f"lang must be a string, and not this {type(lang).__name__}.")
    languages = words(lang.replace(",", " ")) if lang else VTLM_LANGUAGES[:count]
    if len(set(languages)) == len(languages) == count:
        return {language: column for column, language in enumerate(languages)}
    if count == len(VTLM_LANGUAGES) and lang in VTLM_LANGUAGES:
        return {lang: VTLM_LANGUAGES.index(lang)}
    raise InputError(
        f"{tsv} has captions in {count} of its columns. Give --lang a language for each, in "
        "order, with commas between."
    )


def _named(names: str, hint: str, **fields: object) -> str:
    try:
        return names.format(**fields)
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"Cannot name pictures by {names!r}. {hint}.") from error


def read_coco(
    path: StrPath,
    pictures: Known,
    *,
    lang: str = "en",
    names: str = "{name}",
    skip_missing: bool = False,
) -> Corpus:
    """Every caption, with those of an image on consecutive rows. `names` may be `{id}`."""
    content, pictures = read_json(as_path("path", path)), as_images("pictures", pictures)
    try:
        files = {}
        for image in content["images"]:
            file, key = image["file_name"], image["id"]
            files[key] = _named(names, COCO_FIELDS, name=file, base=basename(file), id=key)
        by_image: dict[object, list[str]] = {key: [] for key in files}
        for annotation in content["annotations"]:
            by_image[annotation["image_id"]].append(" ".join(words(annotation["caption"])))
    except (LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a COCO caption file (at {error}). It needs images with id and "
            "file_name, and annotations with caption and one of those ids as image_id."
        ) from error
    captions, ids, dropped = [], [], Dropped()
    for key, texts in by_image.items():
        id_ = find_id(files[key], pictures)
        if texts and id_ is None and not skip_missing:
            problem = no_such_image(files[key], pictures, "Add it, or pass --skip-missing.")
            raise InputError(f"{path}: {problem}")
        for text in texts:
            if text and id_:
                captions.append(text)
                ids.append(id_)
            else:
                reason = "whose picture is not there" if text else "with a blank caption"
                dropped.add(reason, files[key])
    dropped.report(path)
    if not ids:
        raise InputError(f"No caption of {path} has its picture in {pictures}.")
    return Corpus.from_columns({lang: captions}, ids, files=[path])
