"""The rules of docs/formats.md for text, held against every command that reads it."""

import cProfile
import gzip
import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import sacrebleu

from benchmarks.kills import result
from mmtkit import Corpus, analysis, augment, features, models
from mmtkit.core.lines import MAX_LINE_BYTES
from tests.support import (
    TINY,
    TINY_ENCODER,
    all_commands,
    read,
    refusal,
    run,
    run_json,
    train_tiny,
    write,
)

PAIR = "--src ja --tgt en"
BACK = "--data a --src en --tgt ja --features STORE -o out/c"
FIT = f"--train a --valid held {PAIR} --features STORE --max-steps 2 -o out/model"
# Each command, and the files that it reads. A corpus file is not on the command line.
COMMANDS = {
    "tokenize apply -s mecab -s bpe:codes -i a.ja -o out/o": "a.ja codes",
    "tokenize undo -s moses:en -i a.en -o out/o": "a.en",
    "tokenize apply --model TEXT --lang ja -i a.ja -o out/o": "a.ja",
    "tokenize undo --model TEXT --lang en -i a.en -o out/o": "a.en",
    "tokenize learn-bpe a.en --merges 9 -o out/o": "a.en",
    "tokenize adapt codes a.en --min-count 2 -o out/o": "codes a.en",
    "tokenize learn-sentencepiece a.en --size 40 -o out/o": "a.en",
    "features extract PICTURES --extractor pixels --images a.images -o out/s": "a.images",
    "features import a.npy --format npy --images a.images --rows rows -o out/s": "a.images rows",
    "features export STORE --images a.images -o out/o": "a.images",
    f"models train {FIT} --arch gated --config a.toml": "a.ja a.en a.images a.toml",
    f"models pretrain {FIT} --objective vtlm --config b.toml": "a.ja a.images b.toml",
    "models translate GATED -i a.ja --images a.images --features STORE -o out/o": "a.ja a.images",
    "models score TEXT -i a.ja --targets a.en -o out/o": "a.ja a.en",
    "models caption CAPTIONER --images a.images --features STORE -o out/o": "a.images",
    f"augment back-translate {BACK} --translator TEXT": "a.ja a.images",
    f"augment multimodal-back-translate {BACK} --translator GATED": "a.ja a.images",
    f"augment forward-translate --data a {PAIR} --translator TEXT -o out/c": "a.ja",
    f"augment caption-back-translate {BACK} --tgt-captioner JOINT --translator TEXT": "a.images",
    f"augment dual-caption {BACK} --src-captioner CAPTIONER --tgt-captioner JOINT": "a.images",
    f"augment joint-caption {BACK} --tgt-captioner JOINT": "a.images",
    f"augment pair-captions {BACK}": "a.ja a.en a.images",
    f"augment filter --data a {PAIR} --max-length-ratio 9 -o out/c": "a.ja a.en",
    f"augment mix --real a --synthetic a {PAIR} --ratio 2 -o out/c": "a.ja a.en",
    "analysis score b.en --ref a.en --lang en": "b.en a.en",
    "analysis compare a.en b.en --ref a.en --lang en --resamples 100": "b.en a.en",
    "analysis subwords --a a.en --b a.en --scores-a rows --scores-b rows": "a.en rows",
    "analysis image-use GATED --data a --features STORE --shuffles 1": "a.ja a.en a.images",
    "analysis shuffle-images -i a.images -o out/o": "a.images",
    "analysis inspect GATED --data a --features STORE -o out/o": "a.ja a.images",
    "analysis mask --data a --src en --tgt ja --words rows --colors -o out/c": "a.en rows",
    "datasets conceptual a.tsv --image-dir PICTURES -o out/c": "a.tsv",
    "datasets table a.tsv --columns en,image -o out/c": "a.tsv",
    "datasets select a --sample 3 -o out/c": "a.ja a.en a.images",
    "datasets check a --features STORE": "a.ja a.en a.images",
    "study grid --config grid.toml -o out/runs --list": "grid.toml a.en a.images",
}
# These read no lines of text, or read them through the same code as one of the above.
OTHERS = """demo, features info, features add-folder, datasets scenes, datasets download,
    datasets entities, datasets coco, datasets split, analysis report, analysis contrastive,
    analysis masked-accuracy, study augmentation, study pretraining, study subwords,
    study search, models import, serve"""
every_command = pytest.mark.parametrize("text", COMMANDS, ids=lambda t: "-".join(t.split()[:2]))


@pytest.fixture(scope="module")
def clean(scenes, tmp_path_factory):
    folder, corpus = tmp_path_factory.mktemp("clean"), scenes.val.subset(range(6))
    corpus.write(folder / "a")
    scenes.test.subset(range(3)).write(folder / "held")
    write(folder / "b.en", corpus["en"][::-1])
    write(folder / "codes", ["#version: 0.2", "t h", "th e</w>"])
    write(folder / "rows", [6, 5, 4, 3, 2, 1])
    write(folder / "a.tsv", map("\t".join, zip(corpus["en"], corpus.images, strict=True)))
    for name, settings in {"a.toml": TINY | {"beam": 1}, "b.toml": TINY_ENCODER}.items():
        write(folder / name, [f"{key} = {value!r}" for key, value in settings.items()])
    grid = ["src = 'ja'", "tgt = 'en'", "train = 'a'", "valid = 'held'", "tests.t = 'held'"]
    write(
        folder / "grid.toml",
        [*grid, f"features = '{scenes.store.folder}'", "systems.g.arch = 'gated'"],
    )
    np.save(folder / "a.npy", np.eye(6))
    return folder


@pytest.fixture
def arguments(text, clean, scenes, scene_model, scene_regions, tmp_path, monkeypatch):
    """The command's arguments, in a copy of the clean files."""
    monkeypatch.chdir(shutil.copytree(clean, tmp_path / "files"))
    places = {
        "STORE": lambda: (scene_regions if "vtlm" in text else scenes.store).folder,
        "PICTURES": lambda: scenes.folder / "images",
        "TEXT": lambda: scene_model("transformer"),
        "GATED": lambda: scene_model("gated"),
        "CAPTIONER": lambda: scene_model("object-relation"),
        "JOINT": lambda: scene_model("object-relation", languages=["en", "ja"]),
    }
    return [str(places[part]()) if part in places else part for part in text.split()]


def outcome(arguments):
    printed = run(*arguments)
    written = result(Path("out"))
    shutil.rmtree("out", ignore_errors=True)
    return re.sub(r"\d+ s\b|[\d,]+ target tokens", "", printed), written


def test_no_command_is_forgotten():
    covered = {" ".join(text.split()[:2]) for text in COMMANDS} | set(re.split(r",\s+", OTHERS))
    assert covered == set(map(" ".join, all_commands()))


@every_command
def test_ways_of_saving_change_nothing(text, arguments):
    expected = outcome(arguments)
    assert any(expected)
    for path in map(Path, COMMANDS[text].split()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().rstrip(b"\n").replace(b"\n", b"\r\n"))
    assert outcome(arguments) == expected
    for name in COMMANDS[text].split():
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
        Path(name).unlink()
        arguments = [re.sub(rf"(^|:){name}$", r"\g<0>.gz", part) for part in arguments]
    unzipped = re.sub(r"\.gz", "", repr(outcome(arguments)))
    assert unzipped.split() == repr(expected).split()


@every_command
def test_other_encodings_and_overlong_lines_are_refused_by_file_and_line(text, arguments):
    for name in COMMANDS[text].split():
        first, second, rest = (content := Path(name).read_bytes()).split(b"\n", 2)
        for ending, remedy in [
            ("犬".encode("shift-jis"), "iconv"),
            (b"x" * MAX_LINE_BYTES, "longer"),
        ]:
            Path(name).write_bytes(b"\n".join([first, second + ending, rest]))
            assert re.search(f"{name}:2: .*{remedy}", refusal(*arguments))
        Path(name).write_bytes(content)
    assert not result(Path("out"))


@every_command
def test_cr_line_ends_and_utf16_are_refused_by_that_cause(text, arguments):
    for name in COMMANDS[text].split():
        content = Path(name).read_text("utf-8")
        with_cr = content.replace("\n", "\r").encode()
        for saved, cause in [
            (with_cr, "CR alone"),
            (with_cr * (2 * MAX_LINE_BYTES // len(with_cr)), "CR alone"),
            (content.encode("utf-16"), "not UTF-8.*iconv"),
            (content.encode("utf-16-le"), "not UTF-8.*iconv"),
            (content.encode("utf-16-be"), "not UTF-8.*iconv"),
        ]:
            Path(name).write_bytes(saved)
            assert re.search(f"{name}:.*{cause}", refusal(*arguments))
        Path(name).write_text(content, "utf-8")
    assert not result(Path("out"))


def test_standard_input_keeps_the_same_rules():
    lower = "tokenize", "apply", "-s", "lower"
    assert run(*lower, stdin=b"\xef\xbb\xbfA dog\r\n\r\nA\rcat") == "a dog\n\na cat\n"
    assert "standard input: its lines end in CR" in refusal(*lower, stdin=b"A dog\rA cat\r")
    assert "standard input:1: not UTF-8" in refusal(*lower, stdin="A dog\n".encode("utf-16-le"))


@pytest.mark.parametrize("text", [t for t in COMMANDS if re.search(r" a |grid\.toml", t)])
def test_a_prefix_with_a_plain_and_a_zipped_file_is_refused(text, arguments):
    for name in re.findall(r"\ba\.[eji]\w+", COMMANDS[text]):
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
        assert re.search(rf"both \S*{name} and \S*{name}\.gz", refusal(*arguments))
        Path(f"{name}.gz").unlink()
    assert not result(Path("out"))


@pytest.mark.parametrize(
    "text",
    [t for t in COMMANDS if re.search(r"a\.(en|ja)", COMMANDS[t]) and "sentencepiece" not in t],
)
def test_a_separator_inside_a_line_adds_no_line(text, arguments):
    def lines_written(separator):
        for name in ("a.en", "a.ja"):
            write(Path(name), [f"a{separator}b {line}" for line in originals[name]])
        printed, written = outcome(arguments)
        texts = (written[name][0] for name in ("o", "c.en", "c.ja") if name in written)
        return [printed.count("\n"), *(content.count(b"\n") for content in texts)]

    originals = {name: read(Path(name)) for name in ("a.en", "a.ja")}
    assert lines_written("\r\u2028\x85\x0c") == lines_written(" ")


@pytest.mark.parametrize(
    "text", [t for t in COMMANDS if re.match(r"tokenize (apply|undo)|models (tra.s|sc|ca)", t)]
)
def test_an_empty_line_stays_empty_and_moves_no_other(text, arguments):
    run(*arguments)
    expected = read(Path("out/o"))
    for path in Path().glob("a.[eji]*"):
        write(path, [line * (row != 2) for row, line in enumerate(read(path))])
    run(*arguments, "--force")
    found = read(Path("out/o"))
    assert (len(found), found.pop(2)) == (len(expected), "")
    if "score" in text:
        found, expected = map(float, found), [pytest.approx(float(x), abs=1e-4) for x in expected]
    assert list(found) == expected[:2] + expected[3:]


def aligned_files(text):
    return re.findall(r"\b[ab]\.[eji]\w+", COMMANDS[text])


with_aligned_files = pytest.mark.parametrize(
    "text", [text for text in COMMANDS if len(aligned_files(text)) > 1]
)


@with_aligned_files
def test_surplus_empty_lines_at_the_very_end_change_nothing(text, arguments):
    expected = outcome(arguments)
    path = Path(aligned_files(text)[-1])
    write(path, [*read(path), "", " "])
    assert outcome(arguments) == expected


@with_aligned_files
def test_unequal_files_are_named_with_their_counts(text, arguments):
    name = aligned_files(text)[0]
    write(Path(name), read(Path(name))[:-1])
    message = refusal(*arguments)
    assert f"{name} has 5" in message
    assert " has 6" in message


@pytest.mark.parametrize("text", [t for t in COMMANDS if t.endswith(("out/o", "out/c"))])
def test_an_input_is_never_the_output(text, arguments):
    if text.startswith("datasets table"):  # its input is no corpus, unless it is named like one
        Path(arguments[2]).replace("a.en")
        arguments[2] = "a.en"
    name = "a" if text.endswith("out/c") else COMMANDS[text].split()[0]
    before = result(Path())
    message = refusal(*arguments[:-1], name, "--force")
    assert re.search("both an input and the output|goes with it", message)
    assert result(Path()) == before


@pytest.mark.parametrize("text", [t for t in COMMANDS if "-o out/" in t and "study" not in t])
def test_somebody_elses_output_is_not_replaced(text, arguments):
    name = text.split("-o ")[1].split()[0]
    theirs = {"out/c": "out/c.en", "out/s": "out/s/store.json", "out/model": "out/model/model.json"}
    (path := Path(theirs.get(name, name))).parent.mkdir(parents=True)
    path.write_text('{"format_version": 1}')
    assert "already exists" in refusal(*arguments)
    assert path.read_text() == '{"format_version": 1}'


@pytest.mark.parametrize(
    "text", [t for t in COMMANDS if "a.images" in COMMANDS[t] and "STORE" in t and "pair-" not in t]
)
def test_images_are_found_under_any_spelling_and_a_missing_one_is_named(text, arguments):
    names = read(Path("a.images"))
    folder = "" if "vtlm" in text else ".\\images\\"  # the store of regions records no folder
    spelled = [
        f"{folder}{name[:-4]}{end}" for name, end in zip(names, ["", ".PNG#3"] * 3, strict=True)
    ]

    def texts():
        printed, written = outcome(arguments)
        return printed, {k: v for k, v in written.items() if not k.endswith((".images", "c.json"))}

    expected = texts()
    write(Path("a.images"), spelled)
    assert texts() == expected
    if "augment back-translate" not in text:  # there the images only ride along
        write(Path("a.images"), [*names[:2], "lost.png", *names[3:]])
        assert "a.images:3: no image 'lost.png'" in refusal(*arguments)
        assert not result(Path("out"))


def test_validation_scores_references_that_the_vocabulary_cannot_write(scenes, tmp_path):
    valid = scenes.val.derive("en", "en", lambda line: line.replace(".", " жж."))
    model = train_tiny("transformer", scenes.train, valid, None, tmp_path, {"max_steps": 60})
    expected = sacrebleu.corpus_bleu(model.translate(valid["ja"]), [valid["en"]]).score
    assert models.read_summary(tmp_path)["valid_bleu"] == expected > 0


def test_chinese_gets_its_own_tokeniser(tmp_path):
    output, reference = ["一只黑色的狗在草地上跑"], ["一只黑色的狗在雪地上跑"]
    files = write(tmp_path / "output", output), "--ref", write(tmp_path / "reference", reference)
    expected = sacrebleu.corpus_bleu(output, [reference], tokenize="zh").score
    assert run_json("analysis", "score", *files, "--lang", "zh")["bleu"]["score"] == expected > 0
    assert analysis.Bleu("zh_CN").corpus(output, reference).score == expected


def test_in_python_a_line_break_inside_a_sentence_adds_no_line(scene_model, scenes, tmp_path):
    broken = [line.replace("が", "\r\n\u2028が") for line in scenes.val["ja"]]
    model = models.load(scene_model("transformer"))
    assert model.translate(broken) == model.translate([" ".join(line.split()) for line in broken])
    Corpus.from_columns({"ja": broken, "en": scenes.val["en"]}).write(tmp_path / "a")
    assert Corpus.read(tmp_path / "a", ["ja", "en"])["en"] == scenes.val["en"]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("features extract PICTURES --extractor pixels --size 2049 -o out/s", "2,?048"),
        ("features extract PICTURES --extractor pixels --size 15 -o out/s", "16"),
        ("models translate TEXT -i a.ja --beam 1001 -o out/o", "1,?000"),
        ("analysis compare a.en b.en --ref a.en --lang en --resamples 99", "100"),
        ("analysis compare a.en b.en --ref a.en --lang en --resamples 1000001", "1,?000,?000"),
    ],
)
def test_an_option_past_its_limit_is_refused_with_that_limit(text, limit, arguments):
    assert re.search(rf"\b{limit}\b", refusal(*arguments))
    assert not result(Path("out"))


def peak_bytes(work):
    """Of Python's objects and numpy's arrays."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Echo:
    src, tgt, uses_images = "en", "de", False

    def translate(self, sentences, image_ids=None):
        return sentences


def tokenizing(direction):
    flags = ["-s", "lower", "--workers", 1]
    return lambda prefix, out: run("tokenize", direction, *flags, "-i", f"{prefix}.en", "-o", out)


def back_translating(prefix, out):
    augment.BackTranslation(Echo(), src="de", tgt="en")(Corpus.read(prefix, ["en"]), out)


@pytest.mark.parametrize(
    "work",
    [tokenizing("apply"), tokenizing("undo"), back_translating],
    ids=["apply", "undo", "back-translate"],
)
def test_ten_times_the_lines_take_no_more_memory(tmp_path, work):
    def peak(count):
        write(tmp_path / f"{count}.en", [f"A long line of text, number {n}" for n in range(count)])
        return peak_bytes(lambda: work(tmp_path / str(count), tmp_path / f"out-{count}"))

    peak(1)  # imports
    # The lines would take 1.7 MB. Python's lists of freed tuples and floats swing by 0.2 MB.
    assert peak(20_000) < peak(2_000) + 500_000


@pytest.mark.parametrize(
    "text",
    [t for t in COMMANDS if "models train" not in t and "pretrain" not in t and "a.npy" not in t],
)
def test_ten_times_the_lines_take_at_most_ten_times_the_work(text, arguments):
    """Calls are counted, since a clock would depend on the machine."""

    def calls():
        with cProfile.Profile() as profile:
            outcome(arguments)
        return sum(entry.callcount for entry in profile.getstats())

    few = min(calls(), calls())  # the first run imports
    for path in [*Path().glob("[ab].[eji]*"), Path("rows"), Path("a.tsv")]:
        write(path, read(path) * 10)
    assert calls() < 11 * few


def test_a_model_reads_only_a_block_of_lines_and_a_batch_of_images(
    scene_model, scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr("mmtkit.models.cli.inputs.BLOCK", 100)

    def peak(copies):
        source, images = (
            write(tmp_path / name, lines * copies)
            for name, lines in [("ja", scenes.test["ja"]), ("images", scenes.test.images)]
        )
        flags = ["-i", source, "--targets", source, "--images", images, "-o", tmp_path / "out"]
        flags += ["--features", scenes.store.folder, "--force"]
        return peak_bytes(lambda: run("models", "score", scene_model("gated"), *flags))

    peak(1)  # imports
    assert peak(50) < 1.5 * peak(10)


def test_memory_follows_the_batch_and_not_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(features.writer, "SHARD_BYTES", 2**20)
    array, names = np.ones((400, 49, 512), np.float16), list(map(str, range(400)))
    np.save(tmp_path / "a.npy", array)

    def work():
        store = features.import_features(
            tmp_path / "a.npy", "npy", images=names, out=tmp_path / "s"
        )
        features.export_features(store, names, out=tmp_path / "b.npy")

    assert peak_bytes(work) < array.nbytes / 4
