"""Refusing a Python argument of the wrong type, by its name."""

from numbers import Integral, Real
from typing import Any

from mmtkit.core import arguments as core_arguments
from mmtkit.core.corpus import Corpus
from mmtkit.core.protocols import Captioner, PictureMatcher, Scorer, Translator

_WANTED: dict[Any, str] = {
    str: "a string",
    Integral: "a whole number",
    Real: "a number",
    Corpus: "a Corpus, such as Corpus.read(prefix, languages)",
    Translator: "a Translator, such as models.load(folder)",
    Scorer: "a Scorer, such as models.load(folder)",
    PictureMatcher: "a PictureMatcher, such as features.make_matcher('siglip2')",
    Captioner: "a Captioner, such as models.load_captioner(folder)",
}


def check_type(kind: Any, *, optional: bool = False, **arguments: Any) -> None:
    """Each of the `arguments` must be of this `kind` or, if they are `optional`, None."""
    for name, value in arguments.items():
        if value is not None or not optional:
            core_arguments.check_type(name, value, kind, _WANTED[kind])
