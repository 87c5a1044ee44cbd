from . import networks
from .api import pretrain, train, train_captioner, translator_architecture
from .architectures import architecture_name, find_architecture
from .choices import CrossAttention
from .config import Recipe, SearchSettings, TextSettings, TrainingSettings
from .contract import check_architecture
from .devices import find_device
from .folder.manifest import CHECKPOINT, LOG, load_segmenter
from .folder.record import read_summary
from .inference.captioner import CaptionModel
from .inference.ensemble import ensemble
from .inference.masked_lm import Pretrained
from .inference.reranking.comparing import Change
from .inference.reranking.reranked import Explanation, Reranked, rerank
from .inference.translator import Model, Translation
from .kernels.allocator import keep_freed_memory
from .pretrained.base_model import BaseModel
from .pretrained.chat import ChatTranslator
from .pretrained.hub import Checkpoint
from .pretrained.prompts import Prompt
from .recipe import SavedSettings, resolve_recipe
from .saving import load, load_captioner, load_pretrained, open_model
from .tokenizer import SpecialIds, Tokenizer
from .training.distributed import torchrun_team
from .xlm.importing import import_xlm

__all__ = [
    "CHECKPOINT",
    "LOG",
    "BaseModel",
    "CaptionModel",
    "Change",
    "ChatTranslator",
    "Checkpoint",
    "CrossAttention",
    "Explanation",
    "Model",
    "Pretrained",
    "Prompt",
    "Recipe",
    "Reranked",
    "SavedSettings",
    "SearchSettings",
    "SpecialIds",
    "TextSettings",
    "Tokenizer",
    "TrainingSettings",
    "Translation",
    "architecture_name",
    "check_architecture",
    "ensemble",
    "find_architecture",
    "find_device",
    "import_xlm",
    "keep_freed_memory",
    "load",
    "load_captioner",
    "load_pretrained",
    "load_segmenter",
    "networks",
    "open_model",
    "pretrain",
    "read_summary",
    "rerank",
    "resolve_recipe",
    "torchrun_team",
    "train",
    "train_captioner",
    "translator_architecture",
]
