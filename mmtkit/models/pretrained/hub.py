"""Finding and loading a model of the Hugging Face Hub, or a folder in its format."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from mmtkit.core import InputError, MmtkitError
from mmtkit.core.memory import is_out_of_memory
from mmtkit.core.model_names import HUB_PREFIX
from mmtkit.core.plugins import import_extra

# Those that decide what a model writes: its weights, its configuration and its tokenizer.
_FILES = (
    "model*.safetensors",
    "pytorch_model*.bin",
    "config.json",
    "*token*.json",
    "*vocab.json",
    "*.model",
    "*.spm",
)


@dataclass(frozen=True)
class Checkpoint:
    """No code that comes with one is ever run."""

    name: str  # on the Hub, or a folder's absolute path
    commit: str | None  # a folder has none

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Self:
        """`name` may start with `hf:`. Given a `revision`, it finds that one or fails."""
        name = str(name).removeprefix(HUB_PREFIX)
        folder = Path(name).expanduser()
        if name and folder.is_dir():
            if not (folder / "config.json").is_file():
                raise InputError(f"{folder} has no config.json, so it is no Hugging Face model.")
            found = cls(str(folder.resolve()), None)
            if revision and revision != found.revision:
                raise InputError(f"The files in {folder} have changed. Put the earlier ones back.")
            return found
        if not name or name.startswith(("/", ".", "~")) or name.count("/") > 1:
            raise InputError(f"There is no folder {name!r}. Write hf:FOLDER, or hf:OWNER/MODEL.")
        import_extra("transformers", "pretrained")
        hub = import_extra("huggingface_hub", "pretrained")
        with _loading(name):
            config = hub.hf_hub_download(name, "config.json", revision=revision)
        return cls(name, Path(config).parent.name)  # the cache names a snapshot by its commit

    @cached_property
    def revision(self) -> str:
        """The commit or, for a folder, a checksum of its files."""
        if self.commit:
            return self.commit
        checksum = hashlib.sha256()
        for path in sorted(p for pattern in _FILES for p in Path(self.name).glob(pattern)):
            with path.open("rb") as file:
                checksum.update(hashlib.file_digest(file, "sha256").digest())
        return checksum.hexdigest()

    @cached_property
    def config(self) -> Any:
        return self.load("AutoConfig")

    @property
    def is_vision_language(self) -> bool:
        transformers = import_extra("transformers", "pretrained")
        return type(self.config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    def load(self, auto_class: str, **options: Any) -> Any:
        """Through a class of transformers, such as `AutoTokenizer`. `dtype` is float32 if none."""
        loader = getattr(import_extra("transformers", "pretrained"), auto_class)
        options |= {"revision": self.commit, "trust_remote_code": False}
        if not auto_class.startswith("AutoModel"):
            with _loading(self.name):
                return loader.from_pretrained(self.name, **options)
        # Building a network draws random numbers, which must not shift the caller's.
        with _loading(self.name), torch.random.fork_rng([]):
            with torch.device("meta"):
                empty = loader.from_config(self.config, trust_remote_code=False)
            size = options.setdefault("dtype", torch.float32).itemsize * empty.num_parameters()
            check_memory(size, self.name, "Choose a smaller model.")
            # Since version 5, transformers would also fetch kernels from the Hub, and run them.
            options |= {"output_loading_info": True, "use_kernels": False}
            model, report = loader.from_pretrained(self.name, **options)
        if missing := sorted(report["missing_keys"]):  # transformers would leave them random
            raise InputError(f"{self.name} lacks weights, such as {missing[0]}. Copy it again.")
        return model.eval()


def check_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse in words what the system would otherwise end without any."""
    available = import_extra("psutil", "pretrained").virtual_memory().available
    if needed > available:
        raise MmtkitError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            f"are free. {remedy}"
        )


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except MmtkitError:
        raise
    except Exception as error:  # for a damaged file, transformers may raise one of any kind
        if is_out_of_memory(error):
            raise
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs code of its own, which mmtkit never runs. Choose another model."
            ) from error
        if Path(name).is_dir():
            raise InputError(
                f"Cannot load {name} ({reason}). The folder must hold what save_pretrained writes, "
                "for both the model and its tokenizer."
            ) from error
        raise MmtkitError(
            f"Cannot get {name} from huggingface.co ({reason}). Check the name and the connection, "
            "or download the model elsewhere and name its folder as hf:FOLDER."
        ) from error
