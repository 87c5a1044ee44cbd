"""Test sets in SGM and XML are read as their segments."""

from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from mmtkit import analysis
from mmtkit.core import InputError, read_lines
from tests.support import refusal, run_json, write

OUTPUT = ["A dog runs on the grass.", "Tom & Ann sit on a bench.", "One cat is asleep here."]
FIRST = ["A dog is running on the grass.", "Tom & Ann sit on the bench.", "A cat is asleep here."]
SECOND = ["The dog runs on the grass.", "Tom and Ann sit on a bench.", "One cat is asleep."]
SOURCE = ["Ein Hund rennt.", "Tom und Ann sitzen.", "Eine Katze schläft."]


def segments(lines):
    return [f'<seg id="{n}">{escape(line)}</seg>' for n, line in enumerate(lines, 1)]


def nist(kind, lines, sysid="ref", order=1):
    documents = [("one", lines[:2]), ("two", lines[2:])][::order]
    body = [
        line
        for name, own in documents
        for line in [f'<doc sysid="{sysid}" docid="{name}">', "<p>", *segments(own), "</p></doc>"]
    ]
    return [f'<{kind} setid="test" srclang="de" trglang="en">', *body, f"</{kind}>"]


def wmt(*systems):
    parts = [
        ('src lang="de"', SOURCE),
        ('ref lang="en" translator="A"', FIRST),
        ('ref lang="en" translator="B"', SECOND),
        *((f'hyp system="{name}" lang="en"', OUTPUT) for name in systems),
    ]
    body = [
        line
        for tag, lines in parts
        for line in [f"<{tag}>", "<p>", *segments(lines), "</p>", f"</{tag[:3]}>"]
    ]
    return [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<dataset id="test"><collection id="general"><doc id="d1" origlang="de">',
        *body,
        '</doc><doc id="d2" testsuite="x"><src lang="de"><seg id="1">Ja</seg></src></doc>',
        "</collection></dataset>",
    ]


def bleu(output, reference):
    return run_json("analysis", "score", output, "--ref", reference, "--lang", "en")["bleu"]


def test_unrelated_lines_gain_nothing_from_their_tags(data, tmp_path):
    reference = list(read_lines(data / "multi30k" / "test2016.en"))
    output = list(read_lines(data / "multi30k" / "val.en"))[:1000]
    found = bleu(
        write(tmp_path / "a", segments(output)), write(tmp_path / "b", segments(reference))
    )
    assert found["score"] == BLEU().corpus_score(output, [reference]).score < 2


@pytest.mark.parametrize(
    "output",
    [
        OUTPUT,
        segments(OUTPUT),
        nist("tstset", OUTPUT, "ours"),
        nist("tstset", OUTPUT, "ours", order=-1),
        wmt("ours"),
    ],
    ids=["plain", "bare", "sgm", "reordered", "wmt"],
)
@pytest.mark.parametrize(
    ("reference", "sets"),
    [
        (nist("refset", FIRST), [FIRST]),
        (nist("refset", FIRST, "A") + nist("refset", SECOND, "B"), [FIRST, SECOND]),
    ],
    ids=["one", "two"],
)
def test_each_form_scores_as_its_text(tmp_path, output, reference, sets):
    theirs = BLEU()
    expected = theirs.corpus_score(OUTPUT, sets).score
    found = bleu(write(tmp_path / "output", output), write(tmp_path / "reference", reference))
    assert found == {"score": expected, "signature": str(theirs.get_signature())}


def test_one_file_of_wmt_serves_in_each_role(tmp_path):
    path = write(tmp_path / "test.xml", wmt("ours"))
    assert analysis.read_references(path) == [FIRST, SECOND]
    assert analysis.read_output(path) == OUTPUT
    assert bleu(path, path)["score"] == BLEU().corpus_score(OUTPUT, [FIRST, SECOND]).score


def test_the_looser_forms_of_sgm_and_xml(tmp_path):
    lines = [
        '<mteval><refset><DOC docid=1><!-- <seg id="0">no</seg> -->',
        "<description>A talk</description>",
        "<SEG id=1> AT&T: 1 < 2 &amp;amp; &#228;&copy=1 </SEG><seg id='2'/>",
        '<seg id="3">',
        "  two",
        "  lines",
        '</seg><seg id="4"><![CDATA[<b>&amp;]]></seg></DOC></refset></mteval>',
    ]
    expected = ["AT&T: 1 < 2 &amp; ä&copy=1", "", "two lines", "<b>&amp;"]
    assert analysis.read_output(write(tmp_path / "test", lines)) == expected


@given(st.lists(st.text("a犬 <>&;#\"'/seg").map(str.strip), min_size=1, max_size=5))
def test_any_escaped_text_comes_back(tmp_path_factory, lines):
    path = write(tmp_path_factory.mktemp("sgm") / "test", nist("refset", lines))
    assert analysis.read_references(path) == [lines]


@pytest.mark.parametrize("first", ["<unk> runs", "<p> is a paragraph", "<seg> is a tag"])
def test_text_that_only_starts_with_a_tag_is_text(tmp_path, first):
    assert analysis.read_output(write(tmp_path / "text", [first, "a"])) == [first, "a"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (wmt("ours", "theirs"), "holds 2 translations of each segment"),
        (['<seg id="1">a', '<seg id="2">b</seg>'], "test:1: this <seg> is never closed"),
        (['<?xml version="1.0"?>', "<text>a</text>"], "without <seg> elements"),
        (nist("tstset", OUTPUT, "A") + nist("tstset", OUTPUT[:2], "B"), "but 1 of segment 1"),
        (
            ["<?xml?>", *(f'<tuv xml:lang="{x}"><seg>a</seg></tuv>' for x in ("de", "en"))],
            "several languages (de, en)",
        ),
        (["A title", *segments(OUTPUT)], "wrapped in the <seg> tags"),
    ],
)
def test_what_cannot_be_read_as_one_text_is_refused(tmp_path, lines, message):
    path = write(tmp_path / "test", lines)
    assert message in refusal("analysis", "score", path, "--ref", path, "--lang", "en")


def test_tagged_lines_are_refused_in_python():
    with pytest.raises(InputError, match="read_references"):
        analysis.Chrf().corpus(segments(OUTPUT), segments(FIRST))
