"""Commands in processes of their own, without the seconds that a new Python takes to import torch.

They are forked from a server that has imported it, and that has run no test's code.
"""

import multiprocessing
import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torch.distributed import TCPStore

from mmtkit.cli import main

PATIENCE = 120  # seconds, after which a deadlock fails the test
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload(
    [
        "pytest",  # each fork reads the main script again
        "torch._dynamo",  # which every optimiser imports
        "mmtkit.models.api",
        "mmtkit.features.extraction",
        __name__,
    ]
)


def _run(arguments, environment, output):
    os.environ.update(environment)
    with Path(output).open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    main(arguments, prog_name="mmtkit")


class Fork:
    """A running mmtkit command, with the methods of `subprocess.Popen` that the tests need."""

    def __init__(self, *arguments, **variables):
        self._output = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        given = list(map(str, arguments)), os.environ | variables, self._output.name
        self._process = _server.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join(PATIENCE)
        assert self.poll() is not None, "The command did not end."
        return self.poll()

    def kill(self):
        self._process.kill()

    def printed(self):
        return Path(self._output.name).read_text("utf-8")


@contextmanager
def two_ranks(*arguments):
    """Two forks with torchrun's variables. They meet at a store on loopback, as at torchrun's."""
    store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    shared = LOOPBACK | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": "2",
        "TORCHELASTIC_RUN_ID": "test",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
    }
    with ExitStack() as stack:
        yield [stack.enter_context(Fork(*arguments, RANK=n, LOCAL_RANK=n, **shared)) for n in "01"]


def together(*arguments):
    """Runs a command that must succeed in two processes."""
    with two_ranks(*arguments) as ranks:
        for rank in ranks:
            assert rank.wait() == 0, rank.printed()
