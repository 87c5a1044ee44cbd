import os

import pytest

from mmtkit.analysis import Table
from mmtkit.core import InputError, MmtkitError, write_lines
from mmtkit.core.outputs import check_output, claim_folder
from tests.support import read, write


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = write(tmp_path / "out", ["old"])

    def lines():
        yield "new"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_lines(path, lines())
    assert read(path) == ["old"]
    assert list(tmp_path.iterdir()) == [path]


def test_a_result_is_replaced_only_when_forced(tmp_path):
    path = write(tmp_path / "out", ["old"])
    check_output(path, force=True)
    with pytest.raises(InputError, match="--force"):
        check_output(path)


def test_an_input_is_never_the_output_even_through_a_link(tmp_path):
    path = write(tmp_path / "in", ["old"])
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(InputError, match="both an input and the output"):
        check_output(tmp_path / "link", force=True, inputs=[path])


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with claim_folder(tmp_path), pytest.raises(MmtkitError, match="Another process"):
        claim_folder(tmp_path).__enter__()
    with claim_folder(tmp_path):
        pass


def test_a_table_goes_through_a_named_pipe_and_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "table.md")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        Table(["Animal"], [["dog"]]).write(pipe)
        assert b"dog" in reader.read()
    assert pipe.is_fifo()
