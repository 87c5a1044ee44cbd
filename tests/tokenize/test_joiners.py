"""The default steps give back every line, also through a vocabulary that was learned on others."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mmtkit.core import read_lines
from mmtkit.core.text import compose
from mmtkit.tokenize import (
    Bpe,
    Fallback,
    Joiners,
    Pipeline,
    SentencePiece,
    fallback_tokens,
    lossless_steps,
)
from tests.support import SCRIPTS, run

PROTECTED = ["<bt>", "[MASK]", "TAG"]
LOOKALIKES = ["@@", "@", "￭", "␣", "▁", "<unk>", "</w>", "<0x41>", "<0xE2>", "\u200c", "\u0301"]
fragments = st.one_of(
    st.sampled_from([*PROTECTED, *LOOKALIKES, " ", " ", "\u3000", "\t"]),
    st.sampled_from(SCRIPTS).flatmap(lambda line: st.text(line, max_size=6)),
    st.text(max_size=3),
)


class Learned:
    """Steps and a vocabulary as training makes them."""

    def __init__(self, lang, lines, merges, protected=()):
        self.pipeline = Pipeline(lossless_steps(lang), protected)
        if merges:
            bpe = Bpe.learn((" ".join(self.pipeline.segment(line)) for line in lines), merges)
            self.pipeline = Pipeline([self.pipeline, bpe])
        self.known = {token for line in lines for token in self.pipeline.segment(line)}
        self.known |= {*protected, *fallback_tokens(self.pipeline)}
        self.fallback = Fallback(self.pipeline, self.known)

    def round_trip(self, line):
        tokens = self.fallback(self.pipeline.segment(line))
        assert self.known.issuperset(tokens)
        return self.pipeline.join(tokens)


@pytest.fixture(scope="module", params=[("en", 60), ("ja", 60), ("th", 0)])
def learned(request):
    lang, merges = request.param
    return Learned(lang, SCRIPTS[::2] * 2, merges, PROTECTED)


@settings(max_examples=400)
@given(line=st.lists(fragments, max_size=12).map("".join))
@example(line=" ".join(SCRIPTS))
def test_any_line_comes_back(learned, line):
    line = compose(line)
    assert learned.round_trip(line) == line


def lines_of(data, name):
    if name.startswith("hindi"):
        rows = (line.split("\t") for f in data.glob("hindi*/*.txt") for line in read_lines(f))
        return [row[int(name[-1])] for row in rows if len(row) == 7]
    lines = [line for file in sorted(data.glob(name)) for line in read_lines(file)]
    return [line.replace(" ", "") for line in lines] if name == "tanaka-enja/*.ja" else lines


@pytest.mark.parametrize(
    ("lang", "name"),
    [
        *((lang, f"multi30k/*.{lang}") for lang in ("en", "de", "fr")),
        *((lang, f"multi30k-captions/*.{lang}") for lang in ("en", "de")),
        *((lang, f"flickr30k-ja/*.{lang}") for lang in ("en", "ja")),
        *((lang, f"commute/*/*.{lang}") for lang in ("en", "de", "fr")),
        ("ja", "tanaka-enja/*.ja"),
        ("en", "ted/*.eng"),
        ("en", "hindi5"),
        ("hi", "hindi6"),
    ],
)
def test_real_lines_come_back_with_subwords_of_other_lines(data, lang, name):
    lines = lines_of(data, name)
    lines = lines[:: 1 + len(lines) // 20_000]  # an even sample of a large corpus
    assert len(lines) > 500
    first, second = (Learned(lang, some, 300) for some in (lines[:250], lines[250:500]))
    assert [line for line in lines[:250] if second.round_trip(line) != compose(line)] == []
    assert [line for line in lines[250:] if first.round_trip(line) != compose(line)] == []


@pytest.mark.parametrize(
    ("step", "line", "tokens"),
    [
        ("joiners", "Twee auto's (AT&T).", "Twee auto ￭'￭ s (￭ AT ￭&￭ T ￭) ￭."),
        ("joiners", "सो रही है। می\u200cدود", "सो रही है ￭। می\u200cدود"),
        ("joiners", "一只狗，很快 สุนัขวิ่ง", "一 只 狗 ， 很 快 ␣ สุนัขวิ่ง"),
        ("joiners-mecab", "New YorkでTシャツを着る。", "New York で T シャツ を 着る 。"),
    ],
)
def test_words_stay_whole_and_unmarked(step, line, tokens):
    assert run("tokenize", "apply", "-s", step, stdin=line) == f"{tokens}\n"
    assert run("tokenize", "undo", "-s", step, stdin=tokens) == f"{line}\n"


def test_a_dangling_mark_or_byte_of_a_models_output_does_no_harm():
    assert Joiners().join(["￭", "a@@", "b￭", "␣", "c", "<0xE2>", "d@@"]) == "ab c \ufffd d"


def test_a_piece_that_is_lacking_becomes_the_fewest_that_are_not():
    bpe = Pipeline([Bpe()])
    known = ["c@@", "l@@", "la@@", "las@@", "a@@", "s@@", "ses", "e@@", "s"]
    assert Fallback(bpe, known)(["c@@", "lasses", "xs"]) == ["c@@", "las@@", "ses", "x@@", "s"]
    assert Fallback(Pipeline(["moses:en"]), known)(["lasses"]) == ["lasses"]
    pieces = Pipeline([SentencePiece.learn(["a class"], 20)])
    assert Fallback(pieces, ["▁c", "lass", "es"])(["▁class", "es"]) == ["▁c", "lass", "es"]
