"""What the models make of a batch of sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image

from mmtkit import analysis, features, models
from mmtkit.core import InputError, Translator, blamed_on
from mmtkit.serve.limits import Refusal
from mmtkit.serve.uploads import Upload

ALTERNATIVES = 5

Answer = list[dict[str, Any]]  # an entry for each model


class Sentence(NamedTuple):
    text: str
    picture: Upload | None = None
    details: bool = False


class Translators:
    """The served models, by name. Only one thread may use them."""

    def __init__(self, by_name: Mapping[str, Translator]) -> None:
        self.by_name: dict[str, Translator] = {
            name: replace(model, in_service=True) if isinstance(model, models.Model) else model
            for name, model in by_name.items()
        }
        if not self.by_name:
            raise InputError("Name at least one model to serve.")
        # A model that cannot read a picture fails now, and no client waits for one to load.
        for name, model in self.by_name.items():
            with blamed_on(name):
                _translate(model, ["."] * 2, [Image.new("RGB", (64, 64))] * 2)

    def check(self, sentence: Sentence) -> None:
        if sentence.picture is None and all(model.uses_images for model in self.by_name.values()):
            raise Refusal(422, "The translation needs a picture. Send one as image.")

    def __call__(self, sentences: Sequence[Sentence]) -> list[Answer]:
        pictures = [s.picture.decode() if s.picture else None for s in sentences]
        answers: list[Answer] = [[] for _ in sentences]
        for name, model in self.by_name.items():
            rows = [row for row, p in enumerate(pictures) if p or not model.uses_images]
            try:
                texts = _translate(
                    model, [sentences[r].text for r in rows], [pictures[r] for r in rows]
                )
            except InputError as error:
                reason = str(error).removeprefix("sentences:1: ")
                raise Refusal(422, f"{name}: {reason}") from None
            found = dict(zip(rows, texts, strict=True))
            for row, (sentence, answer) in enumerate(zip(sentences, answers, strict=True)):
                answer.append({"model": name, "text": found.get(row)})
                if row not in found:
                    answer[-1]["error"] = "This model needs a picture."
                elif sentence.details:
                    answer[-1] |= _details(name, model, sentence.text, pictures[row])
        return answers


def _translate(model: Any, texts: list[str], pictures: list[Image.Image | None]) -> list[str]:
    return model.translate(texts, pictures if model.uses_images else None) if texts else []


def _details(name: str, model: Any, text: str, picture: Image.Image | None) -> dict[str, Any]:
    """Those that this kind of model has."""
    details: dict[str, Any] = {}
    images = [picture] if model.uses_images else None
    if hasattr(model, "nbest"):
        samples = getattr(getattr(model, "search", None), "sample", False)
        (found,) = model.nbest([text], images, 1 if samples else ALTERNATIVES)
        details["alternatives"] = [{"text": each[0], "score": each[1]} for each in found]
    inner = model.model if isinstance(model, models.Reranked) else model
    if isinstance(inner, models.Model):
        details["subwords"] = inner.source.spell(inner.source.encode(text))
    # A reranked model writes what its network's attention does not explain.
    if isinstance(model, models.Model) and model.uses_images and model.images and picture:
        (inspection,) = model.inspect([text], [picture])
        thumbnail = features.thumbnail(picture, model.images.provenance)
        details["attention"] = analysis.attention_data(name, inspection, thumbnail)
    return details
