"""All the settings of a training, from a preset, a TOML file and single overrides."""

import math
import tomllib
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from mmtkit.core import InputError, StrPath, unknown_name
from mmtkit.core.settings import Settings, flatten, read_toml
from mmtkit.models.choices import PRESETS, preset_names
from mmtkit.models.config import Recipe, SearchSettings, TextSettings, TrainingSettings
from mmtkit.models.networks import NETWORKS, TUNABLE, Network, NetworkSettings, Trainable
from mmtkit.models.networks.masked import TlmSettings


class SavedSettings(NamedTuple):
    """Those of the model that a training starts from."""

    model: NetworkSettings
    joint_vocabulary: bool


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
    init: SavedSettings | None = None,
) -> Recipe:
    """The recipe for a corpus of so many `pairs`. `overrides` override `config`, and it the preset.

    With `init`, it is the preset's recipe for fine-tuning, and keeps what the weights depend on.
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
    layers = _preset_layers(preset or network_class.default_preset, network_class, pairs, init)
    inherited = _inherited(init, network_class) if init else {}
    for layer in [*layers, inherited, read_toml(config) if config else {}, overrides or {}]:
        for name, value in flatten(layer):
            section, key = _full_name(name, known).split(".")
            values[section][key] = value
    sections: dict[str, Any] = {
        name: cls.parse(values[name], name) for name, cls in classes.items()
    }
    recipe = Recipe(**sections)
    for name, saved in inherited.items():
        check_same(name, saved, attrgetter(name)(recipe))
    return recipe


def check_same(kind: str, saved: Any, asked: Any) -> None:
    if saved != asked:
        raise InputError(f"The model of --init has {kind} {saved}, and this training has {asked}.")


def starts_translator(settings: NetworkSettings, network_class: type[Trainable]) -> bool:
    """Whether a pre-trained encoder of these `settings` is to become an encoder and a decoder."""
    return isinstance(settings, TlmSettings) and issubclass(network_class, Network)


def _inherited(init: SavedSettings, network_class: type[Trainable]) -> dict[str, Any]:
    saved, fields = dict(init.model), network_class.settings_class.model_fields
    if starts_translator(init.model, network_class):
        saved |= {"decoder_layers": saved["encoder_layers"], "opening_marker": True}
    fixed = [key for key in saved if key in fields and TUNABLE not in fields[key].metadata]
    inherited = {f"model.{key}": saved[key] for key in fixed}
    return inherited | {"text.joint_vocabulary": init.joint_vocabulary}


def _preset_layers(
    name: str, network_class: type[Trainable], pairs: int, init: SavedSettings | None
) -> list[dict[str, Any]]:
    """A preset's parts that apply. With --init, its part for that comes last."""
    if name not in preset_names():
        raise unknown_name("preset", name, preset_names())
    preset = read_toml(PRESETS / f"{name}.toml")
    if parent := preset.pop("extends", None):  # its own tables take the place of the parent's
        preset = read_toml(PRESETS / f"{parent}.toml") | preset
    families, tuning = preset.pop("architectures", []), preset.pop("init", {})
    after_pretraining = preset.pop("pretrained", tuning)
    if families and not issubclass(network_class, tuple(NETWORKS[f] for f in families)):
        raise InputError(f"The preset {name} is for {', '.join(families)} and the like.")
    layers = _parts(preset, network_class, pairs)
    if init and starts_translator(init.model, network_class):
        tuning = after_pretraining
    return layers + _parts(tuning, network_class, pairs) if init else layers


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
