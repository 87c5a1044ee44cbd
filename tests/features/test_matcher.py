"""The siglip2 matcher, with its real weights."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from mmtkit.core import PictureMatcher
from mmtkit.features.encoders import SIGLIP2
from mmtkit.features.siglip_matcher import MEAN_PICTURE, Siglip2Matcher

RED, BLUE = (Image.new("RGB", (60, 40), colour) for colour in ("red", "blue"))


@pytest.fixture(scope="module")
def matcher():
    return Siglip2Matcher("cpu", "float32")


def test_a_fit_is_the_librarys_logit_less_that_of_the_mean_picture(matcher):
    texts, pictures = ["Die Farbe Rot", "la couleur bleue"], [RED, BLUE]
    inputs = transformers.AutoProcessor.from_pretrained(SIGLIP2)(
        text=[text.lower() for text in texts],
        images=pictures,
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    with torch.inference_mode():
        library = matcher._model  # it is transformers' own, and too large to load twice
        output = library(**inputs)
        mean = torch.tensor(np.loadtxt(MEAN_PICTURE).ravel()).float()
        usual = library.logit_scale.exp() * output.text_embeds @ mean + library.logit_bias
    found = matcher.fit([text for text in texts for _ in pictures], pictures * 2).reshape(2, 2)
    assert found == pytest.approx((output.logits_per_text - usual[:, None]).numpy(), abs=0.02)
    assert found.argmax(0).tolist() == [0, 1]
    assert isinstance(matcher, PictureMatcher)


def test_nothing_is_embedded_twice(matcher, monkeypatch):
    long = "ein sehr langer Satz " * 30
    before = matcher.fit(["Rot", long], [RED, BLUE])
    monkeypatch.setattr(matcher, "_embed_texts", None)
    monkeypatch.setattr(matcher, "_embed_pictures", None)
    assert matcher.fit([long, "rot"], [BLUE.copy(), RED.copy()]).tolist() == before[::-1].tolist()
    assert matcher.fit([], []).shape == (0,)
