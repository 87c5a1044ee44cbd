"""Results of code that has since changed, with steps that take no time."""

import json
import runpy
import sys
from functools import partial
from importlib import import_module, reload

import pytest

from mmtkit.studies import Study
from tests.support import python

STEPS = """
{imports}

def work(folder):
    (folder / "result").write_text(str({value}))
"""

# Each attempt adds one part, and all but the one that adds the second are cut short.
RESUMING = """
from my_helper import VALUE, Stop

def work(folder):
    if VALUE == "a bug":
        raise ValueError(VALUE)
    with (folder / "result").open("a") as parts:
        parts.write(VALUE)
    if len((folder / "result").read_text()) < 2:
        raise Stop
"""


@pytest.fixture
def plan(tmp_path):
    """The user's step, one of Python's own that builds on it, and one that does not."""

    def planned(**options):
        study = Study(tmp_path / "out")
        first = study.add("work", import_module("my_steps").work, **options)
        study.add("after", id, inputs=[first])
        study.add("apart", id)
        return study

    return planned


@pytest.fixture
def finished(user_code, plan):
    user_code("my_helper.py", "VALUE = 1")
    user_code("my_steps.py", STEPS.format(imports="from my_helper import VALUE", value="VALUE"))
    assert states(plan().run()) == ["done"] * 3


def states(statuses):
    return [status.state for status in statuses.values()]


def result(study):
    return (study["work"].folder / "result").read_text()


def set_aside(study):
    return [path.read_text() for path in study.folder.glob("replaced/work/*/result")]


def test_a_stale_result_is_kept_until_it_is_asked_for_again(finished, user_code, plan, caplog):
    user_code("my_helper.py", "VALUE = 2")
    study = plan()
    assert states(study.status()) == states(study.run()) == ["stale", "stale", "done"]
    assert (result(study), study.status()["after"].changed_code) == ("1", ("my_helper",))
    assert "since changed: my_helper" in caplog.text
    assert states(study.status(rerun_stale=True)) == ["ready", "waiting", "done"]
    assert states(study.run(rerun_stale=True)) == states(study.status()) == ["done"] * 3
    assert (result(study), set_aside(study)) == ("2", ["1"])


def test_undoing_the_change_costs_no_work(finished, user_code, plan):
    stamp = plan().status()["work"].stamp
    user_code("my_helper.py", "VALUE = 2")
    plan().run()
    user_code("my_helper.py", "VALUE = 1")
    assert states(plan().status()) == ["done"] * 3
    for value in (2, 1):
        user_code("my_helper.py", f"VALUE = {value}")
        found = plan().run(rerun_stale=True)
    assert (found["work"].stamp, result(plan())) == (stamp, "1")


def test_a_rerun_that_fails_keeps_the_old_result(finished, user_code, plan):
    user_code("my_helper.py", "class VALUE: __str__ = None\nVALUE = VALUE()")
    for rerun_stale in (True, False):
        assert states(plan().run(rerun_stale=rerun_stale)) == ["failed", "blocked", "done"]
        assert set_aside(plan()) == ["1"]
    user_code("my_helper.py", "VALUE = 1")
    assert (states(plan().run()), result(plan())) == (["done"] * 3, "1")


def test_a_result_that_comes_back_with_its_settings_is_still_stale(finished, user_code, plan):
    user_code("my_helper.py", "VALUE = 2")
    assert plan(settings="other").run()["work"].state == "done"
    assert (plan().run()["work"].state, result(plan())) == ("stale", "1")


def test_a_cheap_step_runs_again_unasked(finished, user_code, plan):
    user_code("my_helper.py", "VALUE = 2")
    assert (states(plan(cheap=True).run()), result(plan())) == (["done"] * 3, "2")


@pytest.mark.parametrize(
    ("imports", "file"),
    [
        ("import my_package.inner.leaf", "my_package/inner/leaf.py"),
        ("import my_package.inner.leaf", "my_package/__init__.py"),
        ("from my_package.inner import leaf", "my_package/inner/leaf.py"),
        ("from my_package.relative import VALUE", "my_package/inner/leaf.py"),
        ("from my_package.relative import *", "my_package/inner/leaf.py"),
        ("def later():\n    import my_package.relative", "my_package/inner/leaf.py"),
        ("def later():\n    import my_folder.bare.leaf", "my_folder/bare/leaf.py"),
        ("import importlib\nimportlib.import_module('my_package')", "my_package/__init__.py"),
    ],
)
def test_each_way_of_importing_is_followed(user_code, plan, imports, file):
    for name in ("__init__", "inner/__init__", "unused"):
        user_code(f"my_package/{name}.py", "")
    user_code("my_package/inner/leaf.py", "VALUE = 1")
    user_code("my_package/relative.py", "from .inner.leaf import VALUE\nfrom . import relative")
    user_code("my_folder/bare/leaf.py", "raise SystemExit('reading a module must not run it')")
    user_code("my_steps.py", STEPS.format(imports=imports, value=1))
    plan().run()
    user_code("my_package/unused.py", "VALUE = 2")
    assert plan().status()["work"].state == "done"
    user_code(file, "VALUE = 2")
    changed = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    assert plan().status()["work"].changed_code == (changed,)


def apply(metric, folder):
    return metric


@pytest.mark.parametrize(
    "add",
    [
        lambda study, mine: study.add("work", mine.Metric().score),
        lambda study, mine: study.add("work", partial(apply, mine.Metric())),
        lambda study, mine: study.add("work", lambda folder: mine.Metric),
        lambda study, mine: study.add("work", id, code=[mine.Metric]),
    ],
    ids=["method", "argument", "closure", "named"],
)
def test_a_class_that_a_step_is_handed_counts(user_code, tmp_path, add):
    for text, state in [("1", "done"), ("1", "done"), ("2", "stale")]:
        user_code("my_metric.py", f"class Metric:\n    def score(self, folder): return {text}")
        add(study := Study(tmp_path / "out"), import_module("my_metric"))
        assert study.run()["work"].state == state


def test_an_installed_package_counts_only_if_the_step_is_from_it(user_code, plan, monkeypatch):
    monkeypatch.syspath_prepend(user_code("site-packages/my_library.py", "").parent)
    user_code("site-packages/my_steps/helper.py", "")
    steps = STEPS.format(imports="import my_library, my_steps.helper", value=1)
    user_code("site-packages/my_steps/__init__.py", steps)
    plan().run()
    for name in ("my_library.py", "my_steps/helper.py"):
        user_code(f"site-packages/{name}", "VALUE = 2")
    assert plan().status()["work"].changed_code == ("my_steps.helper",)


SCRIPT = """
import sys
from mmtkit.studies import Study

class Segmenter:
    @staticmethod
    def keeps(word):
        return word in {"a", "b", "c", "WORD"}

segmenter, study = Segmenter(), Study(sys.argv[1])
study.add("work", lambda folder: segmenter.keeps("a"))
print(study.run()["work"].state)
"""


def test_the_script_that_adds_a_step_counts(user_code, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["main.py", tmp_path / "out"])
    for word in "dde":
        runpy.run_path(str(user_code("main.py", SCRIPT.replace("WORD", word))), run_name="__main__")
    assert capsys.readouterr().out.split() == ["done", "done", "stale"]


def test_code_without_a_file_counts_as_in_a_notebook(tmp_path):
    found = [python(SCRIPT.replace("WORD", word), tmp_path).strip() for word in "dde"]
    assert found == ["done", "done", "stale"]


def test_a_module_that_was_edited_and_not_reloaded_gives_no_current_result(user_code, plan, caplog):
    steps = user_code("my_steps.py", STEPS.format(imports="", value=1))
    study = plan()
    steps.write_text(STEPS.format(imports="", value=2))
    assert (study.run()["work"].state, result(study)) == ("stale", "1")
    assert (plan().run(rerun_stale=True)["work"].state, result(study)) == ("stale", "1")
    assert "loaded an earlier version of: my_steps" in caplog.text
    reload(sys.modules["my_steps"])
    assert (plan().run(rerun_stale=True)["work"].state, result(study)) == ("done", "2")


def test_a_step_follows_the_parts_of_mmtkit_that_it_imports(user_code, change_mmtkit, plan):
    user_code("my_steps.py", STEPS.format(imports="from mmtkit.tokenize import Bpe", value=1))
    plan().run()
    for file, changed in [
        ("analysis/metrics.py", ()),
        ("tokenize/bpe.py", ("mmtkit.tokenize",)),
        ("core/text.py", ("mmtkit", "mmtkit.tokenize")),
    ]:
        change_mmtkit(file)
        assert plan().status()["work"].changed_code == changed


@pytest.mark.parametrize("stop", ["KeyboardInterrupt", "OSError"])
class TestHalfFinishedWork:
    @pytest.fixture
    def attempt(self, user_code, plan, stop):
        """Runs the step with this VALUE in its helper, and gives its state and result."""
        user_code("my_steps.py", RESUMING)

        def attempted(value, **options):
            user_code("my_helper.py", f"VALUE, Stop = {value!r}, {stop}")
            study = plan(resumes="result")
            try:
                study.run(**options)
            except KeyboardInterrupt:
                assert stop == "KeyboardInterrupt"
            return study.status()["work"]

        return attempted

    def test_resumed_under_other_code_it_is_stale_under_both(self, attempt, plan):
        attempt("a")
        assert [attempt(value).state for value in "bba"] == ["stale"] * 3
        assert result(plan()) == "ab"

    def test_when_asked_it_starts_afresh_and_the_new_attempt_resumes(self, attempt, plan):
        attempt("a")
        attempt("b", rerun_stale=True)
        assert (attempt("b").state, result(plan()), set_aside(plan())) == ("done", "bb", ["a"])

    def test_a_stale_result_does_not_displace_its_interrupted_rerun(self, attempt, plan):
        assert [attempt("a").has_result for _ in range(2)] == [False, True]
        attempt("b", rerun_stale=True)
        assert (attempt("b").state, result(plan()), set_aside(plan())) == ("done", "bb", ["aa"])

    def test_with_nothing_saved_mended_code_gives_a_current_result(self, attempt):
        assert attempt("a bug").state == "failed"
        attempt("b")
        assert attempt("b").state == "done"

    def test_a_failure_to_resume_names_the_remedy(self, attempt):
        attempt("a")
        assert "rerun_stale=True" in attempt("a bug").error


def test_a_result_with_no_record_of_its_code_is_stale(finished, plan):
    path = plan().folder / ".steps/work.json"
    record = json.loads(path.read_text())
    del record["code"]
    path.write_text(json.dumps(record))
    assert states(plan().run()) == ["stale", "stale", "done"]
    assert states(plan().run(rerun_stale=True)) == ["done"] * 3
