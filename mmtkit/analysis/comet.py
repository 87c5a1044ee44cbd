"""COMET through the unbabel-comet package, which is the `comet` extra."""

import logging
import math
import os
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.hardware import choose_device
from mmtkit.core.manifests import file_digest, package_versions
from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import import_extra
from mmtkit.core.progress import shows_bars
from mmtkit.core.sacre import reference_count
from mmtkit.core.score_arguments import as_test_set, as_text, by_sentence
from mmtkit.core.score_checks import check_texts
from mmtkit.core.sequences import check_lists

DEFAULT_MODEL = "Unbabel/wmt22-comet-da"


class Comet(MeasuringMetric):
    """Scores translations of `sources`. With several references, it takes the mean over them.

    `model` is a name on Hugging Face, a checkpoint, or the folder that holds `hparams.yaml`.
    """

    name = "COMET"

    def __init__(
        self, sources: Sequence[str], model: StrPath = DEFAULT_MODEL, device: str = "auto"
    ) -> None:
        as_path("model", model)
        self.sources, self.model, self.device = as_text("sources", sources), model, device

    @cached_property
    def _checkpoint(self) -> tuple[Path, str]:
        return find_checkpoint(self.model)

    @property
    def files(self) -> list[Path]:
        return [self._checkpoint[0]]

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        outputs, sets = as_test_set(hypotheses, references)
        check_lists(sources=self.sources, hypotheses=outputs)
        if self.checks_text:
            check_texts(outputs, sets)
        expected = by_sentence(sets)
        samples = [
            {"src": source, "mt": output, "ref": reference}
            for source, output, lines in zip(self.sources, outputs, expected, strict=True)
            for reference in lines
        ]
        with _quiet():
            network, name = _load(*self._checkpoint)
            scores = iter(network.predict(samples, **self._predict_options()).scores)
        means = [math.fsum(islice(scores, len(lines))) / len(lines) for lines in expected]
        count = reference_count(expected)
        version = package_versions("unbabel-comet")["unbabel-comet"]
        signature = f"nrefs:{count}|model:{name}|version:{version}"
        return Measurement.of_scores(means, self.name, signature)

    def _predict_options(self) -> dict[str, Any]:
        torch = import_extra("torch", "comet")
        mps = torch.backends.mps.is_available()
        device = choose_device(self.device, torch.cuda.device_count(), mps=mps)
        kind, _, index = device.partition(":")
        where: dict[str, Any] = {"gpus": 0}
        if kind != "cpu":
            where = {"gpus": 1, "accelerator": kind, "devices": [int(index or 0)]}
        # Wherever MPS exists, COMET asks its loader to fork, which torch refuses without a worker.
        return {"num_workers": 1 if mps else 0, "progress_bar": shows_bars(), **where}


def find_checkpoint(model: StrPath) -> tuple[Path, str]:
    """The checkpoint file, downloaded if need be, and the model's name for the signature."""
    with _quiet():
        comet = import_extra("comet", "comet")
    path = Path(model).expanduser().absolute()  # not resolved: Hugging Face's cache is all links
    if not (path.exists() or path.suffix == ".ckpt" or Path(model).is_absolute()):
        try:
            return Path(comet.download_model(str(model))), str(model)
        except KeyError as error:
            raise MmtkitError(
                f"Cannot get the COMET model {model} from huggingface.co, and there is no such "
                "file. Check the name and the connection, or give the path of a checkpoint."
            ) from error
    path = path / "checkpoints" / "model.ckpt" if path.is_dir() else path
    if not (path.is_file() and (path.parent.parent / "hparams.yaml").is_file()):
        raise InputError(
            f"{model} is not a COMET model, which is FOLDER/checkpoints/model.ckpt "
            "with FOLDER/hparams.yaml."
        )
    return path, f"{path.parent.parent.name}@{file_digest(path)[:12]}"  # all are called model.ckpt


@lru_cache(1)
def _load(checkpoint: Path, name: str) -> tuple[Any, str]:
    from unittest.mock import patch  # slow to import, and `score` imports this module

    # Lightning would otherwise unpickle the checkpoint freely, and so run any code in it.
    with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
        os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
        try:
            return import_extra("comet", "comet").load_from_checkpoint(checkpoint), name
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{checkpoint} holds more than weights and settings, and loading it could run code."
            ) from error
        except (RuntimeError, KeyError, EOFError) as error:
            raise InputError(f"{checkpoint} is not a whole COMET checkpoint: {error}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """COMET configures the root logger on import, and Lightning reports on every call."""
    root = logging.getLogger()
    handlers, level, disabled = root.handlers[:], root.level, root.manager.disable
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        root.handlers[:] = handlers
        root.setLevel(level)
