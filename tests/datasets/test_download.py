"""Against a server on loopback, which serves some of Multi30k's files byte for byte."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from mmtkit import Corpus
from mmtkit.datasets import multi30k
from tests.support import invoke, read, refusal, run, run_json

VAL_DE = "/data/task1/raw/val.de.gz"


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.served.append(self.path)
        output.write(self.server.damage.get(self.path, bytes)(source.read()))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch.core.time, "sleep", lambda seconds: None)
    servers = []

    def start(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        server.served, server.damage = [], {}
        server.flags = ["--url", f"http://127.0.0.1:{server.server_port}"]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def download(server, out, *corpora):
    flags = [flag for name in corpora for flag in ("--corpus", name)]
    languages = ["--lang", "en", "--lang", "de"]
    return "datasets", "download", "multi30k", out, *flags, *languages, *server.flags


def test_the_pinned_checksums_are_the_published_ones(data):
    published = {tuple(line.split()[::-1]) for line in read(data / "multi30k-upstream/SHA256SUMS")}
    pinned = {tuple(line.split()) for line in read(multi30k.REGISTRY)}
    assert pinned <= published
    # No text goes with that list.
    assert [name for name, _ in published - pinned] == [
        "data/task2/image_splits/test_2017_images.txt"
    ]


def test_both_tasks_become_the_known_corpora(data, serve, tmp_path):
    server = serve(data / "multi30k-upstream")
    result = invoke(*download(server, tmp_path, "train", "test2016", "captions/val"))
    assert "Ask for Flickr30k's at" in result.stderr
    known = {"train": "multi30k/train", "test2016": "multi30k/test2016"}
    for ours, theirs in (known | {"captions/val": "multi30k-captions/val"}).items():
        found, expected = (Corpus.read(p, ["en", "de"]) for p in (tmp_path / ours, data / theirs))
        assert all(found[column] == expected[column] for column in ("en", "de", "images"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:1000], "Cannot download"),
        (lambda content: content[::-1], "its checksum differs"),
    ],
)
def test_a_bad_transfer_leaves_nothing_and_the_rerun_fetches_the_rest(
    data, serve, tmp_path, damage, message
):
    server = serve(data / "multi30k-upstream")
    server.damage[VAL_DE] = damage
    error = refusal(*download(server, tmp_path, "val"))
    assert message in error
    assert "val.de.gz" in error
    assert [p.name for p in tmp_path.rglob("[!.]*") if p.is_file()] == ["val.en.gz"]
    server.damage, server.served = {}, []
    run(*download(server, tmp_path, "val"))
    assert server.served == [VAL_DE, "/data/task1/image_splits/val.txt"]


def test_every_pinned_file_is_used_and_an_edited_corpus_is_kept(serve, tmp_path, monkeypatch):
    registry = []
    for name, _ in map(str.split, read(multi30k.REGISTRY)):
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        text = f"{path.name} a\n{path.name} b\n".encode()
        path.write_bytes(gzip.compress(text + b"\n") if name.endswith(".gz") else text)
        registry.append(f"{name} {hashlib.sha256(path.read_bytes()).hexdigest()}\n")
    (tmp_path / "registry").write_text("".join(registry))
    monkeypatch.setattr(multi30k, "REGISTRY", tmp_path / "registry")
    server, out = serve(tmp_path / "site"), tmp_path / "out"
    command = ["datasets", "download", "multi30k", out, *server.flags]
    found = run_json(*command)
    assert len(server.served) == len(registry)
    assert found[str(out / "test2018")] == {"rows": 2, "languages": ["en", "de", "fr", "cs"]}
    assert read(out / "captions/train.de")[4:6] == ["train.5.de.gz a", "train.1.de.gz b"]
    (out / "val.fr").unlink()
    assert run_json(*command) == found
    (out / "val.de").write_text("mine\n")
    assert "val.de already exists" in refusal(*command)
    assert (read(out / "val.de"), len(server.served)) == (["mine"], len(registry))
