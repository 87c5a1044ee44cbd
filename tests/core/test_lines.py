import gzip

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


def test_lines_ended_by_cr_alone_are_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="a has CR where LF"):
        read_aligned([write(tmp_path / "a", ["x\ry"]), write(tmp_path / "b", "xy")])
