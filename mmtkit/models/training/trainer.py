"""The one training loop."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from mmtkit.core.errors import Interrupted, MmtkitError
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.progress import progress_bar
from mmtkit.models.networks import Trainable
from mmtkit.models.randomness import seeded
from mmtkit.models.tensors import read_tensors, write_tensors
from mmtkit.models.training.averaging import WeightAverage
from mmtkit.models.training.log import TrainingLog
from mmtkit.models.training.objective import Objective
from mmtkit.models.training.optimizers import Optimizers
from mmtkit.models.training.settings import TrainingSettings
from mmtkit.models.training.signals import deferred_signals

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
LOG_EVERY = 20


class TrainingData(Protocol):
    def epoch(self, rng: np.random.Generator) -> list[Any]:
        """The rows of each batch of one pass over the data."""

    def batch(self, rows: Any, device: torch.device) -> Any: ...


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


class Trainer:
    """Trains `network`, and hands its best averaged weights to `keep`.

    Batch order follows from the seed and the epoch, and dropout from the seed and the step, so a
    run that resumes from the checkpoint in `folder` repeats the unbroken one exactly.
    """

    def __init__(
        self,
        network: Trainable,
        objective: Objective,
        data: TrainingData,
        settings: TrainingSettings,
        *,
        validate: Callable[[Trainable], Validation],
        keep: Callable[[Trainable], None],
        folder: Path,
        seed: int,
    ) -> None:
        self.network, self.objective, self.data, self.settings = network, objective, data, settings
        self.validate, self.keep, self.folder, self.seed = validate, keep, folder, seed
        self.bfloat16 = use_bfloat16(settings.precision, network.device.type)
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimizers = Optimizers(network, settings, dtype)
        self.average = WeightAverage(network, settings)
        self.progress = Progress()
        self._epoch_batches = 1

    def run(self) -> Progress:
        if (self.folder / CHECKPOINT).exists():
            self._load_checkpoint()
            logger.info("Resuming after step %d.", self.progress.step)
        settings, progress = self.settings, self.progress
        log = TrainingLog(
            self.folder, progress.log_size, progress.step, tensorboard=settings.tensorboard
        )
        self.network.train()
        batches = self._batches()
        began, saved_at = time.monotonic() - progress.seconds, progress.seconds
        with closing(log), deferred_signals() as signals, progress_bar("Training") as bar:
            while not progress.finished:
                rows, ends_epoch = next(batches)
                loss = self._step(rows, log)
                progress.seconds = time.monotonic() - began
                progress.finished = self._share_done() >= 1
                every = settings.valid_every
                due = ends_epoch if every == "epoch" else progress.step % every == 0
                if due or progress.finished:
                    self._validate(log)
                    progress.seconds = time.monotonic() - began
                overdue = progress.seconds - saved_at > 60 * settings.checkpoint_minutes
                stop = signals[0] if signals else None
                if stop or ((due or overdue) and not progress.finished):
                    self._save_checkpoint(log)
                    saved_at = progress.seconds
                if stop:
                    raise Interrupted(
                        f"Stopped after step {progress.step}, and saved a checkpoint in "
                        f"{self.folder}. To go on, run it again (mmtkit models: with --resume).",
                        stop,
                    )
                bar.show(
                    progress.step, round(progress.step / self._share_done()), f"loss {loss:.2f}"
                )
        return progress

    def _batches(self) -> Iterator[tuple[Any, bool]]:
        progress = self.progress
        while True:
            batches = self.data.epoch(np.random.default_rng([self.seed, progress.epoch]))
            self._epoch_batches = len(batches)
            for rows in batches[progress.batches_done :]:
                progress.batches_done += 1
                yield rows, progress.batches_done == len(batches)
            progress.epoch, progress.batches_done = progress.epoch + 1, 0

    def _share_done(self) -> float:
        settings, progress = self.settings, self.progress
        by_clock = progress.seconds / (60 * (settings.max_minutes or math.inf))
        epochs = progress.epoch + progress.batches_done / self._epoch_batches
        by_epochs = epochs / (settings.max_epochs or math.inf)
        return min(1.0, max(progress.step / settings.max_steps, by_clock, by_epochs))

    def _step(self, rows: Any, log: TrainingLog) -> float:
        began, progress, device = time.monotonic(), self.progress, self.network.device
        step = progress.step + 1
        with seeded(device, self.seed, step):
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
                loss = self.objective(self.network, self.data.batch(rows, device))
            loss.mean.backward()
        parameters = list(self.network.parameters())
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        value = loss.mean.item()
        self._check_finite(value + norm.item(), f"at step {step}")
        if self.settings.clip_norm:
            torch.nn.utils.clip_grads_with_norm_(parameters, self.settings.clip_norm, norm)
        if self.settings.clip_value:
            torch.nn.utils.clip_grad_value_(parameters, self.settings.clip_value)
        rate_share = self.settings.rate_share(step, self._share_done())
        self.optimizers.step(rate_share)
        self.average.after_step(step)

        progress.step = step
        progress.tokens += loss.tokens
        progress.unlogged_loss += value * loss.tokens
        progress.unlogged_tokens += loss.tokens
        progress.step_seconds += time.monotonic() - began
        if step % LOG_EVERY == 0 and progress.unlogged_tokens:
            figures = {
                "epoch": progress.epoch + 1,
                "loss": progress.unlogged_loss / progress.unlogged_tokens,
                "learning_rate": self.settings.learning_rate * rate_share,
                "seconds": progress.seconds,
            }
            log.write("train", step, figures)
            progress.unlogged_loss, progress.unlogged_tokens = 0.0, 0
        return value

    def _validate(self, log: TrainingLog) -> None:
        progress, network = self.progress, self.average.for_validation()
        result = self.validate(network)
        self._check_finite(
            sum(result.figures.values()), f"in validation after step {progress.step}"
        )
        progress.validations_since_best += 1
        if result.rank > progress.best_rank:
            self.keep(network)
            progress.best_rank, progress.best_step = result.rank, progress.step
            progress.validations_since_best = 0
        log.write("valid", progress.step, {**result.figures, "seconds": progress.seconds})
        figures = ", ".join(f"{name} {value:.2f}" for name, value in result.figures.items())
        logger.info("Step %d, %.0f s: validation %s", progress.step, progress.seconds, figures)
        if 0 < self.settings.patience <= progress.validations_since_best:
            logger.info("Stopping early: step %d was the best.", progress.best_step)
            progress.finished = True

    def _check_finite(self, value: float, when: str) -> None:
        if not math.isfinite(value):
            best = self.progress.best_step
            kept = f" {self.folder} keeps the good weights of step {best}." if best else ""
            raise MmtkitError(
                f"The loss is not finite {when}, so training stopped.{kept} "
                "Lower the learning rates, or set training.clip_norm."
            )

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimizers": self.optimizers, "average": self.average}

    def _save_checkpoint(self, log: TrainingLog) -> None:
        self.progress.log_size = log.size
        tensors = {
            f"{prefix}/{name}": tensor
            for prefix, part in self._parts().items()
            for name, tensor in part.state_dict().items()
        }
        write_tensors(self.folder / CHECKPOINT, tensors, json.dumps(asdict(self.progress)))

    def _load_checkpoint(self) -> None:
        tensors, notes = read_tensors(self.folder / CHECKPOINT)
        self.progress = Progress(**json.loads(notes))
        for prefix, part in self._parts().items():
            own = (name for name in tensors if name.startswith(f"{prefix}/"))
            part.load_state_dict({name.partition("/")[2]: tensors[name] for name in own})
