import gzip
import shutil
import subprocess

import pytest

from mmtkit import analysis
from mmtkit.analysis import meteor_jar
from mmtkit.analysis.meteor import LANGUAGES
from mmtkit.core import MmtkitError
from tests.support import refusal, run_json, write

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")

OUTPUT = ["der Hund läuft über die Wiese", "zwei Männer sitzen", "", "die Katzen schlafen de la a"]
FIRST = ["ein Hund rennt auf der Wiese", "zwei Männer sitzen", "leer", "a la de Katze schlafen"]
SECOND = ["über die Wiese rennt der Hund", "zwei sitzen", "", "die Katze"]


def release(folder):
    """The real jar, with small paraphrase tables in the published form."""
    (folder / "data").mkdir(parents=True)
    shutil.copy(meteor_jar._extra_jar(), folder)
    for lang in LANGUAGES:
        table = gzip.compress("0.5\nläuft\nrennt\n".encode(), mtime=0)
        (folder / "data" / f"paraphrase-{lang}.gz").write_bytes(table)
    return folder / meteor_jar.JAR_NAME


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    return release(tmp_path_factory.mktemp("meteor") / "a folder")


@pytest.fixture(autouse=True)
def no_jar_of_the_users(monkeypatch):
    monkeypatch.delenv(meteor_jar.JAR_VARIABLE, raising=False)


def score(tmp_path, *options):
    files = write(tmp_path / "output", OUTPUT), "--ref", write(tmp_path / "ref", FIRST)
    return ["analysis", "score", *files, "--metric", "meteor", *options]


def test_it_equals_the_known_score_on_ted(data):
    files = [data / "ted" / "ted.sys1.eng", "--ref", data / "ted" / "ted.ref.eng"]
    found = run_json(
        "analysis", "score", *files, "--lang", "en", "--tokenized", "--metric", "meteor"
    )
    assert round(found["meteor"]["score"], 6) == 0.280542
    assert "lang:en|match:exact+stem+synonym+paraphrase|table:" in found["meteor"]["signature"]


@pytest.mark.parametrize(
    ("lang", "code"),
    [
        ("deu", "de"),
        ("cs", "cz"),
        ("fr", "fr"),
        ("es", "es"),
        ("ru", "ru"),
        ("nb", "no"),
        ("hi", "other"),
    ],
)
def test_corpus_and_sentence_scores_are_the_jars_own(jar, tmp_path, lang, code):
    references = [line for pair in zip(FIRST, SECOND, strict=True) for line in pair]
    files = write(tmp_path / "output", OUTPUT), write(tmp_path / "references", references)
    table = jar.parent / "data" / f"paraphrase-{code}.gz"
    command = ["java", "-jar", jar, *files, "-l", code, "-r", "2", "-a", table]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    theirs = [float(line.split()[-1]) for line in printed.splitlines() if " score:" in line]
    found = analysis.Meteor(lang, tokenized=True, jar=jar).measure(OUTPUT, FIRST, SECOND)
    assert [*found.sentences, found.score.score] == pytest.approx(theirs, abs=1e-12)
    assert f"|lang:{code}|" in found.score.signature


def test_any_text_keeps_its_line_and_matches_itself(jar, monkeypatch):
    monkeypatch.setenv(meteor_jar.JAR_VARIABLE, str(jar.parent))
    lines = ["a ||| b", "EVAL |||| x|", "c\rd\x85e\u2028f", "犬 🐕 \0", "z"]
    assert analysis.Meteor("hi", tokenized=True).sentences(lines, lines) == [1] * len(lines)
    raw = analysis.Meteor("ja").corpus(["黒い犬が走る。"], ["白い犬が走る。"])
    assert 0.5 < raw.score < 1 and "tok:ja-mecab" in raw.signature


def test_a_comparison_pools_the_counts(jar, tmp_path):
    options = ["--lang", "de", "--meteor-jar", jar]
    alone = run_json(*score(tmp_path, *options))["meteor"]
    files = tmp_path / "output", tmp_path / "ref", "--ref", tmp_path / "ref"
    found = run_json("analysis", "compare", *files, "--metric", "meteor", *options)
    assert [system["score"] for system in found["systems"]] == [alone["score"], 1]
    assert found["signature"] == alone["signature"]


def test_whatever_is_missing_is_named_with_its_remedy(jar, tmp_path, monkeypatch):
    message = refusal(*score(tmp_path, "--lang", "de"))
    assert "paraphrase-de.gz" in message and "--meteor-jar" in message
    english = score(tmp_path, "--lang", "en")
    assert "There is no" in refusal(*english, "--meteor-jar", tmp_path / "absent.jar")
    other = score(tmp_path, "--lang", "hi", "--meteor-jar", tmp_path / "ref")
    assert "does not run as Meteor 1.5" in refusal(*other)
    bleu = [part for part in english if part not in ("--metric", "meteor")]
    assert "no effect without --metric meteor" in refusal(*bleu, "--meteor-jar", jar)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert "default-jre-headless" in refusal(*english)
    monkeypatch.setattr(meteor_jar, "find_spec", lambda name: None)
    assert "mmtkit[meteor]" in refusal(*english)


def test_a_damaged_table_is_refused_and_another_changes_the_signature(jar, tmp_path):
    def scored(path):
        return analysis.Meteor("de", jar=path).corpus(OUTPUT, FIRST)

    own = release(tmp_path)
    table = tmp_path / "data" / "paraphrase-de.gz"
    table.write_bytes(table.read_bytes()[:-12])
    with pytest.raises(MmtkitError, match=r"could not read all of .*paraphrase-de\.gz"):
        scored(own)
    table.write_bytes(gzip.compress(b""))
    assert scored(own).score < scored(jar).score
    assert scored(own).signature != scored(jar).signature
