"""A list may be a tuple, an array or a pandas column, and a wrong type is named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmtkit import analysis
from mmtkit.core import InputError
from tests.support import write

OUTPUT = ["Ein roter Hund rennt weg.", "Zwei Männer reden hier.", "Eine Katze schläft."]
REFERENCE = ["Ein roter Hund läuft weg.", "Zwei Männer reden dort.", "Eine Katze schläft."]
PIECES = ["a do@@ g", "me@@ n ta@@ lk", "a cat"]
WORDS = ["a dog", "men talk", "a cat"]
BLEU = analysis.Bleu("de")


def column(items):
    """As after filtering a table: it has no row 0, and its labels run backwards."""
    return pd.Series(items, index=range(len(items) + 5, 5, -1))


def study(make):
    a = analysis.Segmentation(make(PIECES), make([1, 5, 2]), make(PIECES), make(OUTPUT))
    return analysis.subword_study(a, analysis.Segmentation(make(WORDS), make([2, 2, 2.5])))


def page(make, path):
    examples = analysis.Examples(
        make(REFERENCE),
        {"a": make(OUTPUT)},
        {"a": make([1, 2, 3])},
        make(WORDS),
        {"a": make(PIECES)},
    )
    analysis.Report({}, examples=(examples,)).write(path, force=True)
    return Path(path).read_text()


CALLS = {
    "bleu": lambda make: BLEU.corpus(make(OUTPUT), make(REFERENCE), make(OUTPUT)),
    "chrf": lambda make: analysis.Chrf().sentences(make(OUTPUT), make(REFERENCE)),
    "ter": lambda make: analysis.measure(analysis.Ter("de"), make(OUTPUT), make(REFERENCE)).score,
    "of_scores": lambda make: analysis.Measurement.of_scores(make([1, 2])).sentences,
    "compare": lambda make: analysis.compare(
        {"a": make([BLEU.measure(OUTPUT, REFERENCE)] * 2)}, resamples=np.int64(100)
    ),
    "contrast": lambda make: analysis.Contrast.of(make([1, 3, 3]), make([2, 2, 3])),
    "awareness": lambda make: analysis.awareness(make([1, 3, 4]), make([2, 2, 2])),
    "wrong_images": lambda make: analysis.wrong_images(
        make([Path("a.jpg"), Path("b.jpg")]), np.random.default_rng(0)
    ),
    "masking": lambda make: analysis.Masking.of(listed=make(["dog", "cat"])).split("a dog"),
    "masked_accuracy": lambda make: analysis.masked_accuracy(
        make(OUTPUT), make(REFERENCE), make(["red", "", ""]), {"red": make(["roter", "rote"])}
    ),
    "subword_study": lambda make: (study(make).to_dict(), study(make).examples(2, make(REFERENCE))),
    "table": lambda make: analysis.Table(make(["a", "b"]), [make(["x", "y"])]).markdown(),
}


@pytest.mark.parametrize("make", [tuple, np.array, column])
@pytest.mark.parametrize("name", CALLS)
def test_any_kind_of_list_gives_the_same(name, make):
    assert CALLS[name](make) == CALLS[name](list)


def test_a_report_takes_any_kind_of_list_and_path(tmp_path):
    expected = page(list, tmp_path / "page.html")
    assert page(column, str(tmp_path / "page.html")) == expected
    assert page(np.array, tmp_path / "page.html") == expected


def test_a_path_is_a_string_or_a_path(tmp_path):
    path = write(tmp_path / "a", ["1", "2"])
    for read in ("read_output", "read_references", "read_scores", "read_lexicon"):
        assert getattr(analysis, read)(path) == getattr(analysis, read)(str(path))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BLEU.corpus("a dog", ["a dog"]), "hypotheses must be a list"),
        (lambda: BLEU.corpus(None, ["a"]), "hypotheses must be a flat list"),
        (lambda: BLEU.corpus({"a"}, ["a"]), "hypotheses must be a list, since a set"),
        (lambda: BLEU.corpus([["a"]], ["a"]), r"hypotheses\[0\] must be a string"),
        (lambda: BLEU.corpus(["a", "b"], column(["a", np.nan])), r"references\[1\] must be a"),
        (lambda: BLEU.corpus(["a"], pd.DataFrame({"de": ["a"]})), "references must be a flat"),
        (lambda: BLEU.corpus(["a"], [["a"], ["b"]]), "an argument of its own"),
        (lambda: BLEU.corpus(["a"], [None]), "no reference"),
        (lambda: analysis.Bleu(None), "lang must be a language code"),
        (lambda: analysis.Ter(1), "lang must be a language code"),
        (lambda: analysis.Scoring("de", protocol="multi30k"), "protocol must be a pair"),
        (lambda: analysis.Scoring("de").metric("comet"), "as sources"),
        (lambda: analysis.Comet("a dog"), "sources must be a list"),
        (lambda: analysis.Comet(["a"], None), "model must be a path"),
        (lambda: analysis.measure("bleu", ["a"], ["a"]), "metric must be a metric"),
        (lambda: analysis.Measurement.of_scores(["1"]), r"scores\[0\] must be a finite number"),
        (lambda: analysis.compare([1]), "systems must be a dictionary"),
        (lambda: analysis.compare({"a": OUTPUT}), r"systems\['a'\] must be what a metric"),
        (lambda: analysis.compare({"a": BLEU.corpus(OUTPUT, OUTPUT)}), "not this Score"),
        (lambda: analysis.compare({}, resamples=1e3), "resamples must be a whole number"),
        (lambda: analysis.Contrast.of([np.nan], [1]), r"correct\[0\] must be a finite"),
        (lambda: analysis.Contrast.read([1], [2]), "correct must be a path"),
        (lambda: analysis.contrastive_accuracy("model", ".", "en", "de"), "model must be a loaded"),
        (lambda: analysis.image_use("model", "data/test"), "model must be a loaded"),
        (lambda: analysis.awareness([1], 2), "wrong 1 must be a flat list"),
        (lambda: analysis.wrong_images(["a", "b"], 1), "rng must be a generator"),
        (lambda: analysis.Masking.of(listed="dog"), "listed must be a list"),
        (lambda: analysis.Masking.of(), "colors, people, listed or keep_first"),
        (lambda: analysis.Masking.of(colors=True)("data", "en"), "corpus must be a Corpus"),
        (lambda: analysis.masked_accuracy(["a"], ["a"], ["a"], "de"), "lexicon must be a dict"),
        (lambda: analysis.default_lexicon(None), "lang must be a language code"),
        (lambda: analysis.read_output(["a"]), "path must be a path"),
        (lambda: analysis.read_scores(["a", "b"]), "each of paths must be a path"),
        (lambda: analysis.read_log(None), "path must be a path"),
        (lambda: analysis.subword_study(PIECES, WORDS), "a must be a Segmentation"),
        (lambda: analysis.Segmentation(["a"], [1], "train.en"), "training must be a list"),
        (lambda: analysis.Examples(["a"], ["a"], {}), "outputs must be a dictionary"),
        (lambda: analysis.Report([]), "comparisons must be a dictionary"),
        (lambda: analysis.summary_table({"a": 1}), r"comparisons\['a'\] must be"),
        (lambda: analysis.comparison_table({}), "comparison must be what compare gives"),
        (lambda: analysis.word_table(None), "study must be"),
        (lambda: analysis.Table(["a"], [[1]]), r"rows\[0\]\[0\] must be a string"),
    ],
)
def test_a_wrong_type_is_named_as_an_argument(call, message):
    with pytest.raises(InputError, match=message) as caught:
        call()
    assert "--" not in str(caught.value)
