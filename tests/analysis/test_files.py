import pytest

from mmtkit.analysis import read_output, read_scores
from mmtkit.core import InputError
from tests.support import write

LOG = [
    "2021-05-01 10:00:00 | INFO | fairseq_cli.generate | loading model(s)",
    "S-2\ta cat",
    "H-2\t-0.31\teine Kat@@ ze",
    "D-2\t-0.31\teine Katze",
    "P-2\t-0.1 -0.2",
    "H-2\t-0.9\tein Kater",
    "D-2\t-0.9\tein Kater",
    "H-0\t-1.5e-05\tein Hund",
    "D-0\t-1.5e-05\tein Hund .",
    "H-1\t-inf\t",
    "D-1\t-inf\t",
    "Generate test with beam=5: BLEU4 = 41.02",
]


def test_a_fairseq_log_is_put_in_order(tmp_path):
    assert read_output(write(tmp_path / "log", LOG)) == ["ein Hund .", "", "eine Katze"]
    older = [line for line in LOG if not line.startswith("D-")]
    assert read_output(write(tmp_path / "old", older)) == ["ein Hund", "", "eine Kat@@ ze"]


def test_a_log_with_a_gap_is_refused(tmp_path):
    with pytest.raises(InputError, match="without sentence 1"):
        read_output(write(tmp_path / "log", [line for line in LOG if "-1\t" not in line]))


def test_text_that_only_resembles_a_log_is_text(tmp_path):
    lines = ["H-1 is a rocket.", "D-2\tis a dog."]
    assert read_output(write(tmp_path / "text", lines)) == lines


@pytest.mark.parametrize("line", ["0,5", "nan", "", "score"])
def test_a_line_that_is_no_score_is_named(tmp_path, line):
    with pytest.raises(InputError, match=r"scores:2: .* is not a score"):
        read_scores(write(tmp_path / "scores", [" 0.5 ", line, "1e-3"]))
