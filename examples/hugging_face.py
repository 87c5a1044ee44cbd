"""A Hugging Face model as the Translator for back-translation. It needs the vision extra.

python examples/hugging_face.py PREFIX de OUT_PREFIX   # PREFIX.en gives pairs for de to en
"""

import sys
from collections.abc import Sequence

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from mmtkit import Corpus, augment

LANGUAGES = {"de": "German", "fr": "French"}
BATCH, BEAM = 32, 4


class T5:
    src, uses_images = "en", False

    def __init__(self, tgt: str, name: str = "google-t5/t5-small") -> None:
        self.tgt, self.name, self.prompt = tgt, name, f"translate English to {LANGUAGES[tgt]}: "
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForSeq2SeqLM.from_pretrained(name)

    def describe(self) -> dict[str, object]:
        """What a resumed run compares."""
        return {"model": self.name, "beam": BEAM}

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> list[str]:
        translations = []
        for start in range(0, len(sentences), BATCH):
            prompts = [self.prompt + sentence for sentence in sentences[start : start + BATCH]]
            inputs = self.tokenizer(prompts, padding=True, return_tensors="pt")
            room = 3 * inputs.input_ids.size(1)
            outputs = self.network.generate(**inputs, num_beams=BEAM, max_new_tokens=room)
            translations += self.tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return translations


if __name__ == "__main__":
    prefix, lang, out = sys.argv[1:]
    print(augment.BackTranslation(T5(lang), src=lang, tgt="en")(Corpus.read(prefix, ["en"]), out))
