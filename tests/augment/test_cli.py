import pytest

from mmtkit import Corpus, models
from mmtkit.datasets.scenes import COLOURS
from tests.support import read, refusal, run, write


@pytest.fixture
def flags(scenes):
    return ["--src", "en", "--tgt", "ja", "--features", scenes.store.folder]


def colours(lines):
    return [{*line.split()} & {*COLOURS} for line in lines]


@pytest.mark.parametrize(
    ("name", "roles", "sees"),
    [
        ("back-translate", {"translator": "transformer"}, False),
        ("multimodal-back-translate", {"translator": "doubly-attentive"}, True),
        ("caption-back-translate", {"translator": "gated", "tgt-captioner": ["en", "ja"]}, True),
        ("dual-caption", {"src-captioner": ["en", "ja"], "tgt-captioner": ["en", "ja"]}, True),
        ("joint-caption", {"tgt-captioner": ["en", "ja"]}, True),
    ],
)
def test_each_strategy_runs_on_saved_models(
    name, roles, sees, flags, scene_model, scenes, tmp_path
):
    for role, model in roles.items():
        folder = (
            scene_model(model)
            if role == "translator"
            else scene_model("object-relation", languages=model)
        )
        flags += [f"--{role}", folder]
    run("augment", name, "--data", scenes.folder / "test", *flags, "-o", tmp_path / "made")
    made = Corpus.read(tmp_path / "made", ["en", "ja"])
    assert made.images == scenes.test.images
    right = sum(
        a == b for a, b in zip(colours(made["en"]), colours(scenes.test["en"]), strict=True)
    )
    assert (right >= 0.8 * len(made)) == sees


def test_a_saved_model_serves_its_languages_under_their_other_codes(scene_model, scenes, tmp_path):
    write(tmp_path / "spare.jpn", scenes.val["ja"])
    write(tmp_path / "spare.images", scenes.val.images)
    run(
        *("augment", "multimodal-back-translate", "--src", "eng", "--tgt", "jpn"),
        *("--translator", scene_model("gated"), "--features", scenes.store.folder),
        *("--data", tmp_path / "spare", "-o", tmp_path / "made"),
    )
    model = models.load(scene_model("gated"), features=scenes.store)
    assert read(tmp_path / "made.eng") == model.translate(scenes.val["ja"], scenes.val.images)


def test_a_score_without_a_scorer_is_refused_by_its_flag(scenes, tmp_path):
    data = "--data", scenes.folder / "val", "--src", "ja", "--tgt", "en", "-o", tmp_path / "kept"
    assert "--scorer goes with" in refusal("augment", "filter", *data, "--min-score", -1)


def test_a_missing_image_is_named_by_its_line_before_the_work(flags, scene_model, tmp_path):
    write(tmp_path / "data.ja", ["丸"] * 2)
    write(tmp_path / "data.images", ["val-00000", "gone"])
    options = [
        "--translator",
        scene_model("gated"),
        "--data",
        tmp_path / "data",
        "-o",
        tmp_path / "o",
    ]
    assert "data.images:2: no image" in refusal(
        "augment", "multimodal-back-translate", *flags, *options
    )
    assert not list(tmp_path.glob("o*"))


def test_pairs_are_made_filtered_and_mixed(scene_model, scenes, tmp_path):
    direction, test = ["--src", "ja", "--tgt", "en"], scenes.folder / "test"
    run(
        "augment",
        "pair-captions",
        "--data",
        test,
        *direction,
        "--tag",
        "<x>",
        "-o",
        tmp_path / "made",
    )
    scorer = ["--scorer", scene_model("transformer"), "--keep-best", 0.25]
    run(
        "augment",
        "filter",
        "--data",
        tmp_path / "made",
        *direction,
        *scorer,
        "-o",
        tmp_path / "kept",
    )
    corpora = ["--real", test, "--synthetic", tmp_path / "kept", *direction]
    run("augment", "mix", *corpora, "--ratio", "2:1", "-o", tmp_path / "mixed")
    mixed = Corpus.read(tmp_path / "mixed", ["ja", "en"])
    assert [line.startswith("<x> ") for line in mixed["ja"]] == [False] * 40 + [True] * 20
    assert mixed.protected == ("<x>",)
    assert "1:2" in refusal("augment", "mix", *corpora, "--ratio", "half", "-o", tmp_path / "other")
