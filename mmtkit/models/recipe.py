"""All the settings of a training, from a preset, a TOML file and single overrides."""

import json
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import NonNegativeInt, PositiveInt

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.outputs import StrPath
from mmtkit.core.settings import Settings, flatten, read_toml
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.networks import NETWORKS, Network, NetworkSettings, Trainable
from mmtkit.models.training.settings import TrainingSettings

PRESETS = Path(__file__).parent / "presets"


class TextSettings(Settings):
    merges: NonNegativeInt  # of a learned BPE; 0 keeps words whole
    lossless: bool = True  # the default steps: joiners, or else Moses and MeCab as the papers have
    joint_bpe: bool = True
    joint_vocabulary: bool = True
    max_length: PositiveInt = 250  # training drops pairs with more tokens on a side


@dataclass(frozen=True)
class Recipe:
    text: TextSettings
    model: NetworkSettings
    training: TrainingSettings
    search: SearchSettings | None = None  # pre-training has none

    def to_dict(self) -> dict[str, Any]:
        return {name: part.model_dump(mode="json") for name, part in vars(self).items() if part}

    def __str__(self) -> str:
        return "\n".join(
            f"  [{section}] " + " ".join(f"{k}={json.dumps(v)}" for k, v in values.items())
            for section, values in self.to_dict().items()
        )


class Inherited(NamedTuple):
    """What a training takes from the model of --init."""

    settings: Mapping[str, Any]
    pretrained: bool  # that model is an encoder, and this training makes a translator of it


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML, or else a bare word."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as model.dropout=0.3, and not {text!r}.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def resolve_recipe(
    network_class: type[Trainable],
    pairs: int,
    preset: str | None = None,
    config: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    inherited: Inherited | None = None,
) -> Recipe:
    """The recipe for a corpus of so many `pairs`. `overrides` override `config`, and it the preset.

    With what is `inherited` from a saved model, it is the preset's recipe for fine-tuning.
    """
    classes: dict[str, type[Settings]] = {
        "text": TextSettings,
        "model": network_class.settings_class,
        "training": TrainingSettings,
    }
    if issubclass(network_class, Network):
        classes["search"] = SearchSettings
    known = [f"{section}.{key}" for section, cls in classes.items() for key in cls.model_fields]
    values: dict[str, dict[str, Any]] = {section: {} for section in classes}
    layers = _preset_layers(preset or network_class.default_preset, network_class, pairs, inherited)
    for layer in [*layers, read_toml(config) if config else {}, overrides or {}]:
        for name, value in flatten(layer):
            section, key = _full_name(name, known).split(".")
            values[section][key] = value
    sections: dict[str, Any] = {
        name: cls.parse(values[name], name) for name, cls in classes.items()
    }
    return Recipe(**sections)


def _preset_layers(
    name: str, network_class: type[Trainable], pairs: int, inherited: Inherited | None
) -> list[dict[str, Any]]:
    """A preset's parts that apply. With --init, its part for that and the inherited come last."""
    if name not in preset_names():
        raise unknown_name("preset", name, preset_names())
    preset = read_toml(PRESETS / f"{name}.toml")
    families, tuning = preset.pop("architectures", []), preset.pop("init", {})
    after_pretraining = preset.pop("pretrained", tuning)
    if families and not issubclass(network_class, tuple(NETWORKS[f] for f in families)):
        raise InputError(f"The preset {name} is for {' and '.join(families)}, and their kin.")
    layers = _parts(preset, network_class, pairs)
    if inherited:
        layers += _parts(
            after_pretraining if inherited.pretrained else tuning, network_class, pairs
        )
        layers.append(dict(inherited.settings))
    return layers


def _parts(
    table: dict[str, Any], network_class: type[Trainable], pairs: int
) -> list[dict[str, Any]]:
    """Its general settings, those for this corpus size, and those for this architecture."""
    sizes, by_architecture = table.pop("size", [{}]), table.pop("arch", {})
    size = next(size for size in sizes if pairs <= size.pop("up_to_pairs", math.inf))
    own = [p for arch, p in by_architecture.items() if issubclass(network_class, NETWORKS[arch])]
    return [table, size, *own]


def _full_name(name: str, known: list[str]) -> str:
    """A key may leave out its section where only one section has it."""
    matches = [full for full in known if name in (full, full.partition(".")[2])]
    if len(matches) > 1:
        raise InputError(f"The setting {name!r} is ambiguous. Write {' or '.join(matches)}.")
    if not matches:
        raise unknown_name(
            "setting", name, known if "." in name else [k.partition(".")[2] for k in known]
        )
    return matches[0]
