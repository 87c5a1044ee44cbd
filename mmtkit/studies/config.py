"""What the config files of all studies share. Their paths are relative to the file."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from mmtkit.analysis import (
    DEFAULT_MODEL,
    DEFAULT_RESAMPLES,
    MAX_RESAMPLES,
    MIN_RESAMPLES,
    metric_name,
)
from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.languages import find_language
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import class_path
from mmtkit.core.settings import Settings, flatten, read_toml
from mmtkit.features import Fit, check_extractor_name
from mmtkit.models import TextSettings, TrainingSettings
from mmtkit.studies.runner import NAME_PART

T = TypeVar("T")


def _name(text: str) -> str:
    if not NAME_PART.fullmatch(text):
        raise InputError(f"{text!r} also names a folder, so use only letters, digits, and . + - _.")
    return text


def _distinct(items: list[Any]) -> list[Any]:
    if not items or len(set(items)) < len(items):
        raise ValueError("give at least one, and none twice")
    return items


def _listed(value: Any) -> Any:
    """One item stands for a list of it."""
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return value if several else [value]


def _metric(given: Any) -> str:
    """From Python, a class may stand for its `package.module:Class`."""
    if not isinstance(given, str | type):
        raise InputError(
            "Each of metrics must be a name, package.module:Class or a class, "
            f"and not this {type(given).__name__}."
        )
    return metric_name(class_path(given) if isinstance(given, type) else given)


Name = Annotated[str, AfterValidator(_name)]
MetricName = Annotated[str, BeforeValidator(_metric)]
PathText = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
OneOrMore = BeforeValidator(_listed)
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


def by_language(values: Mapping[str, T], languages: Iterable[str]) -> dict[str, T]:
    """`values` under the codes that `languages` has. Another language keeps its own."""
    languages = list(languages)
    given: dict[str, str] = {}
    for code in values:
        if (first := given.setdefault(find_language(code, languages) or code, code)) != code:
            raise InputError(f"{first} and {code} are one language. Give it once.")
    return {lang: values[code] for lang, code in given.items()}


def under_own_codes(values: Mapping[str, T], info: ValidationInfo) -> dict[str, T]:
    """Checks a table that is by language, and gives it the codes of `src` and `tgt`."""
    return by_language(values, [info.data[side] for side in ("src", "tgt") if side in info.data])


class _Table(Settings):
    """Made in Python, as `Grid(seeds=...)`, it gives the messages of a file and not pydantic's."""

    def __new__(cls, **values: Any) -> Self:
        if values:  # pydantic itself passes none, when it parses or copies
            cls.parse(values)
        return super().__new__(cls)


class Extraction(Settings):
    """How the study makes its own store, from `image_dir`."""

    extractor: str
    fit: Fit | None = None
    size: PositiveInt | None = None
    grid: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        check_extractor_name(self.extractor)
        return self


class ContrastiveTest(Settings):
    contrastive: Path  # a folder laid out as CoMMuTE's en-de
    image_dir: Path | None = None  # its pictures, if they are not among the study's


class System(_Table):
    """How to train a model and, in a grid, how it translates."""

    arch: Any = "transformer"  # a name, `package.module:Class` or, from Python, the class
    preset: str | None = None
    config: Path | None = None  # a file of settings, under its own
    settings: dict[str, Any] = {}
    steps: dict[str, list[str]] = {}  # by language: its whole pipeline
    train: Prefixes | None = None  # in place of the study's
    features: Path | None = None  # likewise
    extract: Annotated[Extraction | None, table(Extraction, "extract")] = None  # likewise
    init: str | None = None  # `hf:NAME`: a pre-trained translator to tune
    tune: str | None = None
    objective: Literal["vgamt", "zerommt"] | None = None  # of visual-adapters

    # In place of a training: another system's name, `hf:NAME`, or a saved model for each run.
    model: Annotated[list[PathText], OneOrMore, Field(min_length=1)] | None = None
    user_modules: Annotated[list[str], OneOrMore] = []  # that a saved model may import
    outputs: Annotated[dict[Name, Prefixes], Field(min_length=1)] | None = None  # by test
    guidance: NonNegativeFloat | None = None
    prompt: str | None = None
    pictures: bool | None = None  # false keeps them from a vision-language model
    rerank: str | None = None
    rerank_weight: NonNegativeFloat | None = None
    lexicon: Path | None = None

    of_translating: ClassVar = frozenset(
        ["model", "guidance", "prompt", "pictures", "rerank", "rerank_weight", "lexicon"]
    )

    def for_training(self) -> Self:
        return self.model_copy(update=dict.fromkeys(self.of_translating))


class DataConfig(_Table):
    """All that is needed to train."""

    src: Name
    tgt: Name
    train: Prefixes
    valid: Path
    tokenized: bool = False
    features: Path | None = None
    extract: Annotated[Extraction | None, table(Extraction, "extract")] = None
    image_dir: Path | None = None  # also shown in the report
    settings: dict[str, Any] = {}  # of every system, under its own
    steps: Annotated[dict[str, list[str]], AfterValidator(under_own_codes)] = {}  # likewise
    comet_model: str = DEFAULT_MODEL
    meteor_jar: Path | None = None
    base: Path = Path()  # what the other paths are relative to

    # The papers' studies make corpora as they go, whose pictures cannot be listed beforehand.
    extracts_whole_folder: ClassVar = True

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        of_models = {*TextSettings.model_fields, *TrainingSettings.model_fields, "dropout", "beam"}
        for key in of_models & (values.keys() - cls.model_fields.keys()):
            raise InputError(
                f"{key} is a setting of the models. Write it as settings = {{ {key} = ... }}, "
                "above the first table in square brackets."
            )
        return super().parse(values, section)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        values = read_toml(as_path("path", path))
        with blamed_on(str(path)):
            config = cls.parse(values)
        return config.model_copy(update={"base": Path(path).parent / config.base.expanduser()})

    def languages(self) -> set[str]:
        return {self.src, self.tgt}

    def test_corpora(self) -> dict[str, Path]:
        return {}

    def contrastive_tests(self) -> dict[str, ContrastiveTest]:
        return {}

    def metric_options(self) -> dict[str, Any]:
        """`comet_model` and `meteor_jar`, as `analysis.Scoring` takes them."""
        local = self.locate(self.comet_model)
        return {
            "comet_model": str(local) if local.exists() else self.comet_model,
            "meteor_jar": self.meteor_jar and self.locate(self.meteor_jar),
        }

    def locate(self, path: StrPath) -> Path:
        return (self.base / Path(path).expanduser()).absolute()


class StudyConfig(DataConfig):
    """Also how to test, and to report."""

    title: str = "Translation study"
    note: str = ""
    tests: Annotated[dict[Name, Path], Field(min_length=1)]
    seeds: Annotated[list[NonNegativeInt], OneOrMore, AfterValidator(_distinct)] = [1]
    metrics: Annotated[list[MetricName], OneOrMore, AfterValidator(_distinct)] = ["bleu"]
    lowercase: bool = False
    protocol: Literal["multi30k"] | None = None
    resamples: int = Field(DEFAULT_RESAMPLES, ge=MIN_RESAMPLES, le=MAX_RESAMPLES)

    def test_corpora(self) -> dict[str, Path]:
        return {name: self.locate(t) for name, t in self.tests.items() if isinstance(t, Path)}

    def contrastive_tests(self) -> dict[str, ContrastiveTest]:
        return {name: t for name, t in self.tests.items() if isinstance(t, ContrastiveTest)}
