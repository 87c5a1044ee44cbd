"""The one training loop."""

import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmtkit.core.errors import Diverged, Interrupted
from mmtkit.core.progress import progress_bar
from mmtkit.core.settings import flatten
from mmtkit.core.signals import deferred_signals
from mmtkit.core.team import ALONE, Team
from mmtkit.models.config import TrainingSettings
from mmtkit.models.data.pairs import ParallelData
from mmtkit.models.folder.manifest import CHECKPOINT
from mmtkit.models.folder.weights import read_tensors, save_weights, write_tensors
from mmtkit.models.kernels.training import training_kernels
from mmtkit.models.networks import Network, Trainable
from mmtkit.models.training.averaging import WeightAverage
from mmtkit.models.training.gradients import Gradients
from mmtkit.models.training.log import TrainingLog
from mmtkit.models.training.objectives import Objective
from mmtkit.models.training.optimizers import Optimizers

logger = logging.getLogger(__name__)

LOG_EVERY = 20

OnValidation = Callable[[int, dict[str, float]], bool | None]  # True ends the training


class Validation(NamedTuple):
    figures: dict[str, float]
    rank: list[float]  # higher is better; later items break ties


@dataclass
class Progress:
    """All that a checkpoint holds, tensors aside."""

    step: int = 0
    epoch: int = 0
    batches_done: int = 0  # in this epoch
    tokens: int = 0
    seconds: float = 0.0
    step_seconds: float = 0.0  # without validation and saving
    best_step: int = 0
    best_rank: list[float] = field(default_factory=list)
    validations_since_best: int = 0
    finished: bool = False
    unlogged_loss: float = 0.0
    unlogged_tokens: int = 0
    log_size: int = 0

    def summary(self) -> dict[str, float]:
        return {
            "steps": self.step,
            "best_step": self.best_step,
            "train_seconds": self.seconds,
            "target_tokens_per_second": self.tokens / self.step_seconds,
        }


class Trainer:
    """Trains `network`, and saves its best averaged weights in `folder`, which only the leader has.

    Batch order follows from the seed and the epoch, and dropout from the seed and the step, so a
    run that resumes from the checkpoint in `folder` repeats the unbroken one exactly.
    """

    def __init__(
        self,
        network: Trainable,
        objective: Objective,
        data: ParallelData,
        settings: TrainingSettings,
        *,
        validate: Callable[[Trainable], Validation],
        on_validation: OnValidation | None = None,
        folder: Path | None,
        seed: int,
        team: Team = ALONE,
    ) -> None:
        self.network, self.data, self.settings, self.team = network, data, settings, team
        self.validate, self.on_validation = validate, on_validation
        self.folder, self.seed = folder, seed
        self.gradients = Gradients(network, objective, data, settings, team)
        dtype = torch.bfloat16 if self.gradients.bfloat16 else torch.float32
        self.optimizers = Optimizers(network, settings, dtype)
        self.average = WeightAverage(network, settings)
        self.progress = Progress()
        self._epoch_batches = 1
        self._pending_losses: list[Tensor] = []  # each step's loss, tokens and gradient norm
        self._bar_note = ""

    def run(self) -> Progress:
        self._load_checkpoint()
        settings, progress = self.settings, self.progress
        log = TrainingLog(self.folder, progress.log_size, progress.step, settings.tensorboard)
        self.network.train()
        batches = self._batches()
        began, saved_at = time.monotonic() - progress.seconds, progress.seconds
        kernels = training_kernels(self.network, self._most_tokens())
        with kernels, closing(log), deferred_signals() as signals, progress_bar("Training") as bar:
            while not progress.finished:
                rows, upcoming = next(batches)
                self._step(rows, upcoming, log)
                progress.seconds, stop = self._synchronize(began, signals)
                progress.finished = self._fraction_done() >= 1
                every = settings.valid_every
                due = upcoming is None if every == "epoch" else progress.step % every == 0
                if due or progress.finished:
                    self._validate(log)
                    progress.seconds, stop = self._synchronize(began, signals)
                overdue = progress.seconds - saved_at > 60 * settings.checkpoint_minutes
                if stop or ((due or overdue) and not progress.finished):
                    self._save_checkpoint(log)
                    saved_at = progress.seconds
                if stop:
                    raise Interrupted(
                        f"Stopped after step {progress.step}, and saved a checkpoint in "
                        f"{self.folder}. To go on, run it again (mmtkit models: with --resume, "
                        "and without --force).",
                        stop,
                    )
                expected_steps = round(progress.step / self._fraction_done())
                bar.show(progress.step, expected_steps, self._bar_note)
        return progress

    def _most_tokens(self) -> int:
        """How many target tokens the whole training can see."""
        settings, epoch = self.settings, self.data.weight(np.arange(len(self.data)))
        by_steps = settings.max_steps * min(settings.batch_tokens, epoch)
        return min(by_steps, settings.max_epochs * epoch) if settings.max_epochs else by_steps

    def _synchronize(self, began: float, signals: list[int]) -> tuple[float, int]:
        """The time so far, and any signal. All processes must make the same move next."""
        seconds, received = zip(*self.team.gather((time.monotonic() - began, signals)), strict=True)
        return max(seconds), next(chain(*received), 0)

    def _batches(self) -> Iterator[tuple[Any, Any]]:
        """Each batch's rows, and the next one's; None at the end of an epoch."""
        progress = self.progress
        while True:
            batches = self.data.epoch(np.random.default_rng([self.seed, progress.epoch]))
            self._epoch_batches = len(batches)
            for rows, upcoming in pairwise([*batches[progress.batches_done :], None]):
                progress.batches_done += 1
                yield rows, upcoming
            progress.epoch, progress.batches_done = progress.epoch + 1, 0

    def _fraction_done(self) -> float:
        settings, progress = self.settings, self.progress
        by_clock = progress.seconds / (60 * (settings.max_minutes or math.inf))
        epochs = progress.epoch + progress.batches_done / self._epoch_batches
        by_epochs = epochs / (settings.max_epochs or math.inf)
        return min(1.0, max(progress.step / settings.max_steps, by_clock, by_epochs))

    def _trains_both_ways(self) -> bool:
        network = self.network
        can = isinstance(network, Network) and network.sizes.joint_vocabulary
        return can and self._fraction_done() < self.settings.both_directions

    def _step(self, rows: Any, upcoming: Any, log: TrainingLog) -> None:
        """The loss is read only every LOG_EVERY steps, since reading it waits for a GPU."""
        began, progress = time.monotonic(), self.progress
        step = progress.step + 1
        reverse = step % 2 == 0 and self._trains_both_ways() and self.data.are_pairs(rows)
        loss_and_tokens = self.gradients(rows, upcoming, self.seed, step, reverse=reverse)
        parameters = self.network.trained_parameters()
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        self._pending_losses.append(torch.cat([loss_and_tokens, norm[None]]))
        if self.settings.clip_norm:
            torch.nn.utils.clip_grads_with_norm_(parameters, self.settings.clip_norm, norm)
        if self.settings.clip_value:
            torch.nn.utils.clip_grad_value_(parameters, self.settings.clip_value)
        rate_share = self.settings.rate_share(step, self._fraction_done())
        self.optimizers.step(rate_share)
        self.gradients.clear()
        self.average.after_step(step)
        progress.step = step
        progress.step_seconds += time.monotonic() - began
        if step % LOG_EVERY == 0:
            self._log_losses(log, rate_share)

    def _read_losses(self) -> None:
        """This comes before anything is saved, so weights that are not finite never are."""
        if not self._pending_losses:
            return
        began, progress = time.monotonic(), self.progress
        steps = np.sum(self.team.gather(torch.stack(self._pending_losses).tolist()), 0).tolist()
        self._pending_losses = []
        for step, (loss, tokens, norm) in enumerate(steps, progress.step + 1 - len(steps)):
            self._check_finite(loss + norm, f"at step {step}")
            progress.tokens += int(tokens)
            progress.unlogged_loss += loss * tokens
            progress.unlogged_tokens += int(tokens)
        progress.step_seconds += time.monotonic() - began

    def _log_losses(self, log: TrainingLog, rate_share: float) -> None:
        self._read_losses()
        if (progress := self.progress).unlogged_tokens:
            figures = {
                "epoch": progress.epoch + 1,
                "loss": progress.unlogged_loss / progress.unlogged_tokens,
                "learning_rate": self.settings.learning_rate * rate_share,
                "seconds": progress.seconds,
            }
            log.write("train", progress.step, figures)
            progress.unlogged_loss, progress.unlogged_tokens = 0.0, 0
            self._bar_note = f"loss {figures['loss']:.2f}"

    def _validate(self, log: TrainingLog) -> None:
        self._read_losses()
        progress, network = self.progress, self.average.for_validation()
        result = self.team.share(self.validate(network) if self.folder else Validation({}, []))
        total = sum(result.figures.values())
        self._check_finite(total, f"in validation after step {progress.step}")
        progress.validations_since_best += 1
        if result.rank > progress.best_rank:
            if self.folder:
                save_weights(network, self.folder)
            progress.best_rank, progress.best_step = result.rank, progress.step
            progress.validations_since_best = 0
        log.write("valid", progress.step, {**result.figures, "seconds": progress.seconds})
        figures = ", ".join(f"{name} {value:.4g}" for name, value in result.figures.items())
        logger.info("Step %d, %.0f s: validation %s", progress.step, progress.seconds, figures)
        if 0 < self.settings.patience <= progress.validations_since_best:
            logger.info("Stopping early: step %d was the best.", progress.best_step)
            progress.finished = True
        callback = self.on_validation if self.folder else None
        if self.team.share(callback and callback(progress.step, dict(result.figures))):
            progress.finished = True

    def _check_finite(self, value: float, when: str) -> None:
        if not math.isfinite(value):
            best = self.progress.best_step
            kept = f" {self.folder} keeps the good weights of step {best}." if best else ""
            raise Diverged(
                f"The loss is not finite {when}, so training stopped.{kept} "
                "Lower the learning rates, or set training.clip_norm."
            )

    def _save_checkpoint(self, log: TrainingLog) -> None:
        """Without the frozen weights, which a resumed run builds again."""
        self._read_losses()
        self.progress.log_size = log.size
        frozen = {name for name, p in self.network.named_parameters() if not p.requires_grad}
        parts = {
            "network": {k: v for k, v in self.network.state_dict().items() if k not in frozen},
            "optimizers": self.optimizers.state_dict(),
            "average": self.average.state_dict(),
        }
        if self.folder:
            write_tensors(
                self.folder / CHECKPOINT, dict(flatten(parts)), json.dumps(asdict(self.progress))
            )
        self.team.gather(None)  # a process that left sooner would get the leader killed

    def _load_checkpoint(self) -> None:
        path = self.folder / CHECKPOINT if self.folder else None
        if not (saved := self.team.share(read_tensors(path) if path and path.exists() else None)):
            return
        tensors, notes = saved
        self.progress = Progress(**json.loads(notes))
        logger.info("Resuming after step %d.", self.progress.step)
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            part, _, name = key.partition(".")
            parts[part][name] = tensor
        self.network.load_state_dict(parts["network"], strict=False)
        self.optimizers.load_state_dict(parts["optimizers"])
        self.average.load_state_dict(parts["average"])
