"""A model's or store's folder, whose old result goes only when the new one is complete."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmtkit.core.outputs import claim_folder, remove

# The new result's folder takes these names in turn, so that its name tells how far a swap came.
_STAGING, _COMPLETE, _ARRIVING = ".replacement", ".complete", ".arriving"


@dataclass(frozen=True)
class ResultFolder:
    """`patterns` match the result's own entries, the manifest first. Other files are the user's."""

    path: Path
    patterns: Sequence[str]

    @property
    def staging(self) -> Path:
        """Where a result is built that is to replace this one."""
        return self.path / _STAGING

    def entries(self) -> list[Path]:
        return [entry for pattern in self.patterns for entry in self.path.glob(pattern)]

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the folder, and be its only writer."""
        with claim_folder(self.path):
            self._finish_swap()
            yield

    def replace(self) -> None:
        """Swap the result for the finished one in `staging`. Call this under `claim`."""
        self.staging.rename(self.path / _COMPLETE)
        self._finish_swap()

    def recover(self) -> None:
        """For readers: finish a swap that a kill cut short."""
        if (self.path / _COMPLETE).exists() or (self.path / _ARRIVING).exists():
            with self.claim():
                pass

    def _finish_swap(self) -> None:
        complete, arriving = self.path / _COMPLETE, self.path / _ARRIVING
        if complete.exists():
            for entry in self.entries():
                remove(entry)
            complete.rename(arriving)
        if arriving.exists():
            for entry in reversed(ResultFolder(arriving, self.patterns).entries()):
                entry.rename(self.path / entry.name)
            remove(arriving)
