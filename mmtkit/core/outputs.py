"""Writing that loses nothing: a temporary name, then a rename; and never over a result."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from glob import escape
from pathlib import Path
from typing import IO

from mmtkit.core.errors import InputError, MmtkitError

StrPath = str | os.PathLike[str]

_PARTIAL = ".partial"
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: StrPath, *, through_link: bool = True) -> Iterator[Path]:
    """Yield a temporary path, to be made a file or folder. On success it becomes `path`."""
    target = Path(path).resolve() if through_link else Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}{_PARTIAL}")
    try:
        yield temporary
        for file in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and (error.filename is None or temporary.name in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        remove(temporary)


def _is_stream(path: StrPath) -> bool:
    """Standard output, a pipe or a device: none can be renamed to."""
    return path in _STANDARD_OUTPUT or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def open_output(path: StrPath) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all."""
    if path in _STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    place = nullcontext(Path(path)) if _is_stream(path) else atomic_path(path)
    with place as written, written.open("wb") as file:
        yield file


def write_bytes(path: StrPath, content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)


def check_output(path: StrPath, *, force: bool = False, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse an output file that would replace an input or, unless forced, an earlier result."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.is_file():
        return
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is both an input and the output. Write to another file.")
    if path.stat().st_size and not force:
        raise already_exists(path)


def already_exists(path: Path, detail: str = "", *, forcible: bool = True) -> InputError:
    or_force = ", or replace it with --force" if forcible else ""
    return InputError(f"{path} already exists. {detail}Choose another output{or_force}.")


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Create `folder`, and be its only writer. The lock ends with the process."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder to write.")
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder / ".lock", folder):
        for left_by_a_kill in folder.glob(f".*.????????{_PARTIAL}"):
            remove(left_by_a_kill)
        yield


@contextmanager
def claim_name(path: StrPath) -> Iterator[None]:
    """Be the only writer of a file, or of the files that have `path` as their prefix."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = target.with_name(f".{target.name}.lock")
    with _locked(lock, path):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


@contextmanager
def claim_file(path: StrPath, *, force: bool, inputs: Iterable[StrPath] = ()) -> Iterator[None]:
    """`check_output`, and keep other processes from the file until the block ends."""
    with nullcontext() if _is_stream(path) else claim_name(path):
        if path not in _STANDARD_OUTPUT:
            check_output(path, force=force, inputs=inputs)
            remove_partials(Path(path))
        yield


def remove_partials(path: Path) -> None:
    """What a killed writer of `path` left. Only its one writer may call this."""
    for partial in path.parent.glob(f".{escape(path.name)}.????????{_PARTIAL}"):
        remove(partial)


def _locked(lock: Path, output: StrPath) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout  # slow to import, and standard output needs no lock

    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise MmtkitError(
            f"Another process is writing {output}. Wait for it, or choose another output."
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from error
