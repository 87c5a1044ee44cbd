from typing import Annotated

import pytest

from mmtkit.core import InputError
from mmtkit.core.settings import read_toml
from mmtkit.models.networks import NETWORKS, TUNABLE, Sizes, Transformer, TransformerSettings
from mmtkit.models.networks.masked import TlmSettings
from mmtkit.models.recipe import (
    PRESETS,
    SavedSettings,
    parse_assignment,
    preset_names,
    resolve_recipe,
)

SUITED = [
    (preset, arch)
    for preset in preset_names()
    for family in read_toml(PRESETS / f"{preset}.toml")["architectures"]
    for arch, network in NETWORKS.items()
    if issubclass(network, NETWORKS[family])
]


def test_a_preset_of_another_family_is_refused():
    assert all((network.default_preset, arch) in SUITED for arch, network in NETWORKS.items())
    with pytest.raises(InputError, match="nakamura is for gru"):
        resolve_recipe(Transformer, 10, "nakamura")


@pytest.mark.parametrize(("preset", "arch"), SUITED)
def test_every_preset_resolves_for_any_corpus(preset, arch):
    steps = [
        resolve_recipe(NETWORKS[arch], pairs, preset).training.max_steps
        for pairs in (10, 2_000, 29_000, 200_000, 3_000_000)
    ]
    assert steps == sorted(steps)


def test_the_default_rates_are_lowered_after_a_translator_and_not_after_pre_training():
    scratch, warm, pretrained = (
        resolve_recipe(
            Transformer, 10, init=settings and SavedSettings(settings, True)
        ).training.muon_learning_rate
        for settings in (None, TransformerSettings(), TlmSettings())
    )
    assert warm < scratch == pretrained


def test_a_setting_says_itself_whether_fine_tuning_may_change_it():
    class Mine(Transformer):
        class settings_class(TransformerSettings):
            width: int = 1
            noise: Annotated[float, TUNABLE] = 0.1

    init = SavedSettings(Mine.settings_class(width=2, noise=0.5), True)
    found = resolve_recipe(Mine, 10, overrides={"noise": 0.2, "dropout": 0}, init=init).model
    assert (found.width, found.noise, found.dropout) == (2, 0.2, 0)
    with pytest.raises(InputError, match=r"has model\.width 2, and this training has 3"):
        resolve_recipe(Mine, 10, overrides={"width": 3}, init=init)


def test_wu2021_is_transformer_tiny():
    recipe = resolve_recipe(Transformer, 29_000, "wu2021")
    network = Transformer(recipe.model, Sizes(9_716, 9_716, joint_vocabulary=True))
    assert round(sum(p.numel() for p in network.parameters()), -5) == 2_600_000
    rates = [0.005 * recipe.training.rate_share(step, 0) for step in (1_000, 2_000, 8_000)]
    assert rates == pytest.approx([0.0025, 0.005, 0.0025])


def test_the_default_rate_falls_to_a_tenth_over_the_last_part():
    training = resolve_recipe(Transformer, 29_000).training
    shares = [training.rate_share(500, progress) for progress in (0.2, 0.4, 0.7, 1)]
    assert shares == pytest.approx([1, 1, 0.55, 0.1])


def test_single_settings_override_the_file_which_overrides_the_preset(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[model]\r\ndim = 64\r\nheads = 2\r\n", encoding="utf-8-sig")
    overrides = dict(map(parse_assignment, ["heads=8", "model.activation = gelu"]))
    model = resolve_recipe(Transformer, 10, "wu2021", config, overrides).model
    assert (model.norm, model.dim, model.heads, model.activation) == ("post", 64, 8, "gelu")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.droput": 0.1}, "Did you mean 'model.dropout'"),
        ({"dropout": 1.5}, "model.dropout = 1.5"),
        ({"heads": 3}, "multiple of heads"),
        ({"learning_rate": float("nan")}, "finite"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_recipe(Transformer, 10, overrides=overrides)


@pytest.mark.parametrize("arch", ["concat", "selective"])
def test_our_presets_guard_a_fusion_and_a_papers_preset_leaves_it_as_published(arch):
    default, best, published = (
        resolve_recipe(NETWORKS[arch], 29_000, preset) for preset in ("default", "best", "wu2021")
    )
    assert default.model.feature_components == best.model.feature_components > 0
    assert default.training.optimizer == best.training.optimizer
    assert default.model.dim < best.model.dim
    assert (published.model.feature_components, published.model.picture_dropout) == (0, 0)
