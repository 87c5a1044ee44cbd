"""Tiny translators of each Hugging Face family, with random weights, saved as folders."""

import io
import json

import sentencepiece
import torch

SENTENCES = [
    ("A red circle is next to a blue square.", "Ein roter Kreis ist neben einem blauen Quadrat."),
    ("Two dogs run.", "Zwei Hunde rennen."),
    ("A man sits on a green bench in the park.", "Ein Mann sitzt im Park auf einer grünen Bank."),
    ("Hello!", "Hallo!"),
]
SOURCES, TARGETS = map(list, zip(*SENTENCES, strict=True))
FAMILIES = ["t5", "flan-t5", "marian", "marian-many", "mbart", "mbart-50", "m2m-100", "nllb"]
# What transformers itself must be told for English to German: a prefix, and language codes.
PREFIXES = {
    "t5": "translate English to German: ",
    "flan-t5": "translate English to German: ",
    "marian-many": ">>deu<< ",
}
CODES = {
    "mbart": ("en_XX", "de_DE"),
    "mbart-50": ("en_XX", "de_DE"),
    "m2m-100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
}


def build_translator(family, folder, lines=(), dim=32):
    """Its vocabulary is learned from `lines` too. Gives the name to load it by."""
    import transformers

    folder.mkdir(parents=True, exist_ok=True)
    text = [*SOURCES, *TARGETS, *lines, "translate English to German: French"]
    _write_tokenizer(family, folder, text)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    size = max(len(tokenizer), *getattr(tokenizer, "lang_token_to_id", {"": 0}).values()) + 8
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        config = _config(family, tokenizer, size, dim)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        for name, weight in model.named_parameters():
            if weight.ndim == 1 or "relative" in name:  # norms and biases start too plain to test
                weight.data.add_(torch.randn_like(weight), alpha=0.2)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_(std=0.2)
    model.save_pretrained(folder)
    return f"hf:{folder}"


def _write_tokenizer(family, folder, text):
    t5_ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text * 3),
        model_writer=written,
        model_type="bpe" if family == "nllb" else "unigram",
        vocab_size=150,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **(t5_ids if "t5" in family else {}),
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    pieces = [model.id_to_piece(number) for number in range(3, len(model))]
    files, vocabulary = ["sentencepiece.bpe.model"], None
    if "t5" in family:
        files, settings = ["spiece.model"], {"tokenizer_class": "T5Tokenizer", "extra_ids": 4}
    elif "marian" in family:
        many = family == "marian-many"
        files, tags = ["source.spm", "target.spm"], [">>deu<<", ">>nld<<"] if many else []
        vocabulary = ["</s>", "<unk>", *pieces, *tags, "<pad>"]
        languages = {"source_lang": "en", "target_lang": "gem" if many else "de"}
        settings = {"tokenizer_class": "MarianTokenizer", **languages}
    elif family == "m2m-100":
        vocabulary = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
        settings = {"tokenizer_class": "M2M100Tokenizer"}
    else:
        name = {"mbart": "MBart", "mbart-50": "MBart50", "nllb": "Nllb"}[family]
        settings = {"tokenizer_class": f"{name}Tokenizer"}
        if family == "nllb":
            codes = ["deu_Latn", "eng_Latn", "fra_Latn", "zho_Hans", "zho_Hant"]
            settings["additional_special_tokens"] = codes
    for file in files:
        (folder / file).write_bytes(written.getvalue())
    if vocabulary:
        (folder / "vocab.json").write_text(json.dumps({t: n for n, t in enumerate(vocabulary)}))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _config(family, tokenizer, size, dim):
    import transformers

    pad, end = tokenizer.pad_token_id, tokenizer.eos_token_id
    common = {"vocab_size": size, "d_model": dim, "pad_token_id": pad, "eos_token_id": end}
    if "t5" in family:
        flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_heads": 3}
        return transformers.T5Config(
            **common,
            **(flan if family == "flan-t5" else {"num_heads": 4}),
            d_kv=dim // 4,
            d_ff=2 * dim,
            num_layers=2,
            relative_attention_num_buckets=8,
            relative_attention_max_distance=12,
            decoder_start_token_id=pad,
        )
    for stack in ("encoder", "decoder"):
        common |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 4, f"{stack}_ffn_dim": 2 * dim}
    common |= {"max_position_embeddings": 128, "scale_embedding": True, "init_std": 0.2}
    if "marian" in family:
        return transformers.MarianConfig(
            **common, activation_function="swish", decoder_start_token_id=pad
        )
    kind = transformers.MBartConfig if "mbart" in family else transformers.M2M100Config
    return kind(**common, decoder_start_token_id=end)
