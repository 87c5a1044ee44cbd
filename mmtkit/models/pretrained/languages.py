"""Which languages a pre-trained translator knows, and how each family is told them."""

import logging
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

from mmtkit.core import InputError
from mmtkit.core.languages import base_language, same_language
from mmtkit.models.networks.pretrained import Prompt

logger = logging.getLogger(__name__)

# The tokens that name a language: mBART's en_XX, NLLB's eng_Latn, M2M-100's __en__.
_LANGUAGE_TOKEN = re.compile(r"([a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3})|__([a-z]{2,3})__")
_T5_TASK = re.compile(r"translation_(\w+?)_to_(\w+)")
# What T5 was trained on. They serve for a checkpoint that lists no task.
_T5_PREFIXES = {
    ("en", "de"): "translate English to German:",
    ("en", "fr"): "translate English to French:",
    ("en", "ro"): "translate English to Romanian:",
}
# Codes that models use for one written language, and that no standard makes equal.
_SAME_LANGUAGE = {"fil": "tl", "iw": "he", "nb": "no", "pbt": "ps"}


def t5_prompts(config: Any, tokenizer: Any, src: str, tgt: str) -> tuple[Prompt, Prompt]:
    """A sentence before the source says what to do with it."""
    tasks = (getattr(config, "task_specific_params", None) or {}).items()
    listed = {
        (pair[1], pair[2]): task.get("prefix", "")
        for name, task in tasks
        if (pair := _T5_TASK.fullmatch(name))
    }
    prefixes = listed or _T5_PREFIXES
    if not listed:
        logger.warning("This T5 lists no translation task, so it is asked as the first T5 was.")
    for (source, target), prefix in prefixes.items():
        if same_language(src, source) and same_language(tgt, target):
            copying = re.sub(r"(\w+) to \w+", r"\1 to \1", prefix)
            ids = tokenizer([prefix.strip(), copying.strip()], add_special_tokens=False).input_ids
            start = (tokenizer.pad_token_id,)
            return Prompt(tuple(ids[0]), (), start), Prompt(tuple(ids[1]), (), start)
    pairs = ", ".join(f"{source} to {target}" for source, target in prefixes)
    raise InputError(f"It does not translate {src} to {tgt}, only {pairs}.")


def marian_prompts(config: Any, tokenizer: Any, src: str, tgt: str) -> tuple[Prompt, Prompt]:
    """Most know one pair. One with several targets reads a token such as >>deu<< first."""
    tags = {token[2:-2]: token for token in tokenizer.supported_language_codes}
    if not _covers(tokenizer.source_lang, src) or not (tags or _covers(tokenizer.target_lang, tgt)):
        known = f"{tokenizer.source_lang} to {tokenizer.target_lang}"
        raise InputError(f"It does not translate {src} to {tgt}, only {known}.")
    before = [tags[_choose(tgt, tags)]] if tags else []
    start = (config.decoder_start_token_id,)
    return Prompt(tuple(tokenizer.convert_tokens_to_ids(before)), (), start), Prompt((), (), start)


def multilingual_prompts(config: Any, tokenizer: Any, src: str, tgt: str) -> tuple[Prompt, Prompt]:
    """mBART, M2M-100 and NLLB have a token for each language, on both sides."""
    matches = filter(None, map(_LANGUAGE_TOKEN.fullmatch, _all_tokens(tokenizer)))
    codes = sorted({match[1] or match[2] for match in matches})
    source, target, end = _choose(src, codes), _choose(tgt, codes), tokenizer.eos_token_id
    tokenizer.src_lang = source
    around = tokenizer("").input_ids  # an empty sentence shows where the token goes
    before, after = tuple(around[: around.index(end)]), tuple(around[around.index(end) + 1 :])

    def prompt(lang: str) -> Prompt:
        tokenizer.tgt_lang = lang
        (token,) = (id_ for id_ in tokenizer(text_target="").input_ids if id_ != end)
        # The first mBART has the token after a sentence, and starts its decoder with it alone.
        alone = config.model_type == "mbart" and after
        return Prompt(before, after, (token,) if alone else (end, token))

    return prompt(target), prompt(source)


def _all_tokens(tokenizer: Any) -> list[str]:
    """M2M-100 keeps its language tokens outside its vocabulary."""
    outside: Mapping[str, int] = getattr(tokenizer, "lang_token_to_id", {})
    return [*tokenizer.get_vocab(), *outside]


def _choose(lang: str, codes: Collection[str]) -> str:
    """The model's code for a language. A script counts, and a region only for its script."""
    if lang in codes:
        return lang
    wanted = _Language.of(lang)
    kin = {code: own for code in codes if (own := _Language.of(code)).name == wanted.name}
    if wanted.is_specific:
        kin = {code: own for code, own in kin.items() if own.script == wanted.script}
    if len(kin) > 1:  # such as cmn and cmn_Hans
        kin = {
            code: own for code, own in kin.items() if own.is_specific == wanted.is_specific
        } or kin
    if len(kin) == 1:
        return next(iter(kin))
    if kin:
        raise InputError(f"It has several forms of {lang}. Write one of {', '.join(kin)}.")
    nearest = get_close_matches(lang, codes, n=5, cutoff=0)
    raise InputError(f"It does not know the language {lang}. Its nearest: {', '.join(nearest)}.")


class _Language(NamedTuple):
    name: str
    script: str | None  # the one that its code names, or else the likeliest
    is_specific: bool  # its code has a script or a region

    @classmethod
    def of(cls, code: str) -> "_Language":
        import langcodes  # on use, since its tables are slow to load

        base, subtags = base_language(code), re.split("[-_]", code)[1:]
        name = _SAME_LANGUAGE.get(base, base)
        try:
            script = langcodes.Language.get("-".join([name, *subtags])).maximize().script
        except ValueError:
            script = None
        return cls(name, script, bool(subtags))


def _covers(declared: str | None, lang: str) -> bool:
    """Marian declares a code, several such as `de+nl`, or a group whose members it omits."""
    if not declared or declared.isupper() or declared in _language_groups():
        return True
    return _Language.of(lang).name in {_Language.of(c).name for c in re.split("[+_]", declared)}


@cache
def _language_groups() -> frozenset[str]:
    """Such as `gem` for the Germanic languages, and `mul` for many."""
    from langcodes.registry_parser import parse_registry  # on use, since it is slow

    scopes = ("collection", "special")
    return frozenset(entry["Subtag"] for entry in parse_registry() if entry.get("Scope") in scopes)
