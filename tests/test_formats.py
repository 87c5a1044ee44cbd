"""Models and stores that a release saved must open in every later one.

`fixtures/format-1` was made from generated scenes by commit d3d6e41. Never make it again.
"""

import json
from pathlib import Path

import pytest

from mmtkit import features, models

FOLDER = Path(__file__).parent / "fixtures/format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))
SOURCES, TARGETS, IMAGES = (EXPECTED[key] for key in ("sources", "targets", "images"))


def test_the_store_holds_its_values():
    found = features.Store(FOLDER / "store").batch(IMAGES).features
    assert found.astype(float).sum((1, 2)).tolist() == EXPECTED["feature_sums"]


@pytest.mark.parametrize("arch", EXPECTED["models"])
def test_a_model_gives_the_outputs_that_it_gave(arch):
    options = {"features": features.Store(FOLDER / "store"), "device": "cpu"}
    if arch == "object-relation":
        model = models.load_captioner(FOLDER / arch, **options)
        outputs, scores = model.caption(IMAGES)["en"], model.log_probs({"en": TARGETS}, IMAGES)
    else:
        model = models.load(FOLDER / arch, **options)
        outputs, scores = (
            model.translate(SOURCES, IMAGES),
            model.log_probs(SOURCES, TARGETS, IMAGES),
        )
    expected = EXPECTED["models"][arch]
    assert outputs == expected["outputs"]
    assert [s.sum() for s in scores] == pytest.approx(expected["log_probs"], abs=1e-3)
    assert models.read_summary(FOLDER / arch)["steps"] == 200
