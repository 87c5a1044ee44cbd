"""Downloading the text and image lists of Multi30k (Elliott et al., 2016), as corpora."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pooch
import requests

from mmtkit.core.arguments import as_path
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError, MmtkitError, unknown_name
from mmtkit.core.lines import read_aligned
from mmtkit.core.outputs import StrPath, claim_folder
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_strings
from mmtkit.datasets.writing import write_corpora

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
URL = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}/"
REGISTRY = Path(__file__).with_name("multi30k.registry")  # each file's SHA-256 at that commit
PHOTOGRAPHS = (
    "The photographs are not included. Ask for Flickr30k's at "
    "https://shannon.cs.illinois.edu/DenotationGraph/; for those of the later test sets, see "
    "https://github.com/multi30k/dataset."
)

LANGUAGES = ("en", "de", "fr", "cs")
# Our name for each corpus, and theirs. Task 1 is translations; task 2, independent captions.
_TRANSLATIONS = {
    "train": "train",
    "val": "val",
    "test2016": "test_2016_flickr",
    "test2017": "test_2017_flickr",
    "mscoco": "test_2017_mscoco",
    "test2018": "test_2018_flickr",
}
_CAPTIONS = {"captions/train": "train", "captions/val": "val", "captions/test2016": "test_2016"}
CORPORA = (*_TRANSLATIONS, *_CAPTIONS)

Files = dict[str, list[str]]  # by column: the files whose lines take turns in it


def download_multi30k(
    out: StrPath,
    *,
    corpora: Collection[str] = (),
    languages: Collection[str] = (),
    url: str = URL,
    force: bool = False,
) -> dict[str, Corpus]:
    """Write the `corpora` in the `languages`, by default all, under `out`.

    The files as published stay in `out/upstream`, so the same call again fetches only the rest.
    """
    corpora, languages = as_strings("corpora", corpora), as_strings("languages", languages)
    for kind, given, known in [("corpus", corpora, CORPORA), ("language", languages, LANGUAGES)]:
        if strays := set(given) - set(known):
            raise unknown_name(kind, min(strays), known)
    if not str(url).startswith(("http://", "https://")):
        raise InputError(f"The URL {url!r} must start with https:// or http://.")
    folder = as_path("out", out)
    server = pooch.create(folder / "upstream", url.rstrip("/") + "/", retry_if_failed=1)
    server.load_registry(REGISTRY)
    plan = dict(_plan(corpora or CORPORA, languages or LANGUAGES, server.registry))
    if not plan:
        raise InputError(f"Multi30k has no {', '.join(corpora)} in {', '.join(languages)}.")
    with claim_folder(folder):
        wanted = [name for files in plan.values() for names in files.values() for name in names]
        for name in track(dict.fromkeys(wanted), "Downloading", len(set(wanted))):
            _fetch(server, name)
        found = {name: _read(folder / "upstream", files) for name, files in plan.items()}
        return write_corpora(folder, found, {"dataset": "multi30k", "commit": COMMIT}, force=force)


def _plan(
    corpora: Collection[str], languages: Collection[str], published: Collection[str]
) -> Iterator[tuple[str, Files]]:
    for name in corpora:
        if theirs := _TRANSLATIONS.get(name):
            texts = {lang: [f"data/task1/raw/{theirs}.{lang}.gz"] for lang in languages}
            images = [f"data/task1/image_splits/{theirs}.txt"]
        else:
            theirs, five = _CAPTIONS[name], range(1, 6)
            texts = {k: [f"data/task2/raw/{theirs}.{n}.{k}.gz" for n in five] for k in languages}
            images = [f"data/task2/image_splits/{theirs}_images.txt"] * len(five)
        if texts := {lang: files for lang, files in texts.items() if files[0] in published}:
            yield name, texts | {IMAGES: images}


def _fetch(server: pooch.Pooch, name: str) -> None:
    try:
        server.fetch(name)
    except requests.RequestException as error:
        raise MmtkitError(
            f"Cannot download {server.get_url(name)}: {error}. "
            "Run the command again to go on; what has arrived is kept."
        ) from error
    except ValueError as error:
        raise MmtkitError(
            f"{server.get_url(name)} is not the published file: its checksum differs, so it was "
            "not kept. Run the command again, or try another --url."
        ) from error


def _read(folder: Path, files: Files) -> Corpus:
    names = [name for own in files.values() for name in own]
    lines = dict(zip(names, read_aligned([folder / name for name in names]), strict=True))
    columns = {
        column: [line for row in zip(*(lines[name] for name in own), strict=True) for line in row]
        for column, own in files.items()
    }
    images = columns.pop(IMAGES)
    return Corpus.from_columns(columns, images)
