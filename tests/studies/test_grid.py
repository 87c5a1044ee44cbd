import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mmtkit import studies
from mmtkit.core.manifests import digest, file_digest
from mmtkit.models.networks import Transformer
from mmtkit.studies.digests import path_digest
from tests.forks import Fork
from tests.support import ROOT, TINY, invoke, read, refusal, run, run_json, write

CONFIG = f"""
src = "ja"
tgt = "en"
train = "data/train"
valid = "data/val"
tests = {{ test = "data/test" }}
features = "data/store"
seeds = [1, 2]
resamples = 200

[settings]
{os.linesep.join(f"{key} = {value!r}" for key, value in TINY.items())}
max_steps = 60
valid_every = 30

[systems.text]

[systems.gated]
arch = "gated"
"""

# Stands in for SLURM: runs each job, and each task of an array, at once.
SBATCH = """#!/usr/bin/env bash
tasks=1
for argument; do [[ $argument == --array=* ]] && tasks=${argument#*-*-*-}; done
for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task sh -c "${@: -1}" >&2; done
echo 42
"""


class Broken(Transformer):
    def encode(self, batch):
        raise RuntimeError("a bug of the user's")


def lay_out(scenes, folder):
    shutil.copytree(scenes.folder, folder / "data", ignore=shutil.ignore_patterns("images"))
    (folder / "grid.toml").write_text(CONFIG)
    return folder


def grid(folder):
    return ["study", "grid", "--config", folder / "grid.toml", "-o", folder / "out"]


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    folder = lay_out(scenes, tmp_path_factory.mktemp("grid"))
    run(*grid(folder))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """A finished grid, moved to another place."""
    return shutil.copytree(finished, tmp_path / "copy")


def edit(folder, old, new):
    text = (folder / "grid.toml").read_text()
    assert old in text
    (folder / "grid.toml").write_text(text.replace(old, new))


def open_steps(folder):
    lines = (line.split("\t") for line in run(*grid(folder), "--list").splitlines())
    return [name for name, state, _ in lines if state != "done"]


def table(folder):
    return (folder / "out/report/scores.md").read_text()


def test_the_table_holds_what_compare_finds_in_the_outputs(finished):
    systems = [
        f"--system={n}={finished}/out/translate/{n}/*/test/output.en" for n in ("text", "gated")
    ]
    scoring = ["--ref", finished / "data/test.en", "--lang", "en", "--resamples", 200]
    expected = run_json("analysis", "compare", *systems, *scoring)["systems"]
    result = run_json(*grid(finished))
    assert result["comparisons"]["test BLEU"]["systems"] == expected
    assert [len(runs) for runs in result["image_use"].values()] == [2]
    cell = "{score:.2f} ± {spread:.2f}".format(**expected[1])
    assert cell in table(finished)
    assert cell.replace("±", r"$\pm$") in (finished / "out/report/scores.tex").read_text()


def test_a_rerun_does_nothing(folder):
    def times():
        return {p: p.stat().st_mtime_ns for p in (folder / "out").glob("[!.]*/**/*")}

    before = times()
    run(*grid(folder))
    assert times() == before


def judging(run, *kinds):
    names = {"train": "", "translate": "/test", "score": "/test/bleu", "image-use": "/test"}
    return [f"{kind}/{run}{names[kind]}" for kind in kinds]


TEXT_RUN = ("train", "translate", "score")
GATED_RUN = (*TEXT_RUN, "image-use")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[1, 2]", "[1, 2, 3]", judging("text/3", *TEXT_RUN) + judging("gated/3", *GATED_RUN)),
        (
            "[systems.text]",
            "[systems.text]\nsettings.dropout = 0.05",
            judging("text/1", *TEXT_RUN) + judging("text/2", *TEXT_RUN),
        ),
        (
            "[systems.text]",
            "[systems.text]\nsettings.beam = 2",
            judging("text/1", *TEXT_RUN[1:]) + judging("text/2", *TEXT_RUN[1:]),
        ),
        (
            "[systems.text]",
            "[systems.text]\n[systems.new]",
            judging("new/1", *TEXT_RUN) + judging("new/2", *TEXT_RUN),
        ),
        ("seeds", 'baseline = "gated"\nseeds', []),
    ],
    ids=["seed", "setting", "beam", "system", "baseline"],
)
def test_a_changed_config_opens_just_the_steps_that_depend_on_it(folder, old, new, expected):
    edit(folder, old, new)
    assert open_steps(folder) == [*expected, "report"]


def test_a_changed_reference_is_scored_again_and_not_translated(folder):
    before = table(folder)
    write(folder / "data/test.en", read(folder / "data/test.en")[::-1])
    assert {name.split("/")[0] for name in open_steps(folder)} == {"score", "image-use", "report"}
    run(*grid(folder))
    assert table(folder) != before


def test_a_run_killed_in_a_training_ends_with_the_same_table(folder, finished):
    shutil.rmtree(folder / "out/train/gated/2")
    with Fork(*grid(folder)) as process:
        while not (folder / "out/train/gated/2/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert "train/gated/2" in open_steps(folder)
    assert "Resuming after step" in invoke(*grid(folder)).stderr
    assert table(folder) == table(finished)


ARCHITECTURE = """
from mmtkit.models.networks import ARCHITECTURES
from my_layers import extra_layer

class Mine(ARCHITECTURES["gated"]):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.extra = extra_layer()
"""
LAYERS = "import torch\nextra_layer = lambda: torch.nn.{}"


@pytest.fixture
def with_mine(folder, user_code):
    """The grid, and a finished system whose architecture imports another module of the user's."""
    user_code("my_layers.py", LAYERS.format("Identity()"))
    user_code("my_fusion.py", ARCHITECTURE)
    mine = '[systems.mine]\narch = "my_fusion:Mine"\nsettings.max_steps = 2'
    edit(folder, "[systems.gated]", f"{mine}\n[systems.gated]")
    assert "stale" not in run(*grid(folder), "--json")
    return folder


def trainings(folder):
    return {path: path.read_bytes() for path in folder.glob("out/train/*/*/model.safetensors")}


def test_a_change_to_what_an_architecture_imports_marks_its_results(with_mine, user_code):
    folder, before, scores = with_mine, trainings(with_mine), table(with_mine)
    user_code("my_layers.py", LAYERS.format("Linear(2, 2)"))  # the old weights no longer load
    assert open_steps(folder) == [
        *judging("mine/1", *GATED_RUN),
        *judging("mine/2", *GATED_RUN),
        "report",
    ]
    assert "train/mine/1\tstale\tmy_layers\n" in run(*grid(folder), "--list")

    shown = invoke(*grid(folder))
    assert (shown.exit_code, trainings(folder)) == (0, before)
    assert "mine (stale)" in shown.stdout
    assert "--rerun-stale" in shown.stderr
    assert table(folder) == scores.replace("| mine |", "| mine (stale) |")
    for path in (folder / "out/report").iterdir():
        if path.suffix not in (".png", ".pdf"):
            assert "mine (stale)" in path.read_text("utf-8"), path.name
    result = run_json(*grid(folder))
    names = [system["name"] for system in result["comparisons"]["test BLEU"]["systems"]]
    assert names == ["text", "mine (stale)", "gated"]
    assert result["changed_code"]["train/mine/2"] == ["my_layers"]

    assert "stale" not in run(*grid(folder), "--rerun-stale", "--json")
    changed = [path.parts[-3] for path, old in before.items() if path.read_bytes() != old]
    assert changed == ["mine", "mine"]
    assert len(list(folder.glob("out/replaced/train/mine/*/*/model.safetensors"))) == 2


def states_by_kind(folder):
    found = {}
    for step in run_json(*grid(folder), "--list")["steps"]:
        found.setdefault(step["name"].split("/")[0], set()).add(step["state"])
    return [state for kind in GATED_RUN for state in found[kind]]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("models/networks/layers.py", ["stale", "stale", "stale", "stale"]),
        ("tokenize/bpe.py", ["stale", "stale", "ready", "stale"]),
        ("core/text.py", ["stale", "stale", "ready", "stale"]),
        ("analysis/metrics.py", ["done", "done", "ready", "stale"]),
        ("augment/mixing.py", ["done", "done", "done", "done"]),
    ],
)
def test_a_change_to_mmtkit_reaches_the_steps_that_run_it(folder, change_mmtkit, file, expected):
    change_mmtkit(file)
    assert states_by_kind(folder) == expected


def test_trainings_from_before_code_was_recorded_are_stale_and_kept(with_mine, user_code):
    """Their recipes lack a setting, and the file of a user's architecture was an input."""
    folder, before = with_mine, trainings(with_mine)
    study = studies.Grid.read(folder / "grid.toml").plan(folder / "out")
    for name, step in study.steps.items():
        record = json.loads((path := folder / f"out/.steps/{name}.json").read_text())
        del record["code"]
        if name.startswith("train/"):
            del record["settings"]["recipe"]["text"]["joint_bpe"]
            files = [path_digest(file, folder / "digests") for file in step.files]
            if "mine" in name:
                files.append(file_digest(user_code("my_fusion.py", ARCHITECTURE)))
            record["key"] = digest([record["settings"], files, {}])
        path.write_text(json.dumps(record))
    assert "Running train/" not in invoke(*grid(folder)).stderr
    assert (table(folder).count("(stale)"), trainings(folder)) == (3, before)
    edit(folder, "max_steps = 60", "max_steps = 61")
    assert "train/text/1\tready" in run(*grid(folder), "--list")


def test_a_failed_system_is_named_and_shown_as_missing(folder):
    edit(folder, "[systems.text]", f'[systems.mine]\narch = "{__name__}:Broken"\n[systems.text]')
    assert "train/mine/1 failed: RuntimeError: a bug of the user's" in refusal(*grid(folder))
    assert "| mine | missing |" in table(folder)
    assert table(folder).count("±") == 3
    assert "†" not in table(folder)  # the baseline is the one that failed


def test_a_training_that_is_run_again_and_fails_keeps_its_old_model(folder, finished):
    before = trainings(folder)
    edit(folder, "[systems.text]", f'[systems.text]\narch = "{__name__}:Broken"')
    assert "train/text/1 failed" in refusal(*grid(folder))
    edit(folder, f'arch = "{__name__}:Broken"', "")
    assert "Running" not in invoke(*grid(folder)).stderr
    assert (trainings(folder), table(folder)) == (before, table(finished))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "Did you mean 'seeds'"),
        ("resamples", "max_steps", "settings = { max_steps = ... }"),
        ("[1, 2]", "[1, 1]", "none twice"),
        ('arch = "gated"', 'arc = "gated"', "Did you mean 'systems.gated.arch'"),
        ('arch = "gated"', 'arch = "gate"', "System gated: Unknown architecture"),
        ('arch = "gated"', "settings.droput = 0", "System gated: Unknown setting"),
        ('arch = "gated"', 'steps.en = ["bpe:codes"]', "Cannot read"),
        ("systems.gated", 'systems."../up"', "also names a folder"),
        ('arch = "gated"', 'steps.en = ["lower", "moses:en"]', "writes lower case"),
        ("data/test", "data/tset", "There is no file"),
        ('features = "data/store"', "", "It reads images"),
        ("data/store", "data/nowhere", "not a feature store"),
        ("resamples = 200", 'image_dir = "data"', "test.images:1: no image"),
    ],
)
def test_the_whole_config_is_checked_before_the_first_step(scenes, tmp_path, old, new, message):
    edit(lay_out(scenes, tmp_path), old, new)
    assert message in refusal(*grid(tmp_path))
    assert not (tmp_path / "out").exists()


def test_an_input_edited_during_a_run_leaves_no_gap_in_its_table(folder, finished):
    shutil.rmtree(folder / "out/report")
    study = studies.Grid.read(folder / "grid.toml").plan(folder / "out")
    report = study.steps.pop("report")
    study.add("edit", lambda _: write(folder / "data/train.en", ["changed"] * 600))
    study.steps["report"] = report
    study.run()
    assert table(folder) == table(finished)


def test_a_users_step_builds_on_the_grids(folder):
    study = studies.Grid.read(folder / "grid.toml").plan(folder / "out")
    output = study["translate/gated/1/test"].folder / "output.en"
    mine = study.add("count", lambda out: write(out / "n", [len(read(output))]), inputs=[output])
    assert study.run()["count"].state == "done"
    assert read(mine.folder / "n") == ["40"]


def test_the_slurm_script_finishes_a_grid(folder, finished, tmp_path):
    shutil.rmtree(folder / "out/train/text/2")
    write(tmp_path / "sbatch", [SBATCH]).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    script = ["bash", ROOT / "examples/slurm.sh", folder / "grid.toml", folder / "out", "--time=9"]
    done = subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stderr.count("Running train/") == 1, done.stderr
    assert done.stderr.index("Running train/text/2") < done.stderr.index("Running translate/")
    assert (open_steps(folder), table(folder)) == ([], table(finished))


def test_the_slurm_script_extracts_before_it_trains(tmp_path):
    """Here mmtkit is a stand-in too, which notes how it is called."""
    steps = ["train/a/1", "features", "more-features/test-1", "report"]
    listing = "\\n".join(f"{step}\\tready" for step in steps)
    mmtkit = ["#!/bin/bash", f'[[ ${{@: -1}} == --list ]] && printf "{listing}" || echo "${{@:7}}"']
    write(tmp_path / "mmtkit", mmtkit).chmod(0o755)
    write(tmp_path / "sbatch", [SBATCH]).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    script = ["bash", ROOT / "examples/slurm.sh", "grid.toml", "out"]
    done = subprocess.run(script, env=environment, capture_output=True, text=True)
    assert done.stderr.split()[1::2] == ["features", "more-features/test-1", "train/a/1"]


@pytest.mark.parametrize(
    ("name", "text_only", "fusion"),
    [("grid", "text-only", "concat"), ("grid-recurrent", "gru", "doubly-attentive")],
)
def test_the_example_configs_are_valid(data, tmp_path, name, text_only, fusion):
    config = ROOT / f"examples/{name}.toml"
    steps = run_json("study", "grid", "--config", config, "-o", tmp_path, "--list")
    waits = {step["name"]: step["waits_for"] for step in steps["steps"]}
    assert (waits[f"train/{text_only}/3"], waits[f"train/{fusion}/3"]) == ([], ["features"])
