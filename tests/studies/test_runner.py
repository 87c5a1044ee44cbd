import signal
import subprocess
import sys
import time

import pytest

from mmtkit.core import InputError, MmtkitError
from mmtkit.studies import Study
from tests.support import read, write

# Each step notes its name in `calls`, and then waits until the file `go` exists.
WORKER = """
import sys, time
from pathlib import Path
from mmtkit.studies import Study

root = Path(sys.argv[1])

def work(folder):
    with (root / "calls").open("a") as calls:
        print(folder.name, file=calls)
    (folder / "half").touch(exist_ok=False)
    while not (root / "go").exists():
        time.sleep(0.01)

study = Study(root / "out")
study.add("last", work, inputs=[study.add(f"step{n}", work) for n in range(8)])
assert {status.state for status in study.run().values()} == {"done"}
"""


class Chain:
    """a and b each read a file; ab joins them; summary tolerates their failure."""

    def __init__(self, folder):
        self.folder, self.calls, self.suffix = folder, [], ""
        write(folder / "a.txt", ["one"])
        write(folder / "b.txt", ["two"])

    def study(self):
        study = Study(self.folder / "out")

        def add(name, make, **options):
            def run(folder):
                self.calls.append(name)
                (folder / "result").write_text(make())

            return study.add(name, run, **options).folder / "result"

        def copy(name):
            text = (self.folder / name).read_text()
            return text if text != "broken\n" else str(1 / 0)

        a = add("a", lambda: copy("a.txt"), inputs=[self.folder / "a.txt"])
        b = add(
            "b",
            lambda: copy("b.txt") + self.suffix,
            inputs=[self.folder / "b.txt"],
            settings=self.suffix,
        )
        ab = add("ab", lambda: a.read_text() + b.read_text(), inputs=[a, b])
        add("summary", lambda: str(ab.exists()), inputs=[ab, b], tolerant=True)
        return study

    def run(self, only=None):
        self.calls = []
        self.study().run(only)
        return self.calls

    def states(self):
        return [status.state for status in self.study().status().values()]


@pytest.fixture
def chain(tmp_path):
    return Chain(tmp_path)


def test_a_rerun_does_nothing_even_after_a_touch(chain, tmp_path):
    assert chain.run() == ["a", "b", "ab", "summary"]
    write(tmp_path / "a.txt", ["one"])
    assert chain.run() == []


def test_a_change_redoes_just_what_depends_on_it_and_keeps_the_old_result(chain, tmp_path):
    chain.run()
    write(tmp_path / "a.txt", ["uno"])
    assert chain.run() == ["a", "ab", "summary"]
    chain.suffix = "!"
    assert chain.run() == ["b", "ab", "summary"]
    assert (tmp_path / "out/ab/result").read_text() == "uno\ntwo\n!"
    assert [path.read_text() for path in tmp_path.glob("out/replaced/a/*/result")] == ["one\n"]


def test_a_deleted_result_is_made_again(chain, tmp_path):
    chain.run()
    (tmp_path / "out/ab/result").unlink()
    assert chain.run() == ["ab", "summary"]


def test_a_changed_file_in_an_input_folder_counts(tmp_path):
    (tmp_path / "store").mkdir()
    calls, study = [], Study(tmp_path / "out")
    study.add("step", calls.append, inputs=[tmp_path / "store"])
    for text in ("one", "one", "three"):
        write(tmp_path / "store" / "shard", [text])
        study.run()
    assert len(calls) == 2


def test_a_failure_blocks_only_what_needs_it_and_is_tried_again(chain, tmp_path):
    write(tmp_path / "a.txt", ["broken"])
    assert chain.run() == ["a", "b", "summary"]
    assert chain.states() == ["failed", "done", "blocked", "done"]
    assert "ZeroDivisionError" in chain.study().status()["a"].error
    assert chain.run() == ["a"]
    write(tmp_path / "a.txt", ["mended"])
    assert chain.run() == ["a", "ab", "summary"]


def test_one_step_runs_alone_once_its_inputs_are_there(chain, tmp_path):
    assert chain.states() == ["ready", "ready", "waiting", "waiting"]
    assert not (tmp_path / "out").exists()
    assert chain.run("b") == ["b"]
    with pytest.raises(MmtkitError, match="ab waits for a"):
        chain.run("ab")


def test_files_that_no_step_wrote_are_left_alone(chain, tmp_path):
    (tmp_path / "out/ab").mkdir(parents=True)
    write(tmp_path / "out/ab/notes", ["mine"])
    with pytest.raises(InputError, match="No step of this study wrote it"):
        chain.run()
    assert (chain.calls, read(tmp_path / "out/ab/notes")) == ([], ["mine"])


def test_undoing_a_change_brings_the_old_results_back(chain, tmp_path):
    for chain.suffix in ("", "!", ""):
        calls = chain.run()
    assert (calls, chain.states()) == ([], ["done"] * 4)
    assert (tmp_path / "out/ab/result").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("name", ["../up", "/root", "a", "A/inner", "replaced", "two words", ""])
def test_a_name_must_give_a_folder_of_its_own(chain, name):
    with pytest.raises(InputError):
        chain.study().add(name, print)


def start_workers(root, count):
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, root]) for _ in range(count)]
    while not (root / "calls").exists() or len(read(root / "calls")) < count:
        assert all(worker.poll() is None for worker in workers)
        time.sleep(0.01)
    return workers


def test_two_processes_never_run_the_same_step(tmp_path):
    workers = start_workers(tmp_path, 2)
    (tmp_path / "go").touch()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert sorted(read(tmp_path / "calls")) == ["last", *(f"step{n}" for n in range(8))]


def test_a_lock_dies_with_its_process_and_the_step_starts_afresh(tmp_path):
    (worker,) = start_workers(tmp_path, 1)
    study = Study(tmp_path / "out")
    study.add("step0", print)
    assert study.status()["step0"].state == "running"
    worker.send_signal(signal.SIGKILL)
    worker.wait()
    assert study.status()["step0"].state == "ready"
    (tmp_path / "go").touch()
    subprocess.run([sys.executable, "-c", WORKER, tmp_path], check=True, timeout=60)
    assert read(tmp_path / "calls").count("step0") == 2
