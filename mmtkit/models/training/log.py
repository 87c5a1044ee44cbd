"""The training log: one JSON object a line, and TensorBoard on request."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

from mmtkit.core.plugins import import_extra
from mmtkit.models.folder.manifest import LOG, TENSORBOARD


class TrainingLog:
    """`size` is the log's length at the checkpoint: a resumed run writes the rest again.

    Without a `folder`, it keeps nothing.
    """

    def __init__(self, folder: Path | None, size: int, step: int, tensorboard: bool) -> None:
        self._board = None
        if tensorboard and folder:
            writer = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter
            self._board = writer(str(folder / TENSORBOARD), purge_step=step + 1)
        self._file = (folder / LOG).open("ab", buffering=0) if folder else io.BytesIO()
        self.size = self._file.truncate(min(size, self._file.tell()))

    def write(self, event: str, step: int, figures: Mapping[str, float]) -> None:
        line = json.dumps({"event": event, "step": step, **figures}) + "\n"
        self.size += self._file.write(line.encode())
        if self._board:
            for name, value in figures.items():
                self._board.add_scalar(f"{event}/{name}", value, step)

    def close(self) -> None:
        self._file.close()
        if self._board:
            self._board.close()
