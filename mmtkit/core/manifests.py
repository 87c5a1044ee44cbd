"""The JSON files that describe saved folders and results."""

import gzip
import hashlib
import json
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath, write_bytes


def to_json(content: Any) -> str:
    return json.dumps(content, ensure_ascii=False, indent=2, allow_nan=False)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_json(path: StrPath, content: Any) -> None:
    write_bytes(path, f"{to_json(content)}\n".encode())


def read_json(path: Path) -> Any:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            return json.load(file)
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is not valid UTF-8 JSON: {error}.") from error


def read_manifest(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """Read the manifest of a saved folder, refusing formats newer than `newest_version`."""
    if not path.is_file():
        reason = f"it has no {path.name}" if path.parent.is_dir() else "there is no such folder"
        raise InputError(f"{path.parent} is not a {kind}: {reason}.")
    manifest = read_json(path)
    found = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path} does not describe an mmtkit {kind}: it has no format_version.")
    if found > newest_version:
        raise InputError(
            f"{path} has format version {found}, and this mmtkit reads up to {newest_version}. "
            "Upgrade mmtkit."
        )
    return manifest


def package_versions(*packages: str) -> dict[str, str]:
    from importlib.metadata import version  # slow to import, and most commands do without

    return {package: version(package) for package in ("mmtkit", *packages)}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
