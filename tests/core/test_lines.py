import gzip
import io
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import InputError, read_lines, words, write_lines
from mmtkit.core.lines import MAX_LINE_BYTES, read_aligned
from tests.support import write

CLEAN = "Ein Hund läuft.\n\n犬が走る。\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf", CLEAN.replace("\n", "\r\n").encode()),
        ("bom", CLEAN.encode("utf-8-sig")),
        ("no-last-newline", CLEAN.encode()[:-1]),
        ("text.gz", gzip.compress(CLEAN.encode())),
    ],
)
def test_ways_of_saving_change_nothing(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(read_lines(tmp_path / name)) == ["Ein Hund läuft.", "", "犬が走る。"]


@pytest.mark.parametrize("separator", "\r\v\f\x1c\x1e\x85\u2028\u2029\x00\t\xa0\u3000")
def test_other_separators_part_words_and_never_lines(tmp_path, separator):
    (line,) = read_lines(write(tmp_path / "text", [f"one{separator}two"]))
    assert words(line) == ["one", "two"]


@pytest.mark.parametrize(("encoding", "line"), [("shift_jis", 2), ("utf-16", 1)])
def test_other_encodings_are_refused_with_line_and_remedy(tmp_path, encoding, line):
    (tmp_path / "text").write_bytes("dog\n犬\n".encode(encoding))
    with pytest.raises(InputError, match=rf"text:{line}: not UTF-8.*iconv"):
        list(read_lines(tmp_path / "text"))


CAPTIONS = [
    "A dog runs.",
    "Собака бежит.",
    "बिल्ली सो रही है।",
    "ਇੱਕ ਕਾਲਾ ਕੁੱਤਾ ਦੌੜਦਾ ਹੈ",
    "สุนัขวิ่งเล่น",
    "いぬ",
]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_utf16_is_refused_with_a_conversion_that_works(tmp_path, encoding, mark):
    """Without a mark, each of these texts is valid UTF-8 too."""
    texts = [(line + end) * n for line in CAPTIONS for end in ("\n", "\r\n") for n in (1, 100, 130)]
    for text in [*texts, CAPTIONS[0]]:
        (tmp_path / "text").write_bytes(content := (mark + text).encode(encoding))
        with pytest.raises(InputError, match="text:1: not UTF-8 text, but UTF-16") as refused:
            next(read_lines(tmp_path / "text"))
        assert content.decode(re.search(r"iconv -f (\S+)", str(refused.value))[1]) == text


@pytest.mark.parametrize("lines", [["a\0b", "c\0d"], ["dog\0", "cats"], ["dogs", "\0cat"], ["\0a"]])
def test_a_stray_nul_is_not_taken_for_utf16(tmp_path, lines):
    assert list(read_lines(write(tmp_path / "text", lines))) == lines


@pytest.mark.parametrize("count", [2, 20_000], ids=["short", "past-the-line-limit"])
@pytest.mark.parametrize("end", ["", "\r"])
@pytest.mark.parametrize("name", ["text", "text.gz"])
def test_a_file_whose_only_line_ends_are_cr_is_refused(tmp_path, count, end, name):
    content = ("\r".join(["A dog runs."] * count) + end).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name == "text.gz" else content)
    with pytest.raises(InputError, match=rf"{name}: its lines end in CR alone"):
        next(read_lines(tmp_path / name))


def test_a_cr_in_the_last_line_is_no_line_end_even_without_a_last_newline(tmp_path):
    (tmp_path / "text").write_bytes(b"one\ntwo\rthree")
    assert list(read_lines(tmp_path / "text")) == ["one", "two\rthree"]


def test_a_byte_order_mark_does_not_count_towards_the_limit(tmp_path):
    (tmp_path / "text").write_bytes(("a" * MAX_LINE_BYTES + "\r\nb").encode("utf-8-sig"))
    assert list(map(len, read_lines(tmp_path / "text"))) == [MAX_LINE_BYTES, 1]


def test_a_huge_line_is_refused_without_reading_it_all(monkeypatch):
    pipe = io.BytesIO(b"a" * 1000 * MAX_LINE_BYTES)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    with pytest.raises(InputError, match="standard input:1: the line is longer"):
        next(read_lines("-"))
    assert pipe.tell() < 200 * MAX_LINE_BYTES


def test_the_line_limit_is_exact(tmp_path):
    path = write(tmp_path / "text", ["a" * MAX_LINE_BYTES, "a" * (MAX_LINE_BYTES + 1)])
    lines = read_lines(path)
    assert len(next(lines)) == MAX_LINE_BYTES
    with pytest.raises(InputError, match="text:2: the line is longer"):
        next(lines)


def test_a_cut_gzip_file_is_an_error(tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress(CLEAN.encode() * 50)[:-10])
    with pytest.raises(InputError, match="not a complete gzip"):
        list(read_lines(tmp_path / "text.gz"))


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff"))),
    st.sampled_from(["text", "text.gz"]),
)
def test_written_lines_read_back(tmp_path_factory, lines, name):
    path = tmp_path_factory.getbasetemp() / name
    write_lines(path, lines)
    assert list(read_lines(path)) == lines


def test_unequal_files_are_named_with_their_counts(tmp_path):
    paths = [write(tmp_path / "a", "xyz"), write(tmp_path / "b", "xy")]
    with pytest.raises(InputError, match=r"a has 3, .*b has 2"):
        read_aligned(paths)


def test_empty_lines_at_the_very_end_are_no_difference(tmp_path):
    paths = [write(tmp_path / "a", ["x", "y", "", " "]), write(tmp_path / "b", ["x", ""])]
    assert read_aligned(paths) == [["x", "y"], ["x", ""]]


def test_cr_between_sentences_is_named_as_the_cause_of_unequal_counts(tmp_path):
    with pytest.raises(InputError, match="a has CR where LF"):
        read_aligned([write(tmp_path / "a", ["x\ry"]), write(tmp_path / "b", "xy")])
