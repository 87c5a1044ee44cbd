"""The whole pipeline on generated scenes: does a model gain from seeing the picture?"""

import logging
from dataclasses import dataclass
from pathlib import Path

from mmtkit import analysis, datasets
from mmtkit.core import Corpus, MmtkitError, Score, read_lines
from mmtkit.core.errors import InputError
from mmtkit.studies.grid import Grid

logger = logging.getLogger(__name__)

CONFIG = Path(__file__).with_name("demo.toml")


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
    test = datasets.make_scenes(folder / "data", seed=seed)["test"]
    config = folder / "grid.toml"  # left for the user to change, and run with `study grid`
    config.write_text(f"seeds = [{seed}]\n{CONFIG.read_text('utf-8')}", "utf-8")
    grid = Grid.read(config)
    for name, status in grid.plan(folder).run().items():
        if status.state == "failed":
            raise MmtkitError(f"The step {name} failed: {status.error}")
    outcomes = {}
    for name in grid.systems:
        outputs = list(read_lines(folder / "translate" / name / str(seed) / "test" / "output.en"))
        right = sum(ours == theirs for ours, theirs in zip(outputs, test["en"], strict=True))
        bleu = analysis.Bleu("en").corpus(outputs, test["en"])
        outcomes[name] = Outcome(outputs, bleu, right / len(test))
    return test, outcomes
