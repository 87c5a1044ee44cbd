import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mmtkit import Corpus, models
from mmtkit.core import MmtkitError
from mmtkit.models.folder.card import corpus_names
from tests.support import run, train_tiny, write

hub = pytest.importorskip("huggingface_hub")

NAME, COMMIT = "someone/scenes", "a" * 40


def test_the_card_says_what_the_record_does(scene_model, scenes):
    folder = scene_model("gated")
    card, summary = hub.ModelCard.load(folder / "README.md"), models.read_summary(folder)
    assert (card.data.language, card.data.pipeline_tag) == (["ja", "en"], "translation")
    for fact in (
        "`gated`",
        "`pixels`",
        "/train`, 600 examples",
        f"{summary['valid_bleu']:.2f}, `{summary['valid_bleu_signature']}`",
    ):
        assert fact in card.text
    assert str(scenes.folder.parent) not in card.text


def test_a_card_shows_no_home_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    write(tmp_path / "train.bt.en", ["A dog."])
    assert corpus_names(Corpus.read(tmp_path / "train.bt", ["en"])) == ["train.bt"]


def test_only_an_unedited_card_is_replaced(scenes, tmp_path):
    def train(steps):
        data = scenes.train.subset(range(20)), scenes.val.subset(range(2))
        settings = {"max_steps": steps, "beam": 1}
        train_tiny("transformer", *data, None, tmp_path, settings, force=True)
        return (tmp_path / "README.md").read_text()

    train(2)
    card = train(3)
    assert "3 steps" in card
    (tmp_path / "README.md").write_text(edited := card.replace("# A", "# My"))
    assert train(2) == edited


@pytest.fixture
def uploaded(scene_model, tmp_path, monkeypatch):
    """A model on a stand-in for the Hub, which runs on loopback. Gives its folder there."""
    folder = shutil.copytree(scene_model("transformer"), tmp_path / "uploaded")
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = urlsplit(self.path).path
            file = files.get(path.removeprefix(f"/{NAME}/resolve/").partition("/")[2])
            if path.startswith(f"/api/models/{NAME}/tree"):
                listing = [{"type": "file", "path": n, "size": 1, "oid": COMMIT} for n in files]
                content = json.dumps(listing).encode()
            elif path.startswith(f"/api/models/{NAME}"):
                listing = [{"rfilename": name} for name in files]
                content = json.dumps({"id": NAME, "sha": COMMIT, "siblings": listing}).encode()
            else:
                content = file.read_bytes() if file else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("X-Error-Code", "" if content else "EntryNotFound")
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name in ("hf_hub_download", "snapshot_download"):
            monkeypatch.setattr(hub, name, partial(getattr(hub, name), endpoint=endpoint))
        monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_model_on_the_hub_serves_as_its_folder_does(uploaded, scenes, tmp_path):
    source = scenes.folder / "test.ja"
    expected = run("models", "translate", uploaded, "-i", source)
    for name in (f"hf:{NAME}", f"hf:{uploaded}"):
        assert run("models", "translate", name, "-i", source) == expected
    split = "tokenize", "apply", "-i", source, "--lang", "ja", "--model"
    assert run(*split, f"hf:{NAME}") == run(*split, uploaded)
    data = scenes.train.subset(range(20)), scenes.val.subset(range(2))
    options = {"src": "ja", "tgt": "en", "settings": {"max_steps": 1, "beam": 1}}
    models.train(*data, init=f"hf:{NAME}", out=tmp_path / "tuned", **options)
    assert models.read_summary(tmp_path / "tuned")["init"]["new"] == []
    with pytest.raises(MmtkitError, match="Cannot get someone/other"):
        models.load("hf:someone/other", src="ja", tgt="en")
