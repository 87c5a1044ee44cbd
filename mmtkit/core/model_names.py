"""How a model is named: by its folder, or as `hf:NAME_OR_FOLDER`."""

from pathlib import Path
from typing import TypeVar

from mmtkit.core.errors import MmtkitError
from mmtkit.core.plugins import import_extra

HUB_PREFIX = "hf:"
MANIFEST = "model.json"

_OUR_FILES = ["*.json", "model.safetensors", "log.jsonl", "*.segmenter/*"]

N = TypeVar("N")


def is_hub_name(name: object) -> bool:
    return str(name).startswith(HUB_PREFIX)


def local_name(name: N) -> N | str:
    """If `hf:NAME` is one of mmtkit's own models, its downloaded folder. Else `name` as it is.

    What still starts with `hf:` is thus a model of transformers, which must be told its languages.
    """
    if not is_hub_name(name):
        return name
    bare = str(name).removeprefix(HUB_PREFIX)
    if (folder := Path(bare).expanduser()).is_dir():
        return str(folder) if bare and _is_our_manifest(folder / MANIFEST) else name
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        if isinstance(hub.try_to_load_from_cache(bare, "config.json"), str):  # saves a request
            return name
        manifest = Path(hub.hf_hub_download(bare, MANIFEST))
    except Exception:  # loading it as a model of transformers will name the cause
        return name
    if not _is_our_manifest(manifest):
        return name
    try:  # the cache names a snapshot by its commit
        return hub.snapshot_download(bare, revision=manifest.parent.name, allow_patterns=_OUR_FILES)
    except OSError as error:
        raise MmtkitError(f"Cannot get all of {bare} from the Hub ({error}). Try again.") from error


def _is_our_manifest(path: Path) -> bool:
    return path.is_file() and b'"format_version"' in path.read_bytes()
