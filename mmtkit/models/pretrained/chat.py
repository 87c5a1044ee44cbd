"""A vision-language model as a translator: it is asked for one, through its chat template."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core import InputError, Picture, Pictures, StrPath
from mmtkit.core.arguments import as_count, check_language
from mmtkit.core.bleu import Bleu
from mmtkit.core.hardware import Precision, use_bfloat16
from mmtkit.core.languages import same_language
from mmtkit.core.sequences import as_list, as_strings, check_lists, chunks
from mmtkit.core.stores import find_pictures, open_pictures
from mmtkit.core.text import is_blank
from mmtkit.models.config import SearchSettings
from mmtkit.models.devices import find_device, seeded
from mmtkit.models.inference.base import DEFAULT_BATCH_SIZE, shown
from mmtkit.models.inference.search import repeating_tokens
from mmtkit.models.inference.translator import Translation, best_texts
from mmtkit.models.pretrained.prompts import DEFAULT_PROMPT, ChatFormat, Prompt

if TYPE_CHECKING:
    from PIL.Image import Image

    from mmtkit.models.pretrained.hub import Checkpoint

MAX_TOKENS = 1024  # of one sentence
LENGTH_SLACK = 32  # a reply has at most a token for each byte of its source, and this many more
LINES_A_QUESTION = 32  # a prompt and its picture take the memory of about so many plain lines


class _Question(NamedTuple):
    row: int
    sentence: str
    text: str  # as the chat template gives it


@dataclass(frozen=True, repr=False)
class ChatTranslator:
    """A Translator and Scorer. `models.load` makes one of a vision-language model.

    Each of `image_ids` is an id among its `pictures`, the path of a picture, or a PIL image.
    Without `image_ids`, it translates the text alone.
    """

    network: Any
    chat: ChatFormat
    prompt: Prompt
    origin: dict[str, Any]  # which weights these are
    pictures: Pictures | None = None
    uses_images: bool = False  # whether callers are to pass `image_ids`
    batch_size: int = DEFAULT_BATCH_SIZE
    search: SearchSettings = field(default_factory=lambda: SearchSettings(beam=1))

    def __repr__(self) -> str:
        return f"<ChatTranslator {self.src}, {self.tgt}: {self.origin['name']}>"

    @property
    def src(self) -> str:
        return self.prompt.src

    @property
    def tgt(self) -> str:
        return self.prompt.tgt

    def with_search(self, **changes: Any) -> Self:
        """The same model with other SearchSettings, such as `beam=4`. None changes nothing."""
        return replace(self, search=self.search.changed(changes))

    def require_store(self) -> Pictures:
        if self.pictures is None:
            raise InputError(
                "A vision-language model reads the pictures themselves. Give it their folder: "
                "--image-dir DIR (in Python: features= when loading)."
            )
        return self.pictures

    def bleu(self, lang: str | None = None) -> Bleu:
        return Bleu(lang or self.tgt)

    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, for the record of what is made with it."""
        return self.origin | {
            "prompt": self.prompt.fill("{text}"),
            "pictures": self.uses_images,
            "search": self.search.model_dump(mode="json"),
            "bfloat16": self.network.dtype == torch.bfloat16,
        }

    def check_lengths(
        self, lines: Iterable[str], name: str, *, target: bool = False, warn: bool = False
    ) -> None:
        """Refuse a line that is past the token limit, which is the same in every language."""
        for number, line in enumerate(lines, 1):
            if (tokens := self._count_tokens(line)) > MAX_TOKENS:
                raise InputError(
                    f"{name}:{number}: the line has {tokens:,} tokens, and this model takes "
                    f"{MAX_TOKENS:,}. Split it into sentences."
                )

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[Picture] | None = None
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        sentences = as_strings("sentences", sentences)
        return best_texts(sentences, self.nbest(sentences, image_ids))

    @torch.inference_mode()
    def nbest(
        self,
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        n: int = 1,
        *,
        warn: bool = True,
    ) -> list[list[Translation]]:
        """The `n` best translations of each sentence, best first. The beam is at least `n`."""
        sentences, sample = as_strings("sentences", sentences), self.search.sample
        beam = self.search.for_outputs(n).beam
        # A line is sampled alone, so that its draws do not depend on its batch.
        size = 1 if sample else self.batch_size // LINES_A_QUESTION // beam
        results = [[Translation("", 0.0)] for _ in sentences]
        for questions, pictures in self._batches(sentences, image_ids, size):
            found = chunks(self._generate(questions, pictures, beam, n), n)
            for question, translations in zip(questions, found, strict=True):
                results[question.row] = translations
        return results

    @torch.inference_mode()
    def log_probs(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
    ) -> list[NDArray[np.float32]]:
        """For each pair, the log-probability of each token of the reply, and of its end.

        An empty source has no translation, so its array is empty.
        """
        sources, targets = as_strings("sentences", sources), as_strings("targets", targets)
        check_lists(sentences=sources, targets=targets)
        self.check_lengths(targets, "targets")
        results = [np.zeros(0, dtype=np.float32) for _ in sources]
        size = self.batch_size // LINES_A_QUESTION
        for questions, pictures in self._batches(sources, image_ids, size):
            replies = [self.chat.reply(targets[question.row]) for question in questions]
            found = self._score(questions, replies, pictures)
            for question, scores in zip(questions, found, strict=True):
                results[question.row] = scores.cpu().numpy()
        return results

    def _batches(
        self, sentences: Sequence[str], images: Sequence[Picture] | None, size: int
    ) -> Iterator[tuple[list[_Question], list[Image] | None]]:
        """The sentences that are not empty, in batches of like length, with their pictures."""
        images = None if images is None else as_list("image_ids", images)
        check_lists(sentences=sentences, image_ids=images)
        self.check_lengths(sentences, "sentences")
        filled = [not is_blank(sentence) for sentence in sentences]
        pictures = None if images is None else find_pictures(images, self.pictures, filled)
        questions = [
            _Question(row, text, self.chat.question(self.prompt.fill(text), picture=bool(images)))
            for row, text in enumerate(sentences)
            if filled[row]
        ]
        questions.sort(key=lambda question: len(question.text))
        batches = list(chunks(questions, max(1, size)))
        for batch in shown(batches, len(batches)):
            yield batch, None if pictures is None else [pictures[q.row]() for q in batch]

    def _encode(self, texts: list[str], pictures: list[Image] | None, padding_side: str) -> Any:
        processor = self.chat.processor
        processor.tokenizer.padding_side = padding_side
        start = processor.tokenizer.bos_token
        inputs = processor(
            text=texts,
            images=[[picture] for picture in pictures] if pictures else None,
            add_special_tokens=not (start and texts[0].startswith(start)),
            padding=True,
            return_tensors="pt",
        )
        return inputs.to(device=self.network.device, dtype=self.network.dtype)

    def _count_tokens(self, text: str) -> int:
        tokenizer = self.chat.processor.tokenizer
        return len(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _score(
        self, questions: list[_Question], replies: list[str], pictures: list[Image] | None
    ) -> Iterator[Tensor]:
        texts = [question.text + reply for question, reply in zip(questions, replies, strict=True)]
        inputs = self._encode(texts, pictures, "right")
        ends = inputs["attention_mask"].sum(1).tolist()
        starts = [
            end - self._count_tokens(text) + self._count_tokens(question.text)
            for end, text, question in zip(ends, texts, questions, strict=True)
        ]
        # The logits of the prompt and its picture would take most of the memory.
        options = {}
        if "logits_to_keep" in inspect.signature(self.network.forward).parameters:
            options["logits_to_keep"] = max(ends) - min(starts) + 1
        logits = self.network(**inputs, use_cache=False, **options).logits  # (batch, kept, vocab)
        shift = max(ends) - logits.size(1) + 1  # from a token to the logits that predict it
        for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
            log_probs = logits[row, start - shift : end - shift].float().log_softmax(-1)
            yield log_probs.gather(1, inputs["input_ids"][row, start:end, None])[:, 0]

    def _generate(
        self, questions: list[_Question], pictures: list[Image] | None, beam: int, n: int
    ) -> Iterator[Translation]:
        """The `n` best of each question in turn."""
        inputs = self._encode([question.text for question in questions], pictures, "left")
        start, search = inputs["input_ids"].size(1), self.search
        limits = [len(question.sentence.encode()) + LENGTH_SLACK for question in questions]
        end_ids = self.network.generation_config.eos_token_id
        options: dict[str, Any] = {"output_logits": True}
        if beam > 1:
            options = {"output_scores": True, "length_penalty": search.length_penalty}
        elif search.sample:
            options |= {"do_sample": True, "temperature": search.temperature, "top_k": search.top_k}
        with seeded(self.network.device, search.seed, *_content(questions[0], pictures)):
            output = self.network.generate(
                **inputs,
                num_beams=beam,
                num_return_sequences=n,
                min_new_tokens=1,
                max_new_tokens=max(limits) + 1,
                logits_processor=[
                    _EndAtLimit([start + limit for limit in limits], end_ids),
                    _NoRepeat(search.no_repeat, start),
                ],
                return_dict_in_generate=True,
                **options,
            )
        for place, ids in enumerate(output.sequences[:, start:].tolist()):
            length = next(index for index, id_ in enumerate(ids) if id_ in end_ids)
            if beam > 1:
                score = float(output.sequences_scores[place])
            else:
                steps = zip(output.logits, ids[: length + 1], strict=False)
                total = sum(float(logits[place].log_softmax(-1)[id_]) for logits, id_ in steps)
                score = total / (length + 1) ** search.length_penalty
            yield Translation(self.chat.decode(ids[:length]), score, length < limits[place // n])


def _content(question: _Question, pictures: list[Image] | None) -> bytes:
    """What a line's draws follow from."""
    return question.text.encode() + (pictures[0].resize((4, 4)).tobytes() if pictures else b"")


@dataclass(frozen=True)
class _EndAtLimit:
    """A logits processor that gives each line of a batch a length limit of its own."""

    limits: list[int]  # with the prompt
    end_ids: list[int]

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:  # (lines * beam, length or vocab)
        limits = ids.new_tensor(self.limits).repeat_interleave(len(ids) // len(self.limits))
        goes_on = scores.new_ones(scores.size(1), dtype=torch.bool)
        goes_on[self.end_ids] = False
        return scores.masked_fill((limits <= ids.size(1))[:, None] & goes_on, -torch.inf)


@dataclass(frozen=True)
class _NoRepeat:
    """That of transformers reads the prompt too, and would forbid copying a long name from it."""

    size: int
    start: int  # of the reply

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        rows, tokens = repeating_tokens(ids[:, self.start :].cpu().numpy(), self.size)
        if len(rows):
            scores = scores.clone()
            scores[rows, tokens] = -torch.inf
        return scores


def open_chat_translator(
    checkpoint: Checkpoint,
    src: str,
    tgt: str,
    *,
    pictures: Pictures | StrPath | None = None,
    prompt: str | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    precision: Precision = "float32",
    **search: Any,
) -> ChatTranslator:
    """The arguments are those of `models.load`. The search is greedy unless it is told a beam."""
    check_language("src", src)
    check_language("tgt", tgt)
    if same_language(src, tgt):
        raise InputError(f"The source and the target are both {src}.")
    asked = Prompt(DEFAULT_PROMPT if prompt is None else prompt, src, tgt)
    batch_size, place = as_count("batch_size", batch_size, least=1), find_device(device)
    found = open_pictures(pictures)
    chat = ChatFormat(_load_processor(checkpoint))
    dtype = torch.bfloat16 if use_bfloat16(precision, place.type) else torch.float32
    network = checkpoint.load("AutoModelForImageTextToText", dtype=dtype).to(place).eval()
    _use_plain_search(network, chat)
    origin = {"name": checkpoint.name, "revision": checkpoint.revision}
    model = ChatTranslator(network, chat, asked, origin, found, found is not None, batch_size)
    return model.with_search(**search)


def _load_processor(checkpoint: Checkpoint) -> Any:
    processor = checkpoint.load("AutoProcessor")
    can_chat = hasattr(processor, "image_processor") and processor.chat_template
    if not can_chat or checkpoint.config.is_encoder_decoder:
        raise InputError(
            f"{checkpoint.name} has no chat template for pictures, so it cannot be asked to "
            "translate. Take a model that follows instructions, such as "
            "hf:HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    if processor.tokenizer.pad_token is None:
        processor.tokenizer.pad_token = processor.tokenizer.eos_token
    # SmolVLM would cut a picture into up to 17 tiles, which serves to read small print.
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False
    return processor


def _use_plain_search(network: Any, chat: ChatFormat) -> None:
    """Drop the sampling and the penalties that a checkpoint may ask for, which suit chatting."""
    own = network.generation_config
    own_ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
    end_ids = sorted({chat.end_id, *own_ends} - {None})
    pad_id = chat.processor.tokenizer.pad_token_id
    network.generation_config = type(own)(eos_token_id=end_ids, pad_token_id=pad_id)
