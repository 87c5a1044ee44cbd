"""A kill, a full disk and a second process, for each kind of long work."""

import os
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from functools import cache

import pytest

from benchmarks import kills
from mmtkit.core.outputs import claim_folder, claim_name
from tests.forks import Fork
from tests.support import refusal, run, write

WORK = ["training", "extraction", "augmentation"]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    found = kills.make_jobs(folder)
    run(
        "features",
        "export",
        folder / "store",
        "--images",
        folder / "train.images",
        "-o",
        folder / "a.npy",
    )
    others = {
        "import": "features import DATA/a.npy --format npy --images DATA/train.images",
        "export": "features export DATA/store --images DATA/train.images",
        "segmenting": "tokenize apply -s lower -i DATA/train.en",
        "mixing": "augment mix --real DATA/train --synthetic DATA/few --src ja --tgt en --ratio 1",
    }
    for name, text in others.items():
        arguments = [part.replace("DATA", str(folder)) for part in text.split()]
        found[name] = lambda out, arguments=arguments: [*arguments, "-o", out / "result"]
    return found


@pytest.fixture(scope="module")
def unbroken(jobs, tmp_path_factory):
    """Gives the folder in which a job has run to its end."""

    @cache
    def folder_of(name):
        run(*jobs[name](folder := tmp_path_factory.mktemp(name)))
        return folder

    return folder_of


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.printed()
        time.sleep(0.002)


def start(job, out):
    """As `kills.start`, in a fork."""
    out.mkdir()
    process = Fork(*job(out))
    wait_until(lambda: any(out.iterdir()), process)
    return process


@pytest.mark.parametrize("name", WORK)
def test_killed_at_two_moments_it_ends_as_an_unbroken_run(jobs, tmp_path, monkeypatch, name):
    monkeypatch.setattr(kills, "start", start)
    differences = kills.trials(jobs[name], tmp_path, 2, lambda arguments: run(*arguments))
    assert list(differences) == [[], []]


@contextmanager
def room_for(size):
    """No file can grow past `size`: writes fail part-way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", [*WORK, "import", "export", "segmenting", "mixing"])
def test_a_full_disk_is_named_and_the_rerun_ends_well(jobs, unbroken, tmp_path, name):
    job, out = jobs[name], tmp_path / "out"
    with room_for(100_000):
        message = refusal(*job(out)).splitlines()[-1]
    assert str(out) in message
    assert "File too large" in message
    assert not list(out.rglob("*.partial"))
    run(*job(out))
    assert kills.result(out) == kills.result(unbroken(name))


@pytest.mark.parametrize("name", ["extraction", "import"])
def test_a_full_disk_keeps_the_store_that_was_to_be_replaced(jobs, unbroken, tmp_path, name):
    shutil.copytree(unbroken(name), tmp_path, dirs_exist_ok=True)
    expected = kills.result(tmp_path)
    with room_for(100_000):
        assert "File too large" in refusal(*jobs[name](tmp_path), "--force")
    assert kills.result(tmp_path).items() >= expected.items()
    run(*jobs[name](tmp_path), "--force")
    assert kills.result(tmp_path) == expected


def test_a_forced_extraction_that_is_killed_keeps_the_old_store(jobs, unbroken, tmp_path):
    job = jobs["extraction"]
    shutil.copytree(unbroken("extraction"), tmp_path, dirs_exist_ok=True)
    expected = kills.result(tmp_path)
    with Fork(*job(tmp_path), "--force") as process:
        wait_until(lambda: any(tmp_path.glob("*/.replacement/unfinished.json")), process)
    assert process.poll() == -signal.SIGKILL
    assert kills.result(tmp_path).items() >= expected.items()
    run(*job(tmp_path), "--force")
    assert kills.result(tmp_path) == expected


@pytest.mark.parametrize("name", ["export", "segmenting", "mixing"])
def test_a_full_disk_keeps_the_result_that_was_to_be_replaced(jobs, unbroken, tmp_path, name):
    shutil.copytree(unbroken(name), tmp_path, dirs_exist_ok=True)
    expected = kills.result(tmp_path)
    with room_for(100_000):
        refusal(*jobs[name](tmp_path), "--force")
    assert kills.result(tmp_path) == expected


def test_no_space_left_comes_with_its_remedy(tmp_path):
    text = write(tmp_path / "text", ["a dog"])
    message = refusal("tokenize", "apply", "-s", "lower", "-i", text, "-o", "/dev/full")
    assert "No space left" in message
    assert "Make room" in message


@pytest.mark.parametrize("name", [*WORK, "import", "export", "segmenting", "mixing"])
def test_a_second_writer_is_refused_and_changes_nothing(jobs, tmp_path, name):
    arguments = jobs[name](tmp_path)
    output = tmp_path / (arguments[-1] + ".parts" if name == "augmentation" else arguments[-1])
    with (claim_folder if name in (*WORK, "import") else claim_name)(output):
        before = kills.result(tmp_path)
        assert "Another process is writing" in refusal(*arguments)
        assert kills.result(tmp_path) == before


def test_a_running_training_is_not_disturbed_by_a_second(jobs, unbroken, tmp_path):
    arguments = jobs["training"](tmp_path)
    with Fork(*arguments) as process:
        wait_until((tmp_path / "model/training.json").exists, process)
        os.kill(process.pid, signal.SIGSTOP)
        forced = [flag for flag in arguments if flag != "--resume"]
        assert "Another process is writing" in refusal(*forced, "--force")
        os.kill(process.pid, signal.SIGCONT)
        assert process.wait() == 0
    assert kills.result(tmp_path) == kills.result(unbroken("training"))
