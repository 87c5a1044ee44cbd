import json
import operator
import os
import re
import signal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, models
from mmtkit.core import InputError, MmtkitError
from mmtkit.core.errors import Interrupted
from mmtkit.models.data.batches import cut_batches
from mmtkit.models.folder.weights import read_tensors
from mmtkit.models.networks import Sizes, Transformer, TransformerSettings
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.training.averaging import WeightAverage
from mmtkit.models.training.objectives import TranslationObjective
from mmtkit.models.training.trainer import Trainer
from tests.support import TINY, read

JAPANESE = re.compile("[ぁ-ん]")


@pytest.fixture
def train(scenes, tmp_path):
    def train(name="model", data=None, settings=None, **options):
        return models.train(
            data or scenes.train.subset(range(100)),
            scenes.val.subset(range(4)),
            src="ja",
            tgt="en",
            settings=TINY | {"max_steps": 12, "valid_every": 4} | (settings or {}),
            device="cpu",
            out=tmp_path / name,
            **options,
        )

    return train


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def log(folder):
    return [json.loads(line) | {"seconds": None} for line in read(folder / "log.jsonl")]


def after_step(patch, number, action):
    step = Trainer._step

    def watched(self, *arguments):
        loss = step(self, *arguments)
        if self.progress.step == number:
            action(self)
        return loss

    patch.setattr(Trainer, "_step", watched)


def test_the_seed_alone_decides_the_weights(train, tmp_path):
    state = torch.get_rng_state()
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        train(name, seed=seed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("number", "step", "options"),
    [
        (signal.SIGINT, 5, {"settings": {"precision": "auto"}}),
        (signal.SIGTERM, 9, {"preset": "wu2021", "settings": {"valid_every": "epoch"}}),
        (signal.SIGTERM, 12, {}),
        (signal.SIGTERM, 3, {"settings": {"both_directions": 0.7}}),
    ],
)
def test_a_signal_saves_a_checkpoint_that_resumes_exactly(train, tmp_path, number, step, options):
    train("unbroken", **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted, match=f"step {step}"):
        after_step(patch, step, lambda _: os.kill(os.getpid(), number))
        train(**options)
    train(resume=True, **options)
    assert weights(tmp_path / "model") == weights(tmp_path / "unbroken")
    assert log(tmp_path / "model") == log(tmp_path / "unbroken")


def test_a_training_with_compiled_kernels_resumes_exactly(train, tmp_path, monkeypatch):
    monkeypatch.setattr("mmtkit.models.kernels.training.LARGE_WORK", 0)
    model, kinds = train("unbroken"), set()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        after_step(patch, 5, lambda _: os.kill(os.getpid(), signal.SIGTERM))
        after_step(patch, 4, lambda t: kinds.update(type(m).__name__ for m in t.network.modules()))
        train()
    train(resume=True)
    assert weights(tmp_path / "model") == weights(tmp_path / "unbroken")
    assert "TrainingResidual" in kinds - {type(m).__name__ for m in model.network.modules()}


@pytest.mark.parametrize(("joint", "reversed_steps"), [(True, [2, 4, 6]), (False, [])])
def test_both_directions_reverse_every_other_early_batch(train, monkeypatch, joint, reversed_steps):
    targets, call = [], TranslationObjective.__call__

    def watched(self, network, batch):
        targets.append(batch.target[0].tolist())
        return call(self, network, batch)

    monkeypatch.setattr(TranslationObjective, "__call__", watched)
    model = train(settings={"both_directions": 0.5, "joint_vocabulary": joint})
    texts = ["".join(model.target.vocabulary.decode(ids)) for ids in targets]
    assert [step for step, text in enumerate(texts, 1) if JAPANESE.search(text)] == reversed_steps


def test_a_signal_during_the_last_validation_is_not_lost(train, monkeypatch):
    validate = Trainer._validate

    def interrupted(self, log):
        os.kill(os.getpid(), signal.SIGINT)
        validate(self, log)

    monkeypatch.setattr(Trainer, "_validate", interrupted)
    with pytest.raises(Interrupted):
        train(settings={"valid_every": 100})


def test_a_model_is_neither_overwritten_nor_resumed_with_other_input(train, scenes, tmp_path):
    train()
    before = weights(tmp_path / "model")
    with pytest.raises(InputError, match="already exists"):
        train()
    with pytest.raises(InputError, match=r"model\.dropout was 0\.3 and is now 0\.1"):
        train(resume=True, settings={"dropout": 0.1})
    with pytest.raises(InputError, match="its data differs"):
        train(resume=True, data=scenes.train.subset(range(1, 101)))
    train(resume=True)
    assert weights(tmp_path / "model") == before
    train(force=True, seed=2)
    assert weights(tmp_path / "model") != before


def test_a_loss_that_is_not_finite_keeps_the_last_good_weights(train, tmp_path, monkeypatch):
    after_step(monkeypatch, 6, lambda t: t.network.target_tokens.weight.data.fill_(torch.nan))
    with pytest.raises(MmtkitError, match=r"not finite at step 7.*weights of step 4"):
        train()
    assert all(p.isfinite().all() for p in models.load(tmp_path / "model").network.parameters())


def test_training_stops_when_validation_no_longer_improves(train, tmp_path):
    frozen = {"learning_rate": 1e-30, "muon_learning_rate": 1e-30, "average": "none"}
    train(settings=frozen | {"max_steps": 100, "patience": 2})
    summary = models.read_summary(tmp_path / "model")
    assert (summary["best_step"], summary["steps"]) == (4, 12)


def test_the_clock_ends_a_run(train, tmp_path):
    train(settings={"max_steps": 10**9, "max_minutes": 0.001, "patience": 0})
    assert models.read_summary(tmp_path / "model")["steps"] < 10**4


def test_unusable_pairs_are_dropped_with_their_images(train, scenes, tmp_path, caplog):
    good = scenes.train.subset(range(100))
    bad = Corpus.from_columns(
        {"ja": ["", "丸", "。" * 300], "en": ["zebra", " ", "."]}, ["", "", "val-00000"]
    )
    options = {"arch": "gated", "features": scenes.store, "settings": {"merges": 0}}
    train("clean", good, **options)
    train("mixed", bad + good, **options)
    assert weights(tmp_path / "clean") == weights(tmp_path / "mixed")
    assert "Dropped 3 of 103 pairs: 2 with an empty side, and 1 with more than 250" in caplog.text


def test_each_side_can_have_its_own_steps_and_vocabulary(train):
    model = train(
        src_steps=["mecab"],
        tgt_steps=["lower", "moses:en", "bpe"],
        settings={"joint_vocabulary": False, "merges": 5},
    )
    assert "三角形" in model.source.vocabulary.tokens
    assert all(
        token.isascii() and token == token.lower() for token in model.target.vocabulary.tokens
    )
    assert any(token.endswith("@@") for token in model.target.vocabulary.tokens)


@pytest.mark.parametrize("clip", ["clip_norm", "clip_value"])
def test_clipping_bounds_the_gradient_that_the_optimiser_gets(train, monkeypatch, clip):
    def sizes(name, settings):
        found, step = [], Trainer._step

        def watched(trainer, *arguments):
            def look(_):
                grads = torch.cat([p.grad.flatten() for p in trainer.network.parameters()])
                found.append(float(grads.norm() if clip == "clip_norm" else grads.abs().max()))

            trainer.optimizers.step = look
            step(trainer, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "_step", watched)
            train(name, settings={"max_steps": 3} | settings)
        return found

    assert min(sizes("free", {})) > 0.02
    assert sizes("clipped", {clip: 0.01}) == pytest.approx([0.01] * 3, rel=1e-3)


@pytest.mark.parametrize("failure", ["validation", "signal"])
def test_a_forced_training_that_fails_leaves_the_old_model(train, tmp_path, failure):
    train("wanted", seed=2)
    train()
    (tmp_path / "model/notes.txt").write_text("the user's")
    before = {
        path: path.read_bytes() for path in (tmp_path / "model").rglob("*.*") if path.is_file()
    }
    with pytest.MonkeyPatch.context() as patch, pytest.raises((MmtkitError, Interrupted)):
        if failure == "signal":
            after_step(patch, 6, lambda _: os.kill(os.getpid(), signal.SIGINT))
        else:
            after_step(patch, 8, lambda t: t.average._network.encoder_norm.bias.fill_(torch.nan))
        train(force=True, seed=2)
    assert {path: path.read_bytes() for path in before} == before
    with pytest.raises(InputError, match="already exists"):
        train(seed=2)
    train(resume=True)  # the old training, which has ended
    assert {path: path.read_bytes() for path in before} == before
    train(resume=True, seed=2)
    assert weights(tmp_path / "model") == weights(tmp_path / "wanted")
    assert (tmp_path / "model/notes.txt").exists()
    assert not (tmp_path / "model/.replacement").exists()


def test_validation_rows_never_train_the_model(train, scenes, tmp_path, caplog):
    good, valid = scenes.train.subset(range(100)), scenes.val
    for name, data in {"clean": good, "leaky": valid.subset([3]) + good}.items():
        settings = TINY | {"max_steps": 2, "beam": 1}
        models.train(data, valid, src="ja", tgt="en", settings=settings, out=tmp_path / name)
    assert weights(tmp_path / "clean") == weights(tmp_path / "leaky")
    assert "Dropped 1 of the training rows" in caplog.text
    with pytest.raises(InputError, match="4 of the 4 rows"):
        train(data=scenes.val)


def test_a_missing_tokeniser_of_the_metric_is_found_before_the_first_step(tmp_path, monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    corpus = Corpus.from_columns({"en": ["a dog", "a cat"], "kor": ["개 한 마리", "고양이"]})
    with pytest.raises(MmtkitError, match="install"):
        models.train(
            corpus.subset([0]), corpus.subset([1]), src="en", tgt="kor", out=tmp_path / "m"
        )
    assert not (tmp_path / "m").exists()


def test_each_validation_is_reported_to_a_callback_that_may_stop_the_run(train, tmp_path):
    seen = []

    def watch(step, figures):
        seen.append({"event": "valid", "step": step, **figures, "seconds": None})
        return step == 8

    train(on_validation=watch)
    assert seen == [line for line in log(tmp_path / "model") if line["event"] == "valid"]
    assert models.read_summary(tmp_path / "model")["steps"] == seen[-1]["step"] == 8


class FrozenEncoder(Transformer):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.encoder.requires_grad_(False)


@pytest.mark.parametrize("average", ["moving", "last"])
def test_frozen_weights_are_not_copied_averaged_or_checkpointed(train, tmp_path, average):
    options, seen = {"arch": FrozenEncoder, "settings": {"average": average}}, []
    unbroken = train("unbroken", **options).network

    def stop(trainer):
        seen.append(trainer)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        after_step(patch, 5, stop)
        train(**options)
    network, copy = seen[0].network, seen[0].average.for_validation()
    assert all(map(operator.is_, network.encoder.parameters(), copy.encoder.parameters()))
    assert not any(map(operator.is_, network.decoder.parameters(), copy.decoder.parameters()))
    tensors, _ = read_tensors(tmp_path / "model/checkpoint.safetensors")
    trained = sum(p.numel() for p in network.parameters() if p.requires_grad)
    for part in ("network", "average"):
        assert sum(t.numel() for name, t in tensors.items() if name.startswith(part)) == trained
    torch.testing.assert_close(network.encoder.state_dict(), unbroken.encoder.state_dict())
    train(resume=True, **options)
    assert weights(tmp_path / "model") == weights(tmp_path / "unbroken")


def test_an_output_that_cannot_be_written_is_found_before_the_first_step(
    train, tmp_path, monkeypatch
):
    (tmp_path / "file").write_text("")
    monkeypatch.setattr(Trainer, "run", None)
    with pytest.raises(NotADirectoryError):
        train("file/model")


def test_tensorboard_gets_the_logs_figures(train, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(settings={"tensorboard": True})
    events = EventAccumulator(str(tmp_path / "model" / "tensorboard")).Reload()
    expected = [entry["loss"] for entry in log(tmp_path / "model") if entry["event"] == "valid"]
    assert [event.value for event in events.Scalars("valid/loss")] == pytest.approx(expected)


@pytest.mark.parametrize(("average", "expected"), [("none", 4), ("last", 3.5), ("moving", 3.8889)])
def test_weight_averages(average, expected):
    network = Transformer(TransformerSettings(dim=4), Sizes(6, 6, True))
    overrides = {"average": average, "average_last": 2, "average_decay": 0.1}
    mean = WeightAverage(network, resolve_recipe(Transformer, 1, overrides=overrides).training)
    for step in range(1, 5):
        network.target_tokens.weight.data.fill_(step)
        mean.after_step(step)
        result = mean.for_validation().target_tokens.weight
    assert result.mean().item() == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.integers(1, 30), min_size=1), st.integers(1, 100))
def test_batches_hold_every_row_once_within_the_token_budget(lengths, budget):
    lengths = np.array(lengths)
    batches = cut_batches(np.argsort(lengths), lengths, budget)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= budget for rows in batches)


def test_epochs_and_batches_of_sentences_end_a_run(train, tmp_path):
    train(settings={"batch_sentences": 15, "max_epochs": 2, "max_steps": 999, "clip_value": 0.1})
    assert models.read_summary(tmp_path / "model")["steps"] == 2 * 7
