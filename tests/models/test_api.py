"""The Python calls: their keywords, their tokenizers, and what they leave alone."""

import inspect
import re
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from mmtkit import models
from mmtkit.core import InputError
from mmtkit.models.kernels import allocator
from mmtkit.models.networks import Batch, Sizes, Transformer, TransformerSettings
from mmtkit.models.training.fit import Options
from tests.support import run, train_tiny

TRAININGS = [models.train, models.train_captioner, models.pretrain]


def parameters(function):
    return inspect.signature(function).parameters


@pytest.mark.parametrize("function", [*TRAININGS, models.load])
def test_a_typo_is_refused_before_any_work(function):
    with pytest.raises(TypeError, match="unexpected keyword argument 'sead'"):
        function(None, sead=2)


def test_a_typo_is_refused_by_every_loader(scene_model):
    with pytest.raises(InputError, match="Did you mean 'beam'"):
        models.load_captioner(scene_model("object-relation"), beem=2)


@pytest.mark.parametrize("function", [models.train, models.load])
def test_each_keyword_is_documented(function):
    assert re.findall(r"^ {8}(\w+): ", function.__doc__, re.M) == list(parameters(function))


def test_the_trainings_share_their_keywords_and_defaults():
    shared = {field.name for field in fields(Options)} - {"captions", "cross_attention"}
    shared.remove("valid_metric")  # perplexity judges pre-training
    first, *others = ({name: parameters(f)[name] for name in shared} for f in TRAININGS)
    assert all(other == first for other in others)


def test_only_a_command_retunes_the_allocator(scenes, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: calls.append(1) or ("none", ""))
    train_tiny("transformer", scenes.test, scenes.val, None, tmp_path, {"max_steps": 1, "beam": 1})
    models.load(tmp_path).translate(["丸"])
    assert not calls
    run("models", "translate", tmp_path, "--text", "丸")
    assert calls


class HuggingFaceTokenizer:
    """T5's ids are 0 for both padding and the start, 1 for the end, and 2 for the unknown."""

    tokenized = lowercases = False

    def __init__(self, lang):
        from transformers import AutoTokenizer

        self.lang, self.own = lang, AutoTokenizer.from_pretrained("google-t5/t5-small")
        pad, unknown = self.own.pad_token_id, self.own.unk_token_id
        self.special_ids = models.SpecialIds(pad, unknown, pad, self.own.eos_token_id, unknown)
        self.silent_ids = [self.own.convert_tokens_to_ids("▁")]

    def encode(self, text):
        return self.own.encode(text, add_special_tokens=False)

    def decode(self, ids):
        return self.own.decode(ids)

    def spell(self, ids):
        return self.own.convert_ids_to_tokens(ids)

    def doubt(self, text, ids):
        return None

    def describe(self):
        return {"name": self.own.name_or_path}


def test_a_hugging_face_tokenizer_stands_in():
    torch.manual_seed(0)
    en, de = HuggingFaceTokenizer("en"), HuggingFaceTokenizer("de")
    sizes = Sizes(len(en.own), len(de.own), True, special_ids=de.special_ids)
    network = Transformer(TransformerSettings(dim=16, encoder_layers=1, decoder_layers=1), sizes)
    model = models.Model(network, [en, de], search=models.SearchSettings(), length_slack=5)
    sources, targets = ["A dog runs.", "Two cats"], ["Ein Hund rennt.", "Zwei Katzen"]
    framed = en.own(sources, text_target=targets, padding=True, return_tensors="pt")
    batch, optimizer = Batch(framed.input_ids), torch.optim.Adam(network.parameters(), 0.03)

    def log_probs():
        previous = torch.nn.functional.pad(framed.labels[:, :-1], (1, 0))
        logits = network.logits(network.decode(previous, network.encode(batch)))
        return logits.log_softmax(-1).gather(2, framed.labels[..., None])[framed.labels > 0][:, 0]

    for _ in range(60):
        optimizer.zero_grad()
        (-log_probs().mean()).backward()
        optimizer.step()
    assert model.translate(sources) == replace(model, batch_size=1).translate(sources) == targets
    found = np.concatenate(model.log_probs(sources, targets))
    assert found == pytest.approx(log_probs().detach().numpy(), abs=1e-4)
