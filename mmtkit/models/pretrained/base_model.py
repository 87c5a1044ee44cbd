"""A pre-trained translator, set to one pair of languages."""

from dataclasses import replace
from typing import Any

from mmtkit.core import InputError, blamed_on
from mmtkit.models.config import SearchSettings
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import Sizes
from mmtkit.models.networks.pretrained import BaseSettings, PretrainedTranslator
from mmtkit.models.pretrained import languages
from mmtkit.models.pretrained.conversion import to_backbone
from mmtkit.models.pretrained.hub import Checkpoint
from mmtkit.models.pretrained.tokenizer import HubTokenizer
from mmtkit.models.tokenizer import SpecialIds

# By the model type in config.json, which for NLLB is that of M2M-100.
FAMILIES = {
    "t5": languages.t5_prompts,
    "marian": languages.marian_prompts,
    "mbart": languages.multilingual_prompts,
    "m2m_100": languages.multilingual_prompts,
}
T5_POSITIONS = 512  # it has no limit, and was trained on no more
LENGTH_SLACK = 32
FEWEST_TOKENS = 8
# Searching on finds only what such a model repeats for ever, at a high probability for each token.
SEARCH = SearchSettings(early_stopping=True)


class BaseModel:
    """Making one reads only the configuration and the tokenizer, so a refusal comes quickly."""

    def __init__(self, checkpoint: Checkpoint, src: str, tgt: str) -> None:
        self.checkpoint, config = checkpoint, checkpoint.config
        if config.model_type not in FAMILIES:
            raise InputError(
                f"{checkpoint.name} is a {config.model_type} model, and this needs a translator "
                "of the families T5, Marian, mBART, M2M-100 or NLLB."
            )
        tokenizer = checkpoint.load("AutoTokenizer")
        with blamed_on(checkpoint.name):
            # Where its files are missing, transformers 5 makes one of special tokens alone.
            if len(tokenizer) - len(tokenizer.all_special_ids) < FEWEST_TOKENS:
                raise InputError("It has no tokenizer. Save that in the same folder.")
            self._prompts = FAMILIES[config.model_type](config, tokenizer, src, tgt)
        special = _special_ids(tokenizer, start=self._prompts[0].decoder[-1])
        joint = getattr(config, "share_encoder_decoder_embeddings", True)
        written = config.vocab_size if joint else config.decoder_vocab_size
        self.sizes = Sizes(config.vocab_size, written, joint, special_ids=special)
        self.tokenizers = [
            HubTokenizer(src, tokenizer, False, special, config.vocab_size),
            HubTokenizer(tgt, tokenizer, True, special, written),
        ]
        positions = getattr(config, "max_position_embeddings", T5_POSITIONS)
        taken = max(len(p.before) + len(p.after) + len(p.decoder) - 1 for p in self._prompts)
        self.settings = BaseSettings(position_limit=positions - taken)

    def network(
        self,
        network_class: type[PretrainedTranslator] = PretrainedTranslator,
        settings: Any = None,
        image_dim: int = 0,
    ) -> PretrainedTranslator:
        """Load the weights. What `network_class` adds to them starts at random."""
        backbone = to_backbone(self.checkpoint.load("AutoModelForSeq2SeqLM"), *self._prompts)
        sizes = replace(self.sizes, image_dim=image_dim)
        return network_class(settings or self.settings, sizes, backbone)

    def translator(self) -> Model:
        """The model as it is."""
        network = self.network().eval()
        return Model(network, self.tokenizers, search=SEARCH, length_slack=LENGTH_SLACK)


def _special_ids(tokenizer: Any, start: int) -> SpecialIds:
    """T5 masks with a sentinel. Marian and M2M-100 know no mask, so the unknown token serves."""
    mask = tokenizer.convert_tokens_to_ids(getattr(tokenizer, "mask_token", None) or "<extra_id_0>")
    pad, unknown, end = tokenizer.pad_token_id, tokenizer.unk_token_id, tokenizer.eos_token_id
    return SpecialIds(pad, unknown, start, end, mask)
