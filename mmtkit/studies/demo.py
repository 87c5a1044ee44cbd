"""The whole pipeline on generated scenes: does a model gain from seeing the picture?"""

import logging
from dataclasses import dataclass
from pathlib import Path

from mmtkit import analysis, datasets, features, models
from mmtkit.core import Corpus, Score, write_lines
from mmtkit.core.errors import InputError

logger = logging.getLogger(__name__)

SYSTEMS = {"text-only": "transformer", "multimodal": "gated"}
SETTINGS = {
    "model": {
        "dim": 64,
        "feed_forward_dim": 128,
        "encoder_layers": 2,
        "decoder_layers": 2,
        "dropout": 0,
    },
    "training": {"max_steps": 400, "valid_every": 200, "batch_tokens": 768, "warmup_steps": 20},
}


@dataclass(frozen=True)
class Outcome:
    translations: list[str]
    bleu: Score
    exact: float  # the share of sentences that equal their reference


def run_demo(folder: Path, seed: int = 1) -> tuple[Corpus, dict[str, Outcome]]:
    """The unseen test scenes, and how each system did on them."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder for the demo.")
    logger.info("Drawing scenes.")
    data = datasets.make_scenes(folder / "data", seed=seed)
    logger.info("Extracting their features.")
    store = features.extract(folder / "data" / "images", "pixels", out=folder / "features")
    test, outcomes = data["test"], {}
    for name, arch in SYSTEMS.items():
        logger.info("Training the %s model.", name)
        sees = arch != "transformer"
        model = models.train(
            data["train"],
            data["val"],
            src="ja",
            tgt="en",
            arch=arch,
            features=store if sees else None,
            settings=SETTINGS | ({"feature_dropout": 0} if sees else {}),
            seed=seed,
            out=folder / name,
        )
        translations = model.translate(test["ja"], test.images)
        write_lines(folder / f"{name}.en", translations)
        right = sum(ours == theirs for ours, theirs in zip(translations, test["en"], strict=True))
        bleu = analysis.Bleu("en").corpus(translations, test["en"])
        outcomes[name] = Outcome(translations, bleu, right / len(test))
    return test, outcomes
