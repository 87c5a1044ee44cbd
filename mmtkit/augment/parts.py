"""A corpus that is written a block at a time, so that a killed run loses one block at most."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.lines import write_lines
from mmtkit.core.manifests import digest, read_json, write_json
from mmtkit.core.outputs import StrPath, already_exists, check_output, claim_folder, remove
from mmtkit.core.prefixes import column_paths, taken_paths

logger = logging.getLogger(__name__)

_JOB = "job.json"


class Parts:
    """The blocks so far of the corpus `prefix`, in the folder `PREFIX.parts`."""

    def __init__(
        self, prefix: StrPath, languages: Sequence[str], made_by: Mapping[str, Any]
    ) -> None:
        self.prefix, self.languages, self.made_by = prefix, languages, made_by
        self.folder = Path(f"{prefix}.parts")
        self.blocks = 0

    def is_complete(self) -> bool:
        """Whether an earlier run of this very job wrote the whole corpus."""
        columns = (column_paths(self.prefix, lang) for lang in self.languages)
        return all(any(map(Path.is_file, paths)) for paths in columns) and self._began_output()

    @contextmanager
    def claimed(self, inputs: Sequence[Path], *, force: bool, afresh: bool) -> Iterator[None]:
        """Be the only writer and, unless `afresh`, take up the blocks of the same job."""
        job = self.folder / _JOB
        cut_short = job.exists() and self._began_output()
        for path in taken_paths(self.prefix, self.languages):
            check_output(path, force=force or cut_short, inputs=inputs)
        if not job.exists() and any(self.folder.glob("[!.]*")):
            raise InputError(f"{self.folder} is in the way. Move it, or choose another output.")
        with claim_folder(self.folder):
            if job.exists() and (afresh or not self._is_ours(read_json(job))):
                if not force:
                    raise already_exists(self.folder, "It is from other data or models. ")
                for block in self.folder.glob("block-*"):
                    remove(block)
            write_json(job, self.made_by)
            while self._block(self.blocks).exists():
                self.blocks += 1
            if self.blocks:
                logger.info("Resuming from %s.", self.folder)
            yield

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        """Rows of the languages' texts, and then the image."""
        write_json(self._block(self.blocks), rows)
        self.blocks += 1

    def finish(self, *, has_images: bool, protected: Sequence[str]) -> None:
        whole = self.folder / "whole"
        for place, name in enumerate([*self.languages, *[IMAGES] * has_images]):
            blocks = (read_json(self._block(number)) for number in range(self.blocks))
            write_lines(f"{whole}.{name}", (row[place] for rows in blocks for row in rows))
        write_json(f"{whole}.json", {"protected_tokens": protected})
        Corpus.read(whole, self.languages).write(self.prefix, made_by=self.made_by, force=True)
        self.discard()

    def discard(self) -> None:
        """Remove this job's blocks, and its record last."""
        if (job := self.folder / _JOB).exists() and self._is_ours(read_json(job)):
            for path in self.folder.glob("[bw]*"):
                remove(path)
            remove(self.folder)

    def _block(self, number: int) -> Path:
        return self.folder / f"block-{number:07d}.json"

    def _began_output(self) -> bool:
        path = Path(f"{self.prefix}.json")
        notes = read_json(path) if path.is_file() else None
        return isinstance(notes, dict) and self._is_ours(notes.get("made_by"))

    def _is_ours(self, made_by: Any) -> bool:
        return digest(made_by) == digest(self.made_by)
