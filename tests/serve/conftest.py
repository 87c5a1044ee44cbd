import re
import signal
import subprocess

import pytest

from tests.support import command

pytest.importorskip("fastapi")

ARCHITECTURES = ("transformer", "selective", "gated")


@pytest.fixture(scope="session")
def served(scene_model):
    return [str(scene_model(arch)) for arch in ARCHITECTURES]


@pytest.fixture(scope="session")
def address(served, scenes):
    """That of the real command, on a free port of loopback."""
    examples = "--examples", scenes.folder / "test", "--image-dir", scenes.folder / "images"
    arguments = command("serve", *served, *examples, "--port", 0)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
