"""How well a text fits a picture, by SigLIP 2, whose text half reads many languages."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image

from mmtkit.core.hardware import Precision
from mmtkit.core.plugins import import_extra
from mmtkit.core.sequences import as_list, as_strings, check_lists, chunks
from mmtkit.features.encoders import (
    SIGLIP2,
    Encoder,
    PlacedNetwork,
    downloading,
    load_siglip,
    siglip_encoder,
)
from mmtkit.features.pictures import content_digest, read_picture

# What stands for "just any picture": the mean of the unit vectors of 1,000 of Multi30k's training
# photographs. benchmarks/mean_picture.py makes it.
MEAN_PICTURE = Path(__file__).with_name("siglip2-mean-picture.txt")

TEXT_TOKENS = 64  # it was trained on texts padded to this length, and attends to the padding
BATCH_SIZE = 32
REMEMBERED = 50_000  # vectors of each kind, at 3 kB each

T = TypeVar("T")
Vectors = NDArray[np.float32]


class Siglip2Matcher:
    """A PictureMatcher. It loads its weights when they are first needed."""

    def __init__(self, device: str = "auto", precision: Precision = "auto") -> None:
        self._device, self._precision = device, precision
        self._texts: LRUCache[str, Vectors] = LRUCache(REMEMBERED)
        self._pictures: LRUCache[str, Vectors] = LRUCache(REMEMBERED)

    def fit(self, texts: Sequence[str], pictures: Sequence[Image.Image]) -> NDArray[np.float32]:
        """For each pair, SigLIP's logit, less that of the text and the mean picture."""
        texts, pictures = as_strings("texts", texts), as_list("pictures", pictures)
        check_lists(texts=texts, pictures=pictures)
        if not texts:
            return np.zeros(0, np.float32)
        particular = self.picture_vectors(pictures) - self._mean_picture  # (pairs, dim)
        scale = self._model.logit_scale.exp().item()
        return scale * (self.text_vectors(texts) * particular).sum(1)

    def text_vectors(self, texts: Sequence[str]) -> Vectors:
        """(texts, dim), of unit length. Only a text's first 63 tokens count."""
        keys = [text.lower() for text in texts]  # as in its training
        return _remembered(keys, {key: key for key in keys}, self._texts, self._embed_texts)

    def picture_vectors(self, pictures: Sequence[Image.Image]) -> Vectors:
        """(pictures, dim), of unit length."""
        distinct = {id(picture): picture for picture in pictures}
        digests = {key: content_digest(picture) for key, picture in distinct.items()}
        keys = [digests[id(picture)] for picture in pictures]
        by_key = dict(zip(keys, pictures, strict=True))
        return _remembered(keys, by_key, self._pictures, self._embed_pictures)

    def describe(self) -> dict[str, Any]:
        return {"matcher": "siglip2", "weights": SIGLIP2}

    @torch.inference_mode()
    def _embed_texts(self, texts: list[str]) -> NDArray[np.floating]:
        ids = self._tokenizer(
            texts, padding="max_length", truncation=True, max_length=TEXT_TOKENS
        ).input_ids
        network = self._text_network
        ids = torch.tensor(ids, device=network.device)
        with network.autocast():
            return network.module(input_ids=ids).pooler_output.float().cpu().numpy()

    def _embed_pictures(self, pictures: list[Image.Image]) -> NDArray[np.floating]:
        encoder = self._picture_encoder
        return encoder(np.stack([encoder.framing(read_picture(p)) for p in pictures]))[:, 0, 0]

    @cached_property
    def _model(self) -> Any:
        return load_siglip("siglip2")

    @cached_property
    def _picture_encoder(self) -> Encoder:
        return siglip_encoder("siglip2", self._model, self._device, self._precision)

    @cached_property
    def _text_network(self) -> PlacedNetwork:
        return PlacedNetwork(self._model.text_model, self._device, self._precision)

    @cached_property
    def _tokenizer(self) -> Any:
        with downloading("siglip2"):
            return import_extra("transformers", "vision").AutoTokenizer.from_pretrained(SIGLIP2)

    @cached_property
    def _mean_picture(self) -> Vectors:
        return np.loadtxt(MEAN_PICTURE, dtype=np.float32).ravel()


def _remembered(
    keys: Sequence[str],
    items: Mapping[str, T],
    memory: MutableMapping[str, Vectors],
    embed: Callable[[list[T]], NDArray[np.floating]],
) -> Vectors:
    """The unit vector of each key's item. Only those that `memory` lacks are embedded."""
    found = {key: memory[key] for key in items if key in memory}
    for new in chunks([key for key in items if key not in found], BATCH_SIZE):
        vectors = embed([items[key] for key in new]).astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        found.update(zip(new, vectors, strict=True))
    memory.update(found)
    return np.stack([found[key] for key in keys])
