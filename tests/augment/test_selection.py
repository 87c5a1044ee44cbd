from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, augment
from mmtkit.core import InputError


def numbered(kind, count):
    lines = [f"{kind}{n}" for n in range(count)]
    return Corpus.from_columns({"de": lines, "en": lines}, lines)


@given(st.integers(1, 20), st.integers(1, 20), st.floats(0.1, 10), st.booleans())
def test_a_mix_has_its_ratio_and_every_real_pair(real, synthetic, ratio, subsample):
    mixed = augment.mix(numbered("r", real), numbered("s", synthetic), ratio, subsample=subsample)
    assert mixed["de"] == mixed["en"] == mixed.images
    reals, synthetics = (Counter(x for x in mixed["de"] if x[0] == kind) for kind in "rs")
    assert abs(reals.total() - ratio * synthetics.total()) <= 0.5001 * max(1, ratio)
    assert len(reals) == real
    assert max(reals.values()) - min(reals.values()) <= 1
    assert reals.total() == real if subsample else len(synthetics) == synthetic


@pytest.mark.parametrize("ratio", [0, -1, float("nan"), 1e9, 1e-320])
def test_an_absurd_ratio_is_refused(ratio):
    with pytest.raises(InputError):
        augment.mix(numbered("r", 2), numbered("s", 2), ratio)


def test_the_length_ratio_ignores_the_tag_and_suits_japanese():
    texts = {
        "ja": ["<synthetic> 犬が走る。", "<synthetic> 犬", "<synthetic>", "猫"],
        "en": ["A dog runs.", "A dog runs far away.", "A", ""],
    }
    corpus = Corpus.from_columns(texts, list("abcd"), protected=["<synthetic>"])
    assert augment.filter_pairs(corpus, src="ja", tgt="en", max_length_ratio=2).images == ["a"]


@pytest.mark.parametrize(
    ("tests", "kept"),
    [
        ({"min_score": -2}, "acd"),
        ({"keep_best": 0.5}, "ad"),
        ({"keep_best": 1, "min_score": 0}, "d"),
    ],
)
@pytest.mark.parametrize("codes", [("en", "de"), ("eng_Latn", "deu")])
def test_a_scorer_filters_in_its_own_direction(tests, kept, codes):
    class Backward:
        src, tgt = codes

        def log_probs(self, sources, targets, image_ids=None):
            return [np.array([-float(target)] * 3) for target in targets]

    corpus = Corpus.from_columns({"de": list("1320"), "en": list("xxxx")}, list("abcd"))
    filtered = augment.filter_pairs(corpus, src="de", tgt="en", scorer=Backward(), **tests)
    assert filtered.images == list(kept)
