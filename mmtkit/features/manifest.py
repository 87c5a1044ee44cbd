"""A store's folder, and the `store.json` that describes it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from mmtkit.core.errors import InputError
from mmtkit.core.manifests import read_manifest
from mmtkit.core.results import ResultFolder

FORMAT_VERSION = 1
MANIFEST = "store.json"
UNFINISHED = "unfinished.json"  # the description of a store that is being written
SHARDS = "shard-" + "[0-9]" * 5


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    extractor: str
    weights: str | None
    preprocessing: dict[str, Any]
    labels: list[str]
    images: PositiveInt
    dim: int
    regions: int
    shards: PositiveInt
    arrays: list[Literal["features", "boxes", "labels"]]
    folder: str = ""  # that all the names of an imported list had, and that the ids lack
    image_folders: list[str] = []  # the other names of the folder that the ids are paths under


def store_folder(folder: Path) -> ResultFolder:
    return ResultFolder(folder, (MANIFEST, UNFINISHED, SHARDS))


def is_store(folder: Path) -> bool:
    """Finished or not. A replacement that a kill cut short is completed first."""
    store_folder(folder).recover()
    return (folder / MANIFEST).exists() or (folder / UNFINISHED).exists()


def read_description(path: Path) -> dict[str, Any]:
    return read_manifest(path, "feature store", FORMAT_VERSION)


def read_store_manifest(folder: Path) -> Manifest:
    if is_store(folder) and not (folder / MANIFEST).exists():
        raise InputError(f"The store {folder} is unfinished. Run the command that began it again.")
    try:
        return Manifest.model_validate(read_description(folder / MANIFEST))
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise InputError(
            f"{folder / MANIFEST} has no valid {key!r}. Copy the whole store again."
        ) from None
