"""Two processes under torchrun, and one process in several pieces, against one plain run."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.kills import result
from mmtkit import features
from mmtkit.models.data.batches import Examples
from mmtkit.models.data.pairs import ParallelData, TokenArray
from mmtkit.models.folder.weights import read_tensors
from mmtkit.models.training import gradients
from tests.forks import LOOPBACK, PATIENCE, together, two_ranks
from tests.support import SPECIAL, TINY_ENCODER, TINY_FLAGS, run, run_json, torchrun, train_tiny

EXACT = {"dropout": 0, "batch_sentences": 5, "max_steps": 30, "valid_every": 5, "beam": 1}


@pytest.fixture(scope="module")
def data(scenes, tmp_path_factory):
    """41 rows in batches of 5: no batch divides evenly, and one leaves a process without rows."""
    folder = tmp_path_factory.mktemp("distributed")
    scenes.train.subset(range(41)).write(folder / "train")
    scenes.val.subset(range(4)).write(folder / "val")
    corpora = ["--train", folder / "train", "--valid", folder / "val"]
    return [*corpora, "--src", "ja", "--tgt", "en", "--device", "cpu"]


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture(scope="module")
def train(data, scenes):
    images = ["--arch", "gated", "--features", scenes.store.folder]
    return ["models", "train", *data, *images, *TINY_FLAGS, *flags(EXACT), "--resume"]


@pytest.fixture(scope="module")
def alone(train, tmp_path_factory):
    run(*train, "-o", folder := tmp_path_factory.mktemp("alone"))
    return folder


def kill_workers(launcher):
    for children in Path(f"/proc/{launcher.pid}/task").glob("*/children"):
        with suppress(OSError):
            for worker in children.read_text().split():
                os.kill(int(worker), signal.SIGKILL)


def under_torchrun(*arguments):
    """What its two processes print. The other tests fork theirs, which is seconds faster."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(torchrun(*arguments), env=os.environ | LOOPBACK, **pipes) as launcher:
        try:
            printed, _ = launcher.communicate(timeout=PATIENCE)
        finally:
            kill_workers(launcher)
            launcher.kill()
    assert launcher.returncode == 0, printed
    return printed


def assert_same_weights(first, second):
    ours, theirs = (read_tensors(folder / "model.safetensors")[0] for folder in (first, second))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)


def test_these_batches_are_uneven():
    rows = TokenArray.of([[5]] * 41)
    batches = ParallelData(Examples(SPECIAL, rows, rows), 400, 5).epoch(np.random.default_rng(0))
    assert sorted(map(len, batches)) == [1] + [5] * 8


def test_micro_batches_add_up_to_the_whole_batch(train, alone, tmp_path):
    run(*train, "--set", "micro_batches=3", "-o", tmp_path / "pieces")
    assert_same_weights(tmp_path / "pieces", alone)
    run(*train, "--set", "batch_sentences=4", "-o", tmp_path / "other")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "other", alone)


def test_large_images_are_taken_in_pieces_unasked(train, alone, tmp_path, monkeypatch):
    monkeypatch.setattr(gradients, "CPU_IMAGE_VALUES", 2 * 16 * 12)
    sizes, batch = set(), ParallelData.batch

    def watched(data, rows, device):
        sizes.add(len(rows))
        return batch(data, rows, device)

    monkeypatch.setattr(ParallelData, "batch", watched)
    run(*train, "-o", tmp_path)
    assert sizes == {1, 2}
    assert_same_weights(tmp_path, alone)


def test_a_decoder_that_attends_to_regions_gets_smaller_pieces(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(gradients, "CPU_IMAGE_VALUES", 20 * 16 * 12)
    sizes, pieces = {}, gradients.Gradients._pieces

    def watched(self, rows):
        found = pieces(self, rows)
        sizes[arch] = max(map(len, found.values()))
        return found

    monkeypatch.setattr(gradients.Gradients, "_pieces", watched)
    for arch in ("selective", "doubly-attentive"):
        settings = {"max_steps": 1, "beam": 1}
        train_tiny(arch, scenes.train, scenes.val, scenes.store, tmp_path / arch, settings)
    assert 10 < sizes["selective"] <= 20
    assert sizes["doubly-attentive"] < 5


def test_two_processes_killed_and_resumed_give_the_weights_of_one(train, alone, tmp_path):
    arguments = [*train, "--set", "micro_batches=2", "-o", tmp_path]
    with two_ranks(*arguments) as ranks:
        deadline = time.monotonic() + PATIENCE
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert [rank.poll() for rank in ranks] == [None, None]
            assert time.monotonic() < deadline
            time.sleep(0.002)
    assert ranks[0].poll() == -signal.SIGKILL
    printed = under_torchrun(*arguments)
    assert printed.count("Resuming after step") == printed.count("Validation BLEU") == 1
    assert_same_weights(tmp_path, alone)
    ours, theirs = (result(folder)["log.jsonl"] for folder in (tmp_path, alone))
    assert ours == [pytest.approx(line, abs=1e-3) for line in theirs]


def test_two_processes_pre_train_as_one_does_in_two_pieces(data, scene_regions, tmp_path):
    settings = flags(TINY_ENCODER | {"max_steps": 20})
    pretrain = ["models", "pretrain", "--objective", "vtlm", *data, *settings]
    pretrain += ["--features", scene_regions.folder]
    together(*pretrain, "-o", tmp_path / "two")
    run(*pretrain, "--set", "micro_batches=2", "-o", tmp_path / "one")
    assert_same_weights(tmp_path / "two", tmp_path / "one")


def test_generation_is_split_by_rank(scenes, scene_model, tmp_path):
    (scenes.train + scenes.train).write(tmp_path / "data")  # three blocks
    augment = [
        "augment",
        "back-translate",
        "--data",
        tmp_path / "data",
        "--src",
        "en",
        "--tgt",
        "ja",
    ]
    augment += ["--translator", scene_model("transformer"), "--beam", 1, "--device", "cpu"]
    together(*augment, "-o", tmp_path / "two/corpus")
    run(*augment, "-o", tmp_path / "one/corpus")
    assert result(tmp_path / "two") == result(tmp_path / "one")


def test_extraction_is_split_by_rank(scenes, tmp_path):
    together(
        "features", "extract", scenes.folder / "images", "--extractor", "pixels", "-o", tmp_path
    )
    assert [len(features.Store(part)) for part in tmp_path.iterdir()] == [330, 330]
    assert run_json("features", "info", tmp_path)["images"] == len(scenes.store)
    ours, theirs = (
        s.batch(list(scenes.store)) for s in (features.open_store(tmp_path), scenes.store)
    )
    assert (ours.features == theirs.features).all()
