"""Steps by name, such as `moses:de` and `bpe:CODES`, on the command line and in saved folders."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.languages import base_language
from mmtkit.core.plugins import class_path, import_saved_class
from mmtkit.core.protocols import Segmenter
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.japanese import KyTea, MeCab
from mmtkit.tokenize.joiners import Joiners
from mmtkit.tokenize.moses import GENERIC, Lower, Moses, Normalize, Unaccent, moses_languages
from mmtkit.tokenize.sentence_piece import SentencePiece

_STEPS: dict[str, tuple[str, Callable[..., Segmenter]]] = {
    "joiners": ("joiners", Joiners),
    "joiners-mecab": ("joiners-mecab", lambda: Joiners(mecab=True)),
    "lower": ("lower", Lower),
    "unaccent": ("unaccent", Unaccent),
    "normalize": ("normalize:LANG", Normalize),
    "moses": ("moses:LANG", Moses),
    "moses-escaped": ("moses-escaped:LANG", lambda lang: Moses(lang, escape=True)),
    "mecab": ("mecab[:DICT_DIR]", MeCab),
    "kytea": ("kytea:MODEL", KyTea),
    "bpe": ("bpe:CODES", Bpe.load),
    "sentencepiece": ("sentencepiece:MODEL", SentencePiece.load),
}
STEPS_WITH_A_FILE = {MeCab: "mecab", KyTea: "kytea", Bpe: "bpe", SentencePiece: "sentencepiece"}

STEP_FORMS = ", ".join(form for form, _ in _STEPS.values())


def parse_step(spec: str) -> Segmenter:
    name, _, argument = spec.partition(":")
    if name not in _STEPS:
        raise unknown_name("step", name, _STEPS)
    form, make = _STEPS[name]
    if "[" not in form and bool(argument) != (":" in form):
        raise InputError(f"The step {spec!r} must have the form {form}.")
    # A shell does not expand the ~ in bpe:~/codes.
    return make(str(Path(argument).expanduser())) if argument else make()


def lossless_steps(lang: str) -> list[str]:
    """The default steps from raw text to words, which can always be undone."""
    return ["joiners-mecab" if base_language(lang) == "ja" else "joiners"]


def word_steps(lang: str, *, normalize: bool = False) -> list[str]:
    """The papers' steps from raw text to words: MeCab for Japanese, else Moses."""
    lang = base_language(lang)
    if lang == "ja":
        return ["mecab"]
    lang = lang if lang in moses_languages() else GENERIC
    return [f"normalize:{lang}"] * normalize + [f"moses:{lang}"]


def multi30k_steps(lang: str) -> list[str]:
    """The steps behind Multi30k's tokenised files, on which its published scores are measured."""
    return ["lower", f"normalize:{lang}", f"moses-escaped:{lang}"]


def step_name(step: Any) -> str:
    """As on the command line, but without a file."""
    kind = type(step)
    if kind is Joiners:
        return "joiners-mecab" if step.mecab else "joiners"
    if kind is Lower:
        return "lower"
    if kind is Unaccent:
        return "unaccent"
    if kind is Normalize:
        return f"normalize:{step.lang}"
    if kind is Moses:
        return f"{'moses-escaped' if step.escape else 'moses'}:{step.lang}"
    return STEPS_WITH_A_FILE.get(kind) or class_path(kind)


def save_step(step: Any, folder: Path, position: int) -> dict[str, str]:
    """Write the step's file, if it has one, and return the entry that `load_step` reads."""
    kind = type(step)
    has_no_file = kind in (Joiners, Lower, Unaccent, Normalize, Moses)
    if has_no_file or (kind is MeCab and step.dictionary is None):
        return {"step": step_name(step)}
    if name := STEPS_WITH_A_FILE.get(kind):
        entry = {"step": name, "file": f"{position}.{name}"}
    elif hasattr(kind, "save") and hasattr(kind, "load"):
        entry = {"class": class_path(kind), "file": f"{position}.{kind.__name__}"}
    elif inspect.signature(kind).parameters:
        raise InputError(
            f"{kind.__name__} takes arguments, so to be saved it needs a method save(path) "
            "and a class method load(path)."
        )
    else:
        return {"class": class_path(kind)}
    step.save(folder / entry["file"])
    return entry


def load_step(entry: dict[str, str], folder: Path, user_modules: Collection[str]) -> Segmenter:
    file = folder.absolute() / Path(entry["file"]).name if "file" in entry else None
    if "class" in entry:
        kind = import_saved_class(entry["class"], user_modules)
        return kind.load(file) if file else kind()
    if "step" not in entry:
        raise InputError(f"{folder} has a step without a name. Copy the folder again.")
    return parse_step(f"{entry['step']}:{file}" if file else entry["step"])
