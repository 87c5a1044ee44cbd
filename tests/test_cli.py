import os
import re
import subprocess
import sys

import click
import pytest

from mmtkit.cli import COMMANDS, main
from mmtkit.core import hardware
from mmtkit.core.hardware import passive_waits
from mmtkit.core.progress import track
from mmtkit.models import choices, networks
from mmtkit.models.training.tuning import VISUAL_TASKS
from tests.support import all_commands, command, python, refusal, run, write

RUN_AND_LIST_MODULES = """
import sys
from mmtkit.cli import main
main(sys.argv[1:], standalone_mode=False)
print("torch imported:", "torch" in sys.modules)
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "tokenize apply -s moses:en -s mecab -i {text}",
        "features info {store}",
        "analysis score {text} --ref {text} --lang en",
    ],
)
def test_light_commands_do_not_import_torch(arguments, scenes, tmp_path):
    text = write(tmp_path / "text", ["A dog runs."])
    arguments = [part.format(text=text, store=scenes.store.folder) for part in arguments.split()]
    assert python(RUN_AND_LIST_MODULES, *arguments).endswith("torch imported: False\n")


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        ("analysis score {text} --ref {text} --lang en", "scipy pydantic rich jinja2 sacremoses"),
        ("tokenize apply -s joiners -i {text}", "numpy pydantic rich loky"),
    ],
)
def test_short_commands_do_not_import_what_they_do_not_use(arguments, unused, tmp_path):
    text = write(tmp_path / "text", ["A dog runs fast."])
    code = RUN_AND_LIST_MODULES + "print(*sys.modules)"
    modules = python(code, *(part.format(text=text) for part in arguments.split())).split()
    assert "click" in modules
    assert not set(unused.split()) & set(modules)


ASK_FOR_HELP = """
import sys
from mmtkit.cli import main
for names in sys.argv[1:]:
    main([*names.split(), "--help"], standalone_mode=False)
    assert "torch" not in sys.modules, f"mmtkit {names} --help imports torch"
from mmtkit.models import train
assert "torch" in sys.modules  # so the check can fail
"""


def test_no_help_imports_torch():
    python(ASK_FOR_HELP, "", *COMMANDS, *map(" ".join, all_commands()))


def test_help_lists_the_names_that_the_library_takes():
    assert tuple(networks.ARCHITECTURES) == choices.ARCHITECTURE_NAMES
    assert tuple(networks.OBJECTIVES) == choices.OBJECTIVE_NAMES
    assert tuple(networks.TUNINGS) == choices.TUNING_NAMES
    assert tuple(VISUAL_TASKS) == choices.VISUAL_TASK_NAMES


@pytest.mark.parametrize("names", list(all_commands()), ids=" ".join)
def test_every_command_shows_an_example(names):
    assert f"mmtkit {' '.join(names)} " in run(*names, "--help")


@pytest.mark.parametrize("names", list(all_commands()), ids=" ".join)
def test_every_flag_is_explained(names):
    found = main
    for name in names:
        found = found.get_command(None, name)
    options = [p for p in found.params if isinstance(p, click.Option) and not p.hidden]
    assert [option.opts for option in options if not option.help] == []


def test_a_terminal_gets_the_outermost_bar_and_a_pipe_none(monkeypatch, capsys):
    def shown():
        for _ in track("ab", "Outer"):
            assert list(track("cd", "Inner")) == ["c", "d"]
        list(track("ef", "Next"))
        return capsys.readouterr().err

    monkeypatch.setenv("TERM", "xterm")
    assert shown() == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert set(re.findall("Outer|Inner|Next", shown())) == {"Outer", "Next"}


ON_A_BUSY_MACHINE = """
import sys
from mmtkit.cli import main
from mmtkit.core import hardware
hardware.cores_are_contested = lambda: True
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads GNU OpenMP's report of its settings")
def test_on_a_busy_machine_a_command_lets_idle_threads_sleep(tmp_path):
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_", "KMP_"))}
    arguments = ["models", "translate", tmp_path, "--text", "A dog."]  # it imports torch
    done = subprocess.run(
        [sys.executable, "-c", ON_A_BUSY_MACHINE, *arguments],
        env=clean | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
    )
    assert b"GOMP_SPINCOUNT = '0'" in done.stderr


@pytest.mark.parametrize(
    ("running", "our_cores", "contested"),
    [(1, 8, False), (2, 8, True), (7, 2, False), (8, 2, True)],
)
def test_cores_are_contested_when_the_spare_ones_cannot_hold_the_other_work(
    running, our_cores, contested, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "_LOAD", write(tmp_path / "load", [f"9 9 9 {running}/300 77"]))
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(our_cores), raising=False)
    monkeypatch.setattr(os, "environ", {})
    with passive_waits():
        assert bool(os.environ) == contested


@pytest.mark.parametrize("own", [{}, {"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "7"}])
def test_the_users_own_way_of_waiting_stays(own, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(own))
    monkeypatch.setattr(hardware, "cores_are_contested", lambda: True)
    with passive_waits():
        assert (os.environ == own) == bool(own)
    assert os.environ == own


def test_a_group_runs_as_a_module():
    done = subprocess.run(
        [sys.executable, "-m", "mmtkit.tokenize", "apply", "-s", "lower"],
        input=b"A Dog\n",
        capture_output=True,
    )
    assert (done.stdout, done.stderr) == (b"a dog\n", b"")


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    text = write(tmp_path / "text", ["a long enough line of words"] * 9000)
    arguments = command("tokenize", "apply", "-s", "lower", "-i", text)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_unknown_command_is_a_usage_error():
    assert "No such command" in refusal("tokenise")
