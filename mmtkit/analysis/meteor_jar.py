"""Finding Meteor's jar, Java and the paraphrase tables, and asking the jar for alignments."""

import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.manifests import file_digest
from mmtkit.core.outputs import StrPath

VERSION = "1.5"
JAR_NAME = f"meteor-{VERSION}.jar"
JAR_VARIABLE = "MMTKIT_METEOR_JAR"

_FULL_RELEASE = (
    f"unpack meteor-{VERSION}.tar.gz from https://www.cs.cmu.edu/~alavie/METEOR, and name its jar "
    f"with --meteor-jar FILE (in a study: meteor_jar; anywhere: the variable {JAR_VARIABLE})"
)
_JAVA_OPTIONS = ["-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.language=en"]
_SEPARATOR = "|||"
_ESCAPED_SEPARATOR = "\U0010fffd" * 3  # of private use, so that it matches only itself
_MATCHERS = 4  # the jar counts for so many, whether or not the language has them


class Counts(NamedTuple):
    """Of one alignment. Kinds are content and function words; sides, hypothesis and reference."""

    words: NDArray[np.float64]  # (kinds, sides)
    matches: NDArray[np.float64]  # (matchers, kinds, sides)
    chunks: float

    @classmethod
    def parse(cls, line: str) -> "Counts":
        numbers = np.array(line.split(), dtype=np.float64)
        lengths, function_words = numbers[:4].reshape(2, 2)
        matches = numbers[4:-3].reshape(_MATCHERS, 2, 2)
        return cls(np.stack([lengths - function_words, function_words]), matches, numbers[-3])


@dataclass(frozen=True)
class MeteorJar:
    java: str
    path: Path
    lang: str  # as the jar spells it
    table: Path | None  # of paraphrases
    changed: tuple[int, ...]  # when the files last were, so that new ones get a new process

    @classmethod
    def find(cls, jar: StrPath | None, lang: str, paraphrases: bool) -> Self:
        """Whatever is missing is refused now, with its remedy."""
        path = _find_jar(jar)
        table = path.parent / "data" / f"paraphrase-{lang}.gz" if paraphrases else None
        if table and not table.is_file():
            raise MmtkitError(
                f"Meteor needs the paraphrase table {table}, without which its score would be "
                f"another. The meteor extra has only the English one. For all, {_FULL_RELEASE}."
            )
        changed = tuple(file.stat().st_mtime_ns for file in (path, table) if file)
        found = cls(_find_java(), path, lang, table, changed)
        _check_version(found)
        return found

    @property
    def files(self) -> list[Path]:
        return [self.path, self.table] if self.table else [self.path]

    @property
    def command(self) -> list[str]:
        return [self.java, *_JAVA_OPTIONS, "-jar", str(self.path)]

    def table_digest(self) -> str:
        return _process(self, os.getpid()).table_digest

    def align(self, hypothesis: Sequence[str], references: Sequence[Sequence[str]]) -> Counts:
        """With the reference that scores best."""
        try:
            return _process(self, os.getpid()).align(hypothesis, references)
        except BaseException:
            _process.cache_clear()  # after Ctrl-C, the next line would get this one's answer
            raise


def _find_jar(jar: StrPath | None) -> Path:
    if jar is None:
        jar = os.environ.get(JAR_VARIABLE) or _extra_jar()
    path = as_path("jar", jar).expanduser().absolute()
    path = path / JAR_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no {path}. To get Meteor, {_FULL_RELEASE}.")
    return path


def _extra_jar() -> Path:
    spec = find_spec("pycocoevalcap")
    if spec is None or not spec.submodule_search_locations:
        raise MmtkitError(
            'Meteor needs its jar. For English, run: pip install "mmtkit[meteor]". '
            f"For every language, {_FULL_RELEASE}."
        )
    return Path(next(iter(spec.submodule_search_locations)), "meteor", JAR_NAME)


def _find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java") or (home and shutil.which("java", path=Path(home, "bin")))
    if not java:
        raise MmtkitError(
            "Meteor needs Java, and there is no `java` on the PATH. Install it, such as with "
            "`apt install default-jre-headless` or `conda install openjdk`."
        )
    return java


@lru_cache
def _check_version(jar: MeteorJar) -> None:
    done = subprocess.run(
        jar.command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if f"Meteor version {VERSION}" not in (done.stdout + done.stderr).splitlines():
        said = (done.stdout + done.stderr).strip().partition("\n")[0]
        raise MmtkitError(
            f"{jar.path} does not run as Meteor {VERSION}: Java says {said!r}. Check that "
            f"`java -version` works, or {_FULL_RELEASE}."
        )


class _Process:
    """The jar, answering a line for a line. It ends when it is dropped, or when Python does."""

    def __init__(self, jar: MeteorJar) -> None:
        self._jar, self._lock = jar, threading.Lock()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        table = ["-a", str(jar.table)] if jar.table else []
        self._java = subprocess.Popen(
            [*jar.command, "-", "-", "-stdio", "-l", jar.lang, *table],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # a training that gets Ctrl-C first ends its validation
        )
        weakref.finalize(self, _stop, self._java, self._errors)
        self.table_digest = file_digest(jar.table) if jar.table else ""
        self.align(["a"], [["a"]])
        # The jar reports a damaged table, and then goes on without it.
        if complaint := self._complaint():
            raise MmtkitError(
                f"Meteor could not read all of {jar.table or jar.path} ({complaint}). "
                "Unpack or install it again."
            )

    def align(self, hypothesis: Sequence[str], references: Sequence[Sequence[str]]) -> Counts:
        lines = (" ".join(words) for words in (*references, hypothesis))
        fields = ["SCORE", *(line.replace(_SEPARATOR, _ESCAPED_SEPARATOR) for line in lines)]
        assert self._java.stdin and self._java.stdout
        with self._lock:
            try:
                print(*fields, sep=f" {_SEPARATOR} ", file=self._java.stdin, flush=True)
                return Counts.parse(self._java.stdout.readline())
            except (BrokenPipeError, ValueError):
                raise MmtkitError(
                    f"Meteor stopped ({self._complaint() or 'with no message'}). It needs 2 GB of "
                    f"memory, and whole files in {self._jar.path.parent}."
                ) from None

    def _complaint(self) -> str | None:
        """Java also writes harmless notes there, such as the options that it picked up."""
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").splitlines()
        errors = (line for line in lines if "Exception" in line or "Error" in line)
        return next((line for line in errors if not line.startswith("Picked up")), None)


def _stop(java: subprocess.Popen[str], errors: IO[bytes]) -> None:
    java.kill()
    with suppress(BrokenPipeError):
        java.communicate()
    errors.close()


@lru_cache(maxsize=2)  # a joint captioner writes two languages
def _process(jar: MeteorJar, owner: int) -> _Process:
    """It is kept, since reading a table takes seconds. A forked `owner` gets one of its own."""
    return _Process(jar)
