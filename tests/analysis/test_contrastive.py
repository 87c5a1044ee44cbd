import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu, sentence_chrf
from scipy import stats

from mmtkit import analysis, features
from mmtkit.analysis.proportions import clustered_interval
from mmtkit.core import InputError
from tests.support import write


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), st.integers(0, 5)), min_size=1))
def test_an_interval_holds_its_accuracy_and_stays_in_range(lines):
    credit, clusters = zip(*lines, strict=True)
    low, high = clustered_interval(credit, clusters)
    assert 0 <= low <= np.mean(credit) <= high <= 1


@pytest.mark.parametrize("right", [0, 130, 200])
def test_independent_lines_get_wilsons_interval_and_twins_count_once(right):
    credit = np.arange(200) < right
    expected = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert clustered_interval(credit, range(200)) == pytest.approx(expected, abs=1e-3)
    twins = clustered_interval(credit.repeat(2), np.arange(400) // 2)
    assert twins == pytest.approx(expected, abs=1e-3)


# How often a sentence has none, one and both of its lines right.
@pytest.mark.parametrize("shares", [(0.05, 0.7, 0.25), (0.3, 0.1, 0.6)])
def test_95_intervals_in_100_hold_the_true_accuracy(shares):
    rng, truth, held = np.random.default_rng(0), shares[1] / 2 + shares[2], []
    for _ in range(1000):
        credit = (rng.choice(3, (90, 1), p=shares) > [0, 1]).ravel()
        low, high = clustered_interval(credit, np.arange(180) // 2)
        held.append(low <= truth <= high)
    assert 0.93 < np.mean(held) < 0.975


class KnowsThePictures:
    """It is right wherever it gets a line's own picture."""

    uses_images = True

    def __init__(self, data, store):
        self.src, self.tgt, self.store = data.src, data.tgt, store
        self.by_image = dict(zip(data.images, data.correct, strict=True))

    def require_store(self):
        return self.store

    def translate(self, sentences, image_ids=None):
        return [self.by_image[name] for name in image_ids]

    def log_probs(self, sources, targets, image_ids=None):
        pairs = zip(targets, self.translate(sources, image_ids), strict=True)
        return [np.array([-float(target != own)]) for target, own in pairs]


@pytest.mark.parametrize(("pair", "lines"), [("en-de", 186), ("en-fr", 192)])
def test_commutes_pictures_are_found_in_their_folder(data, pair, lines):
    folder = data / "commute-pictured" / pair
    model = KnowsThePictures(
        analysis.ContrastiveSet.read(folder), features.PictureFolder(folder.parent / "images")
    )
    found = analysis.contrastive_accuracy(model, folder, translate=True)
    assert (found.n, found.accuracy, found.translated.accuracy) == (lines, 1, 1)
    assert found.translated.bleu.score == pytest.approx(100)
    control = analysis.contrastive_accuracy(model, folder, translate=True, shuffle_seed=1)
    assert control.accuracy < 0.1 < control.translated.accuracy < 0.7
    with pytest.raises(InputError, match=r"img.order:\d+: no image"):
        analysis.contrastive_accuracy(model, data / "commute" / pair)


@pytest.mark.parametrize(("pair", "lines"), [("en-de", 300), ("en-fr", 308)])
def test_translated_accuracy_follows_sacrebleus_chrf(data, pair, lines):
    given = analysis.ContrastiveSet.read(data / "commute" / pair)
    assert given.sentence_numbers == [line // 2 for line in range(lines)]
    rng = np.random.default_rng(0)
    rows = list(zip(given.correct, given.incorrect, strict=True))
    outputs = [" ".join(w for w in rng.choice(row).split() if rng.random() < 0.5) for row in rows]
    scores = [
        [sentence_chrf(o, [r]).score for r in row] for o, row in zip(outputs, rows, strict=True)
    ]
    credit = [0.5 if right == wrong else float(right > wrong) for right, wrong in scores]
    found = analysis.Translated.of(outputs, given)
    assert set(credit) == {0, 0.5, 1}
    assert found.accuracy == pytest.approx(np.mean(credit))
    assert found.bleu.score == pytest.approx(corpus_bleu(outputs, [given.correct]).score)


def test_a_folder_of_two_target_languages_needs_a_choice(tmp_path):
    for name in ("src.en", "correct.de", "incorrect.de", "correct.fr", "incorrect.fr", "img.order"):
        write(tmp_path / name, [name])
    with pytest.raises(InputError, match="each of de, fr"):
        analysis.ContrastiveSet.read(tmp_path)
    assert analysis.ContrastiveSet.read(tmp_path, tgt="fra").correct == ["correct.fr"]
