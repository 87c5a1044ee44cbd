"""Networks, training, search and saved models."""

from mmtkit.models.api import pretrain, train, train_captioner, translator_architecture
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.config import Recipe, SearchSettings, TextSettings
from mmtkit.models.contract import check_architecture
from mmtkit.models.devices import find_device
from mmtkit.models.folder.manifest import CHECKPOINT, LOG, load_segmenter
from mmtkit.models.folder.record import read_summary
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.ensemble import ensemble
from mmtkit.models.inference.masked_lm import Pretrained
from mmtkit.models.inference.reranking.comparing import Change
from mmtkit.models.inference.reranking.reranked import Explanation, Reranked, rerank
from mmtkit.models.inference.translator import Model, Translation
from mmtkit.models.kernels.allocator import keep_freed_memory
from mmtkit.models.pretrained.base_model import BaseModel
from mmtkit.models.pretrained.chat import ChatTranslator
from mmtkit.models.pretrained.hub import Checkpoint
from mmtkit.models.pretrained.prompts import Prompt
from mmtkit.models.recipe import SavedSettings, resolve_recipe
from mmtkit.models.saving import load, load_captioner, load_pretrained, open_model
from mmtkit.models.tokenizer import SpecialIds, Tokenizer
from mmtkit.models.training.distributed import torchrun_team
from mmtkit.models.training.transfer import CrossAttention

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
    "Translation",
    "architecture_name",
    "check_architecture",
    "ensemble",
    "find_architecture",
    "find_device",
    "keep_freed_memory",
    "load",
    "load_captioner",
    "load_pretrained",
    "load_segmenter",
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
