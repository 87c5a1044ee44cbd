from itertools import count
from pathlib import Path

from mmtkit.core import results
from mmtkit.core.results import ResultFolder


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def fill(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def test_a_swap_that_is_killed_at_any_point_leaves_one_whole_result(tmp_path, monkeypatch):
    old = {"manifest": "old", "part-1": "old", "part-2": "old", "notes": "the user's"}
    new = {"manifest": "new", "part-1": "new"}

    def dying(operation, moves, last):
        def wrapped(*arguments):
            if next(moves) == last:
                raise KeyboardInterrupt
            return operation(*arguments)

        return wrapped

    for last in count():
        folder = ResultFolder(tmp_path / str(last), ["manifest", "part-*"])
        fill(folder.path, old)
        fill(folder.staging, new)
        with monkeypatch.context() as patch:
            moves = count()
            patch.setattr(Path, "rename", dying(Path.rename, moves, last))
            patch.setattr(results, "remove", dying(results.remove, moves, last))
            try:
                with folder.claim():
                    folder.replace()
                break
            except KeyboardInterrupt:
                pass
        folder.recover()
        assert contents(folder.path) == (new | {"notes": old["notes"]} if last else old)
    assert last > 5
    assert [path.name for path in folder.path.glob(".*") if path.is_dir()] == []
