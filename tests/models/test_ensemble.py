import numpy as np
import pytest

from mmtkit import models
from mmtkit.core import InputError, Scorer, Translator
from tests.support import refusal, run, train_tiny


@pytest.fixture(scope="module")
def members(scene_model, scenes):
    names = ("transformer", "gated", "doubly-attentive")
    folders = [scene_model(name) for name in names]
    return folders, [models.load(f, features=scenes.store, device="cpu") for f in folders]


def test_it_averages_its_members_probabilities(members, scenes):
    pairs = scenes.val["ja"], scenes.val["en"], scenes.val.images
    together = models.ensemble(members[1])
    assert isinstance(together, Translator)
    assert isinstance(together, Scorer)
    each = [np.exp(np.concatenate(member.log_probs(*pairs))) for member in members[1]]
    found = np.exp(np.concatenate(together.log_probs(*pairs)))
    np.testing.assert_allclose(found, np.mean(each, 0), atol=1e-5)


def test_its_search_scores_translations_as_its_scorer_does(members, scenes):
    together = models.ensemble(members[1]).with_search(length_penalty=0)
    best = [found[0] for found in together.nbest(scenes.val["ja"], scenes.val.images)]
    scores = together.log_probs(scenes.val["ja"], [b.text for b in best], scenes.val.images)
    assert [s.sum() for s in scores] == pytest.approx([b.score for b in best], abs=1e-4)


def test_the_command_takes_several_models(members, scenes):
    folders, loaded = members
    translate = ["models", "translate", *folders, "-i", scenes.folder / "val.ja", "--device", "cpu"]
    assert "This model reads images" in refusal(*translate)
    images = ["--images", scenes.folder / "val.images", "--features", scenes.store.folder]
    expected = models.ensemble(loaded).translate(scenes.val["ja"], scenes.val.images)
    assert run(*translate, *images).splitlines() == expected


def test_members_must_split_text_alike(members, scenes, tmp_path):
    settings = {"max_steps": 1, "merges": 5, "beam": 1}
    other = train_tiny("transformer", scenes.train, scenes.val, None, tmp_path, settings)
    with pytest.raises(InputError, match="Models 1 and 2 of the ensemble have different vocab"):
        models.ensemble([members[1][0], other])
