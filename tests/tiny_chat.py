"""A tiny vision-language model of SmolVLM's kind, with random weights, saved as a folder."""

import torch

from tests.tiny_translators import SOURCES, TARGETS

TEMPLATE = (
    "<start>{% for message in messages %}{{ message['role'] }}:"
    "{% for part in message['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else ' ' + part['text'] }}"
    "{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
MARKERS = ["<start>", "<pad>", "<image>", "<fake_token_around_image>", "<end_of_utterance>"]


def build_chat_model(folder, template=TEMPLATE):
    """Gives the name to load it by."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=330,
        special_tokens=[*MARKERS, "<global-img>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces.train_from_iterator([*SOURCES, *TARGETS], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces,
        bos_token="<start>",
        pad_token="<pad>",
        eos_token="<end_of_utterance>",
        model_input_names=["input_ids", "attention_mask"],
    )
    pictures = transformers.Idefics3ImageProcessor(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 32}
    )
    processor = transformers.Idefics3Processor(
        pictures, tokenizer, image_seq_len=4, chat_template=template
    )
    layers = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    layers |= {"num_attention_heads": 2, "initializer_range": 0.3}
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.Idefics3Config(
        vision_config={"image_size": 32, "patch_size": 8, **layers},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), **layers, **ids}
        | {"num_key_value_heads": 2},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        initializer_range=0.3,
        **ids,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = transformers.AutoModelForImageTextToText.from_config(config)
    model.lm_head.weight.data[tokenizer.eos_token_id] *= 3  # so that most replies end
    model.generation_config.repetition_penalty = 5.0  # which a translator must pass over
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return f"hf:{folder}"
