import pytest

from tests.support import read, refusal, run, write

LINES = ["A dog's ball, a dog's bone.", "", "The sign says @@ and <unk>."]


def test_steps_apply_and_undo_line_for_line(tmp_path):
    raw = write(tmp_path / "raw", LINES)
    run("tokenize", "apply", "-s", "moses:en", "-i", raw, "-o", tmp_path / "words")
    run("tokenize", "learn-bpe", tmp_path / "words", "--merges", 5, "-o", tmp_path / "codes")
    steps = ["-s", "moses:en", "-s", f"bpe:{tmp_path / 'codes'}"]
    pieces = run("tokenize", "apply", *steps, "-i", raw)
    assert pieces.count("\n") == 3
    assert "@@ " in pieces
    assert run("tokenize", "undo", *steps, stdin=pieces).split("\n")[:2] == LINES[:2]
    assert run("tokenize", "undo", "-s", "bpe", stdin=pieces) == (tmp_path / "words").read_text()


def test_sentencepiece_is_learned_applied_and_undone(tmp_path):
    raw = write(tmp_path / "raw", LINES)
    run("tokenize", "learn-sentencepiece", raw, "--size", 50, "-o", tmp_path / "model")
    step = ["-s", f"sentencepiece:{tmp_path / 'model'}"]
    pieces = run("tokenize", "apply", *step, "-i", raw)
    assert "▁" in pieces
    assert run("tokenize", "undo", *step, stdin=pieces) == raw.read_text()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("mosses:en", "Did you mean 'moses'"),
        ("moses", "must have the form moses:LANG"),
        ("bpe:nowhere", "Cannot read nowhere"),
        ("kytea:nowhere", "not a KyTea model"),
    ],
)
def test_a_bad_step_names_the_remedy(step, message):
    assert message in refusal("tokenize", "apply", "-s", step, stdin="a\n")


def test_the_input_survives_being_named_as_the_output(tmp_path):
    raw = write(tmp_path / "raw", LINES)
    assert "both an input" in refusal("tokenize", "apply", "-s", "lower", "-i", raw, "-o", raw)
    assert read(raw) == LINES


def test_bad_input_leaves_no_output(tmp_path):
    (tmp_path / "raw").write_bytes("fine\nGrüße\n".encode("latin-1"))
    arguments = ["-s", "lower", "-i", tmp_path / "raw", "-o", tmp_path / "out"]
    assert "raw:2: not UTF-8" in refusal("tokenize", "apply", *arguments)
    assert not (tmp_path / "out").exists()
