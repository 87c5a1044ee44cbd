"""The steps that turn the pictures of a study into stores."""

import re
from collections.abc import Iterable
from pathlib import Path

from mmtkit import features
from mmtkit.core.manifests import digest
from mmtkit.studies.config import Extraction
from mmtkit.studies.digests import files_digest
from mmtkit.studies.records import DIGESTS
from mmtkit.studies.runner import Study


class Extracted:
    """One extractor's stores. The main one has the pictures of `ids`, or else all.

    Any other corpus gets a store of those that the main one lacks. So a new test set, or a new
    system's data, changes no store that a model has trained on.
    """

    def __init__(
        self,
        study: Study,
        name: str,
        options: Extraction,
        pictures: features.PictureFolder,
        ids: Iterable[str] | None,
        device: str,
    ) -> None:
        self.study, self.name, self.pictures, self.device = study, name, pictures, device
        self.options = options.model_dump()
        self.ids = None if ids is None else set(ids)
        self.main = self._store(name, self.ids)

    def stores(self, corpus_name: str, ids: Iterable[str]) -> list[Path]:
        """Those that together have the pictures of a corpus."""
        if self.ids is None or not (more := set(ids) - self.ids):
            return [self.main]
        name = f"more-{self.name}/{as_name_part(corpus_name)}-{digest(sorted(more))[:8]}"
        return [self.main, self._store(name, more)]

    def _store(self, name: str, ids: set[str] | None) -> Path:
        if name in self.study.steps:
            return self.study[name].folder
        folder, chosen = self.pictures.folder, None if ids is None else sorted(ids)
        return self.study.add(
            name,
            lambda out: features.extract(
                folder, out=out, images=chosen, device=self.device, **self.options
            ),
            inputs=[folder] if chosen is None else [],
            settings=self.options | ({} if chosen is None else {"pictures": self._digest(chosen)}),
            code=[features],
            resumes=True,
        ).folder

    def _digest(self, ids: list[str]) -> str:
        """Of these pictures alone, so that the folder's others may come and go."""
        folder = self.pictures.folder
        names = {self.pictures.path(id_).relative_to(folder).as_posix() for id_ in ids}
        return digest([ids, files_digest(folder, sorted(names), self.study.folder / DIGESTS)])


def as_name_part(text: str) -> str:
    return "-".join(re.findall(r"\w+", text)) or "corpus"
