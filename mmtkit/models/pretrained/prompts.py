"""What a chat model is asked, and the text that its template makes of that."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mmtkit.core import InputError, unknown_name, words
from mmtkit.core.arguments import check_type
from mmtkit.core.languages import base_language, registered_subtags
from mmtkit.models.tokenizer import composed

DEFAULT_PROMPT = "Translate this {src} sentence into {tgt}. Write only the translation.\n{text}"

_FIELD = re.compile(r"\{(\w+)\}")
_JOINER = "\u2060"  # invisible; inside a special token, it leaves ordinary text
_REPLY = "REPLYOFTHEMODEL"


@dataclass(frozen=True)
class Prompt:
    """In `template`, {text} is the sentence, and {src} and {tgt} are the languages' names."""

    template: str
    src: str
    tgt: str

    def __post_init__(self) -> None:
        check_type("prompt", self.template, str, "a string")
        if "{text}" not in self.template:
            raise InputError(
                "The prompt must have {text} where the sentence goes, as in "
                "'Translate into {tgt}: {text}'."
            )
        self.fill("")

    def fill(self, sentence: str) -> str:
        """In one pass, so that braces in the sentence stay as they are."""

        def value(field: re.Match[str]) -> str:
            if field[1] not in ("text", "src", "tgt"):
                raise unknown_name("field of the prompt", field[0], ["{text}", "{src}", "{tgt}"])
            if field[1] == "text":
                return one_line(sentence)
            return language_name(self.src if field[1] == "src" else self.tgt)

        return _FIELD.sub(value, self.template)


@dataclass(frozen=True)
class ChatFormat:
    """A model's chat template. No text that goes into it can spell a special token."""

    processor: Any

    def question(self, text: str, *, picture: bool) -> str:
        """All that comes before the model's reply."""
        return self._render([self._user(text, picture)], add_generation_prompt=True)

    def reply(self, text: str) -> str:
        """What follows `question` if the model answers `text`, up to the token that ends it."""
        opening, end = self._around_reply
        return opening + self._as_text(one_line(text)) + end

    @property
    def end_id(self) -> int:
        return self.processor.tokenizer.convert_tokens_to_ids(self._around_reply[1])

    def decode(self, ids: list[int]) -> str:
        text = self.processor.tokenizer.decode(ids, skip_special_tokens=True)
        return one_line(text.replace(f"<{_JOINER}", "<").replace(f"[{_JOINER}", "["))

    def _user(self, text: str, picture: bool) -> dict[str, Any]:
        content = [{"type": "image"}] if picture else []
        content.append({"type": "text", "text": self._as_text(text)})
        return {"role": "user", "content": content}

    def _render(self, messages: list[dict[str, Any]], **options: bool) -> str:
        return self.processor.apply_chat_template(messages, tokenize=False, **options)

    def _as_text(self, text: str) -> str:
        return self._special.sub(lambda token: token[0][0] + _JOINER + token[0][1:], text)

    @cached_property
    def _special(self) -> re.Pattern[str]:
        tokenizer = self.processor.tokenizer
        added = tokenizer.added_tokens_decoder.values()
        tokens = {token.content for token in added if token.special}
        tokens.update(tokenizer.all_special_tokens)
        # A processor looks for its own markers in the text, whether or not they are special.
        tokens.update(
            str(value)
            for name, value in vars(self.processor).items()
            if name.endswith("_token") and value
        )
        return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))

    @cached_property
    def _around_reply(self) -> tuple[str, str]:
        """What the template writes between the question and the reply, and the reply's end."""
        answer = {"role": "assistant", "content": [{"type": "text", "text": _REPLY}]}
        before, _, after = self._render([self._user("?", False), answer]).partition(_REPLY)
        question = self.question("?", picture=False)
        opening = before.removeprefix(question) if before.startswith(question) else ""
        end = self._special.search(after)
        return opening, end[0] if end else self.processor.tokenizer.eos_token


def one_line(text: str) -> str:
    return " ".join(words(composed(text)))


def language_name(code: str) -> str:
    """In English: `German` for `de` or `deu_Latn`, and `Portuguese (Brazil)` for `pt-BR`."""
    subtags = registered_subtags()
    entry = subtags.get(("language", base_language(code)))
    if entry is None:
        raise InputError(
            f"{code!r} is no language code. Give one such as de, or a prompt that names the "
            "languages itself, without {src} and {tgt}."
        )
    name = re.sub(r" \(.*", "", entry["Description"][0])  # as in `Swahili (macrolanguage)`
    variants = [
        subtags[kind, subtag]["Description"][0]
        for subtag in re.split("[-_]", code.lower())[1:]
        for kind in ("script", "region")
        if (kind, subtag) in subtags and subtag != entry.get("Suppress-Script", "").lower()
    ]
    return f"{name} ({', '.join(variants)})" if variants else name
