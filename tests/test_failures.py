"""A kill, a full disk and a second process, for each kind of long work."""

import resource
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from benchmarks import kills
from mmtkit.core.outputs import claim_folder, claim_name
from tests.support import command, refusal, run, write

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


@pytest.mark.parametrize("name", WORK)
def test_killed_at_two_moments_it_ends_as_an_unbroken_run(jobs, tmp_path, name):
    assert list(kills.trials(jobs[name], tmp_path, 2, lambda arguments: run(*arguments))) == [
        [],
        [],
    ]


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
def test_a_full_disk_is_named_and_the_rerun_ends_well(jobs, tmp_path, name):
    job, out = jobs[name], tmp_path / "out"
    run(*job(out))
    expected = kills.result(out)
    shutil.rmtree(out)
    with room_for(100_000):
        message = refusal(*job(out)).splitlines()[-1]
    assert str(out) in message
    assert "File too large" in message
    assert not list(out.rglob("*.partial"))
    run(*job(out))
    assert kills.result(out) == expected


@pytest.mark.parametrize("name", ["extraction", "import"])
def test_a_full_disk_keeps_the_store_that_was_to_be_replaced(jobs, tmp_path, name):
    run(*jobs[name](tmp_path))
    expected = kills.result(tmp_path)
    with room_for(100_000):
        assert "File too large" in refusal(*jobs[name](tmp_path), "--force")
    assert kills.result(tmp_path).items() >= expected.items()
    run(*jobs[name](tmp_path), "--force")
    assert kills.result(tmp_path) == expected


def test_a_forced_extraction_that_is_killed_keeps_the_old_store(jobs, tmp_path):
    job = jobs["extraction"]
    run(*job(tmp_path))
    expected = kills.result(tmp_path)
    process = subprocess.Popen(command(*job(tmp_path), "--force"))
    while not any(tmp_path.glob("*/.replacement/unfinished.json")):
        assert process.poll() is None
    process.kill()
    process.wait()
    assert kills.result(tmp_path).items() >= expected.items()
    run(*job(tmp_path), "--force")
    assert kills.result(tmp_path) == expected


@pytest.mark.parametrize("name", ["export", "segmenting", "mixing"])
def test_a_full_disk_keeps_the_result_that_was_to_be_replaced(jobs, tmp_path, name):
    run(*jobs[name](tmp_path))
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


def test_a_running_training_is_not_disturbed_by_a_second(jobs, tmp_path):
    run(*jobs["training"](tmp_path / "alone"))
    process = kills.start(jobs["training"], tmp_path / "out")
    while not (tmp_path / "out/model/training.json").exists():
        assert process.poll() is None
    process.send_signal(kills.signal.SIGSTOP)
    try:
        forced = [flag for flag in jobs["training"](tmp_path / "out") if flag != "--resume"]
        assert "Another process is writing" in refusal(*forced, "--force")
    finally:
        process.send_signal(kills.signal.SIGCONT)
    assert process.wait() == 0
    assert kills.result(tmp_path / "out") == kills.result(tmp_path / "alone")
