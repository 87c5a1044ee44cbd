"""Reading an XLM checkpoint without running any code that it names."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from mmtkit.core import InputError
from mmtkit.core.languages import same_language

IMAGE = "img"  # counts as a language
FIRST_WORD = 14
_SPECIAL_TOKENS = ["<s>", "</s>", "<pad>", "<unk>", "<special0>", "<special1>"]
# Settings that no released model has, and that none of our networks could follow.
_SUPPORTED = {"visual_lnorm": False, "scale_emb": False, "use_lang_emb": True, "asm": False}

Tensors = dict[str, Tensor]


class _Ignored:
    """Takes the place of a checkpoint's numpy objects, of which none is needed."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


_NUMPY_NAMES = ["numpy.ndarray", "numpy.dtype"] + [
    f"numpy.{core}.multiarray.{name}"
    for core in ("core", "_core")
    for name in ("_reconstruct", "scalar")
]


@dataclass(frozen=True)
class XlmCheckpoint:
    path: Path
    params: Mapping[str, Any]
    words: list[str]  # the dictionary from FIRST_WORD on, the commonest first
    encoder: Tensors
    decoder: Tensors | None  # a pre-trained model has none

    @classmethod
    def read(cls, path: Path) -> Self:
        content = _load(path)
        parts = ["model"] if "model" in content else ["encoder", "decoder"]
        for key in ("params", "dico_id2word", *parts):
            if not isinstance(content.get(key), dict):
                raise InputError(f"{path} is not a checkpoint of XLM or VTLM: it lacks {key}.")
        params, dictionary = content["params"], content["dico_id2word"]
        tokens = [dictionary.get(id_) for id_ in range(len(dictionary))]
        is_text = all(isinstance(token, str) for token in tokens)
        if not is_text or tokens[: len(_SPECIAL_TOKENS)] != _SPECIAL_TOKENS:
            raise InputError(f"The dictionary of {path} does not start with XLM's special tokens.")
        for key, usual in _SUPPORTED.items():
            if params.get(key, usual) != usual:
                raise InputError(f"{path} was trained with {key} = {params[key]}, which we lack.")
        for key in ("lang2id", "n_heads"):
            if not params.get(key):
                raise InputError(f"The params of {path} lack {key}.")
        encoder, *decoder = (
            {name.removeprefix("module."): tensor for name, tensor in content[part].items()}
            for part in parts
        )
        return cls(path, params, tokens[FIRST_WORD:], encoder, decoder[0] if decoder else None)

    @property
    def reads_images(self) -> bool:
        """Its tensors do not tell, since every model has the visual layers."""
        return bool(self.params.get("only_vlm" if self.decoder is None else "mmt_steps"))

    @property
    def language_ids(self) -> Mapping[str, int]:
        return self.params["lang2id"]

    def languages(self, src: str | None, tgt: str | None) -> tuple[str, str]:
        """The source and the target. A pre-trained model serves both directions alike."""
        known = [lang for lang in self.language_ids if lang != IMAGE]
        steps = self.params.get("mmt_steps") or self.params.get("mt_steps") or ()
        if self.decoder is None:
            pairs = [(first, second) for first in known for second in known if first != second]
        else:
            pairs = [(step[0], step[1]) for step in steps]
        fitting = [
            (s, t) for s, t in pairs if same_language(src or s, s) and same_language(tgt or t, t)
        ]
        if len(fitting) == 1 or (fitting and self.decoder is None and len(known) == 2):
            return fitting[0]
        listed = ", ".join(f"{s} to {t}" for s, t in pairs) or "no pair of languages"
        raise InputError(f"{self.path} is for {listed}. Choose one with --src and --tgt.")


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with torch.serialization.safe_globals([(_Ignored, name) for name in _NUMPY_NAMES]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        named = re.search(r"GLOBAL (\S+)", str(error))
        if named and isinstance(error, pickle.UnpicklingError):
            raise InputError(
                f"{path} holds a {named[1]}, so it was not loaded: that could run code. "
                "Name the checkpoint itself, such as best-METRIC.pth."
            ) from None
        raise InputError(f"{path} is not a whole PyTorch checkpoint. Download it again.") from error
    return content if isinstance(content, dict) else {}
