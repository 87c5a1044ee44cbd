"""`model.json`, and the files beside it that turn text into ids. Each must fit the others."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mmtkit.core import InputError, Provenance, blamed_on
from mmtkit.core.arguments import as_path
from mmtkit.core.languages import find_language
from mmtkit.core.manifests import digest, read_json, read_manifest, write_json
from mmtkit.core.model_names import MANIFEST, local_name
from mmtkit.core.outputs import StrPath, remove
from mmtkit.core.results import ResultFolder
from mmtkit.core.settings import Settings
from mmtkit.models.folder import format_1
from mmtkit.models.tokenizer import SubwordTokenizer, Tokenizer, Vocabulary
from mmtkit.tokenize import Pipeline

FORMAT_VERSION = 2
WEIGHTS = "model.safetensors"
RECORD = "training.json"
CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
ROLES = ("source", "target", "second_target")  # a captioner has no source
MODEL_FILES = (
    MANIFEST,
    WEIGHTS,
    *(f"{role}.{part}" for role in ROLES for part in ("vocabulary.json", "segmenter")),
)
RUN_FILES = (*MODEL_FILES, CHECKPOINT, LOG, TENSORBOARD, RECORD)

Size = Annotated[int, Field(ge=0, le=10**7)]


class SavedSizes(Settings):
    source_vocabulary: Size
    target_vocabulary: Size
    joint_vocabulary: bool
    image_dim: Size
    region_labels: Size = 0


class SavedBase(Settings):
    """The Hugging Face model that has the tokenizer, and the weights that were not trained."""

    name: str  # on the Hub, or a folder; it may be edited if the folder moves
    revision: str


class Manifest(Settings):
    format_version: int
    arch: str
    base: SavedBase | None = None
    source: str | None = None
    target: str
    second_target: str | None = None
    tokenized: bool
    settings: dict[str, Any]
    sizes: SavedSizes
    features: Provenance | None
    boxes: bool | None  # whether its training features had any
    search: dict[str, Any] | None = None  # a pre-trained encoder has none
    length_slack: Size | None = None
    source_only: str = ""  # the tokens that no target of its training had, with spaces between
    characters: dict[str, str]  # by role
    checksums: dict[str, str]  # of each file's meaning, by its name

    @property
    def languages(self) -> dict[str, str]:
        """By role."""
        return {role: lang for role in ROLES if (lang := getattr(self, role))}

    def checksum(self) -> str:
        """Of what the weights depend on. The search may be edited."""
        parts = [self.arch, list(self.languages), self.settings, self.sizes.model_dump()]
        parts += [self.source_only] if self.source_only else []
        return digest([*parts, self.base.revision, self.languages] if self.base else parts)


def is_hub_folder(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and b'"model_type"' in config.read_bytes()


def check_not_hub_folder(out: Path) -> None:
    """Its weights have the name that ours would get."""
    if is_hub_folder(out):
        raise InputError(f"{out} holds a Hugging Face model. Write to another folder.")


def open_manifest(folder: StrPath) -> Manifest:
    ResultFolder(as_path("folder", folder), RUN_FILES).recover()
    path = Path(folder) / MANIFEST
    if not path.exists() and is_hub_folder(path.parent):
        raise InputError(f"{folder} is a Hugging Face model. Name it as hf:{folder}.")
    values = read_manifest(path, "model", FORMAT_VERSION)
    old = values["format_version"] == 1
    with blamed_on(f"{path} is damaged"):
        manifest = Manifest.parse(format_1.LACKING | values if old else values)
    if manifest.search is not None and "early_stopping" not in manifest.search:
        manifest = manifest.model_copy(update={"search": format_1.migrate_search(manifest.search)})
    if old:
        format_1.check_settings(manifest.settings, path, path.with_name(RECORD))
        return manifest.model_copy(update={"boxes": format_1.had_boxes(manifest.features)})
    if manifest.checksums.get(MANIFEST) != manifest.checksum():
        raise InputError(
            f"{path} is damaged: its architecture, settings or sizes are not those of its "
            "training. Copy it again."
        )
    return manifest


def open_tokenizers(
    folder: StrPath, manifest: Manifest, user_modules: Collection[str]
) -> list[SubwordTokenizer]:
    folder, tokenizers = Path(folder), {}
    for name, lang in manifest.languages.items():
        segmenter = Pipeline.load(folder / f"{name}.segmenter", user_modules=user_modules)
        path = folder / f"{name}.vocabulary.json"
        tokens = read_json(path) if path.is_file() else None
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise InputError(f"{path} is missing, or not a list of tokens. Copy the whole folder.")
        vocabulary = Vocabulary(tokens)
        sizes = manifest.sizes
        size = sizes.source_vocabulary if name == "source" else sizes.target_vocabulary
        if len(vocabulary) != size:
            raise InputError(
                f"{path} gives {len(vocabulary):,} token ids, and {folder / MANIFEST} has "
                f"{size:,}. Copy the whole folder again."
            )
        characters = frozenset(manifest.characters.get(name, ""))
        tokenizers[name] = SubwordTokenizer(
            lang, segmenter, vocabulary, characters, manifest.tokenized
        )
    if manifest.format_version == 1:
        return format_1.migrate_tokenizers(
            tokenizers, manifest.sizes.joint_vocabulary, folder / RECORD
        )
    for name, checksum in _checksums(tokenizers).items():
        if manifest.checksums.get(name) != checksum:
            raise InputError(
                f"{folder / name} is not what the model was trained with: it was cut short or "
                "changed. Copy the whole folder again."
            )
    return list(tokenizers.values())


def load_segmenter(
    folder: StrPath, lang: str, *, user_modules: Collection[str] = ()
) -> SubwordTokenizer:
    """The Segmenter that splits and joins text in `lang` as a saved model does."""
    manifest = open_manifest(folder := local_name(folder))
    if manifest.base:
        raise InputError(
            f"{folder} splits text with the tokenizer of {manifest.base.name}. "
            "Load that with transformers.AutoTokenizer."
        )
    tokenizers = open_tokenizers(folder, manifest, user_modules)
    by_language = {tokenizer.lang: tokenizer for tokenizer in tokenizers}
    if (found := find_language(lang, by_language)) is None:
        raise InputError(f"{folder} has no language {lang!r}. Choose {' or '.join(by_language)}.")
    return by_language[found]


def write_description(folder: Path, by_role: Mapping[str, Tokenizer], **values: Any) -> None:
    """Write the files of each tokenizer that is ours, and then the manifest, with `values`."""
    named = {role: t for role, t in by_role.items() if isinstance(t, SubwordTokenizer)}
    for name, tokenizer in named.items():
        write_json(folder / f"{name}.vocabulary.json", tokenizer.vocabulary.tokens)
        remove(folder / f"{name}.segmenter")
        tokenizer.segmenter.save(folder / f"{name}.segmenter")
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        **{role: tokenizer.lang for role, tokenizer in by_role.items()},
        **values,
        characters={
            name: "".join(sorted(tokenizer.characters)) for name, tokenizer in named.items()
        },
        checksums={},
    )
    checksums = {MANIFEST: manifest.checksum(), **_checksums(named)}
    content = manifest.model_dump(mode="json", exclude_unset=True)
    write_json(folder / MANIFEST, content | {"checksums": checksums})


def _checksums(tokenizers: Mapping[str, SubwordTokenizer]) -> dict[str, str]:
    found = {}
    for name, tokenizer in tokenizers.items():
        found[f"{name}.vocabulary.json"] = digest(tokenizer.vocabulary.tokens)
        for file, checksum in tokenizer.segmenter.checksums().items():
            found[f"{name}.segmenter/{file}"] = checksum
    return found
