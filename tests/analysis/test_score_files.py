"""Files of sentence scores keep their metric, its signature and its direction."""

import pytest

from mmtkit import analysis
from tests.support import read, refusal, run, run_json, write

REFERENCE = [f"The dog number {n} runs across the wide field." for n in range(12)]
OUTPUTS = {
    "good": [line.replace("wide", "big") for line in REFERENCE],
    "bad": [line.replace("runs across the", "is in") for line in REFERENCE],
}


@pytest.fixture
def scored(tmp_path):
    def write_scores(system, metric, *options):
        path = tmp_path / "scores" / "-".join([system, metric, *options])
        files = write(tmp_path / system, OUTPUTS[system]), "--ref", write(tmp_path / "r", REFERENCE)
        flags = ["--lang", "en", "--metric", metric, *options, "--sentences", "-o", path]
        run("analysis", "score", *files, *flags)
        return path

    return write_scores


def compare(*arguments):
    return ["analysis", "compare", *arguments, "--scores", "--resamples", 100]


def test_ter_keeps_its_name_signature_and_direction(scored):
    files = scored("bad", "ter"), scored("good", "ter")
    found = run_json(*compare(*files))
    assert (found["metric"], found["higher_is_better"]) == ("TER", False)
    assert found["signature"].endswith(analysis.Ter("en").corpus(["a"], ["a"]).signature)
    assert found == run_json(*compare(*files, "--metric", "ter"))
    assert "chrF2 was asked for" in refusal(*compare(*files, "--metric", "chrf"))


def test_the_file_is_still_one_number_a_line_and_alone_under_a_pattern(scored):
    path = scored("good", "chrf")
    assert list(map(float, read(path))) == analysis.Chrf().sentences(OUTPUTS["good"], REFERENCE)
    (system,) = run_json(*compare("--system", f"a={path.parent}/*"))["systems"]
    assert len(system["runs"]) == 1


@pytest.mark.parametrize("other", [["bleu"], ["chrf", "--lowercase"]])
def test_no_command_mixes_signatures(scored, tmp_path, other):
    a, b = scored("good", "chrf"), scored("bad", *other)
    text = tmp_path / "r"
    report = ["--ref", text, "--lang", "en", "-o", tmp_path / "page.html"]
    report += [f"--system=a={text}", f"--system=b={text}", f"--scores=a={a}", f"--scores=b={b}"]
    for command in [
        ["compare", a, b, "--scores"],
        ["subwords", "--a", text, "--b", text, "--scores-a", a, "--scores-b", b],
        ["image-use", "--scores-right", a, "--scores-wrong", b],
        ["contrastive", "--scores-correct", a, "--scores-incorrect", b],
        ["report", *report],
    ]:
        assert "cannot be compared" in refusal("analysis", *command)


def test_metric_names_the_scores_of_another_tool(scored, tmp_path):
    theirs = write(tmp_path / "theirs", [0, 120] * 6)
    assert run_json(*compare(theirs, theirs))["higher_is_better"]
    assert not run_json(*compare(theirs, theirs, "--metric", "ter"))["higher_is_better"]
    assert "theirs:2: 120 is no BLEU" in refusal(*compare(theirs, theirs, "--metric", "bleu"))
    ours = scored("good", "ter")
    assert "theirs has no signature" in refusal(*compare(ours, theirs))
    assert run_json(*compare(ours, theirs, "--metric", "ter"))["signature"].startswith("mean of")


def test_a_signature_does_not_outlive_its_scores(scored):
    path = write(scored("good", "ter"), [0.5] * 12)
    assert run_json(*compare(path, path))["metric"] == "score"


def test_a_damaged_signature_is_named(scored):
    path = scored("good", "ter")
    write(path.with_name(f".{path.name}.signature"), ["{"])
    assert ".signature is damaged" in refusal(*compare(path, path))


def test_a_lower_ter_with_the_right_image_is_awareness(scored):
    flags = ["--scores-right", scored("good", "ter"), "--scores-wrong", scored("bad", "ter")]
    found = run_json("analysis", "image-use", *flags)
    assert found["awareness"] > 0
    assert found["p_value"] < 0.01
    assert "--shuffles has no effect" in refusal("analysis", "image-use", *flags, "--shuffles", 2)


def test_a_report_keeps_sentence_scores_apart_from_the_corpus_score(scored, tmp_path):
    flags = ["--ref", tmp_path / "r", "--lang", "en", "--metric", "ter", "--resamples", 100]
    for name in OUTPUTS:
        flags += [f"--scores={name}={scored(name, 'ter')}", f"--system={name}={tmp_path / name}"]
    run("analysis", "report", *flags, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ">Mean sentence TER</th>" in page
    assert ">TER</th>" in page
    assert '"higherIsBetter":false' in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lowercase"], "--lowercase has no effect"),
        (["--ref", "x"], "--ref has no effect"),
        (["--metric", "ter", "--metric", "bleu"], "give one --metric"),
    ],
)
def test_options_for_scoring_text_are_refused(tmp_path, options, message):
    path = write(tmp_path / "a", [1, 2])
    assert message in refusal(*compare(path, path, *options))
