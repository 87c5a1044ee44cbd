"""What the config files of all studies share. Their paths are relative to the file."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from mmtkit.analysis.comet import DEFAULT_MODEL
from mmtkit.analysis.metrics import MetricName
from mmtkit.analysis.significance import DEFAULT_RESAMPLES, MAX_RESAMPLES, MIN_RESAMPLES
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.outputs import StrPath
from mmtkit.core.settings import Settings, flatten, read_toml
from mmtkit.features.pictures import Fit
from mmtkit.studies.runner import NAME_PART


def _name(text: str) -> str:
    if not NAME_PART.fullmatch(text):
        raise InputError(f"{text!r} also names a folder, so use only letters, digits, and . + - _.")
    return text


def _distinct(items: list[Any]) -> list[Any]:
    if not items or len(set(items)) < len(items):
        raise ValueError("give at least one, and none twice")
    return items


Name = Annotated[str, AfterValidator(_name)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Prefixes = Annotated[list[Path], OneOrMore, Field(min_length=1)]


def table(cls: type[Settings], section: str) -> BeforeValidator:
    """Checks a nested table, so that its errors name their place."""
    return BeforeValidator(
        lambda v: v if v is None or isinstance(v, cls) else cls.parse(v, section)
    )


def layered(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Settings under flat keys, in the order that lets the last spelling of each one win."""
    settings: dict[str, Any] = {}
    for key, value in chain(*map(flatten, tables)):
        settings.pop(key, None)
        settings[key] = value
    return settings


class Extraction(Settings):
    """How the study makes its own store, from `image_dir`."""

    extractor: str
    fit: Fit | None = None
    size: PositiveInt | None = None
    grid: PositiveInt | None = None


class System(Settings):
    """How to train a model."""

    arch: Any = "transformer"  # a name, `package.module:Class` or, from Python, the class
    preset: str | None = None
    settings: dict[str, Any] = {}
    steps: dict[str, list[str]] = {}  # by language: its whole pipeline
    train: Prefixes | None = None  # in place of the study's
    features: Path | None = None  # likewise


class StudyConfig(Settings):
    title: str = "Translation study"
    note: str = ""
    src: Name
    tgt: Name
    train: Prefixes
    valid: Path
    tests: Annotated[dict[Name, Path], Field(min_length=1)]
    tokenized: bool = False
    features: Path | None = None
    extract: Annotated[Extraction | None, table(Extraction, "extract")] = None
    image_dir: Path | None = None  # also shown in the report
    seeds: Annotated[list[NonNegativeInt], OneOrMore, AfterValidator(_distinct)] = [1]
    settings: dict[str, Any] = {}  # of every system, under its own
    steps: dict[str, list[str]] = {}  # likewise
    metrics: Annotated[list[MetricName], OneOrMore, AfterValidator(_distinct)] = ["bleu"]
    lowercase: bool = False
    protocol: Literal["multi30k"] | None = None
    comet_model: str = DEFAULT_MODEL
    resamples: int = Field(DEFAULT_RESAMPLES, ge=MIN_RESAMPLES, le=MAX_RESAMPLES)
    base: Path = Path()  # what the other paths are relative to

    @classmethod
    def read(cls, path: StrPath) -> Self:
        values = read_toml(path)
        with blamed_on(str(path)):
            config = cls.parse(values)
        return config.model_copy(update={"base": Path(path).parent / config.base.expanduser()})

    def languages(self) -> set[str]:
        return {self.src, self.tgt}

    def locate(self, path: StrPath) -> Path:
        return (self.base / Path(path).expanduser()).absolute()
