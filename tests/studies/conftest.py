import shutil
import sys

import pytest

from mmtkit.analysis.reporting import plots
from mmtkit.studies import code_digests


@pytest.fixture(autouse=True, scope="module")
def exported_plots():
    """Rendering a report's PDF and PNG files takes a second. The demo's test does render them."""
    render = plots._render
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "_render", lambda f, kind: render(f, kind) if kind == "svg" else b"")
        yield


@pytest.fixture
def user_code(tmp_path, monkeypatch):
    """Saves a module of the user's, and unloads them all, as starting a new process would."""
    root = tmp_path / "code"
    root.mkdir()
    monkeypatch.syspath_prepend(root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]

    def save(name, text):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        unload()
        sys.path_importer_cache.clear()
        return root / name

    yield save
    unload()


@pytest.fixture
def change_mmtkit(tmp_path, monkeypatch):
    """Edits a file in a copy of mmtkit, which studies then take for the code that is running."""
    copy = shutil.copytree(code_digests._ROOT, tmp_path / "mmtkit")
    monkeypatch.setattr(code_digests, "_ROOT", copy)

    def change(name):
        (copy / name).write_bytes((copy / name).read_bytes() + b"\n")
        code_digests._our_digest.cache_clear()

    yield change
    code_digests._our_digest.cache_clear()
