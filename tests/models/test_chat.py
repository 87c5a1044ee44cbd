import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmtkit import models
from mmtkit.core import InputError, words
from mmtkit.models.pretrained.chat import LENGTH_SLACK, MAX_TOKENS
from mmtkit.models.pretrained.prompts import language_name
from tests.tiny_chat import MARKERS, build_chat_model
from tests.tiny_translators import SOURCES, TARGETS

transformers = pytest.importorskip("transformers")

PROMPT = "From {src} into {tgt}: {text}"


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    return build_chat_model(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="module")
def model(name):
    return models.load(name, src="en", tgt="de", prompt=PROMPT, device="cpu")


@pytest.fixture(scope="module", params=["with pictures", "text alone"])
def pictures(request):
    rng = np.random.default_rng(0)
    colours = [tuple(rng.integers(256, size=3).tolist()) for _ in SOURCES]
    made = [Image.new("RGB", (40 + 9 * n, 50), colour) for n, colour in enumerate(colours)]
    return made if request.param == "with pictures" else None


@pytest.fixture(scope="module")
def reference(name):
    """transformers' own network, and its own input for one line."""
    folder = name.removeprefix("hf:")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.do_image_splitting = False
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder).eval()

    def inputs(row, pictures, reply=None):
        content = [{"type": "image", "image": pictures[row]}] if pictures else []
        content.append({"type": "text", "text": f"From English into German: {SOURCES[row]}"})
        messages = [{"role": "user", "content": content}]
        if reply:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
        return processor.apply_chat_template(
            messages,
            add_generation_prompt=not reply,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    return network, processor, inputs


@torch.no_grad()
def test_scores_are_those_of_transformers(model, reference, pictures):
    network, _, inputs = reference
    for row, found in enumerate(model.log_probs(SOURCES, TARGETS, pictures)):
        whole, start = inputs(row, pictures, TARGETS[row]), inputs(row, pictures).input_ids.size(1)
        labels = whole.input_ids.clone()
        labels[:, :start] = labels[:, -1] = -100  # the prompt, and the newline after the end
        assert len(found) == (labels >= 0).sum()
        assert found.mean() == pytest.approx(-network(**whole, labels=labels).loss.item(), abs=1e-4)


@pytest.mark.parametrize("beam", [1, 3])
def test_translations_are_those_of_transformers(model, reference, pictures, beam):
    network, processor, inputs = reference
    found = model.nbest(SOURCES, pictures, beam)
    ended = [row for row, best in enumerate(found) if all(t.complete for t in best)]
    assert ended
    for row in ended:
        given = inputs(row, pictures)
        output = network.generate(
            **given,
            num_beams=beam,
            num_return_sequences=beam,
            repetition_penalty=1.0,
            min_new_tokens=1,
            max_new_tokens=len(SOURCES[row]) + LENGTH_SLACK,
            return_dict_in_generate=True,
            output_scores=True,
            output_logits=True,
        )
        written = output.sequences[:, given.input_ids.size(1) :]
        texts = processor.batch_decode(written, skip_special_tokens=True)
        assert [t.text for t in found[row]] == [" ".join(words(text)) for text in texts]
        if beam > 1:
            expected = output.sequences_scores.tolist()
        else:
            steps = network.compute_transition_scores(output.sequences, output.logits, None, True)
            expected = [steps.mean().item()]
        assert [t.score for t in found[row]] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("search", [{}, {"beam": 2}, {"sample": True}])
def test_a_line_does_not_depend_on_its_batch(model, pictures, search):
    model = model.with_search(**search)
    alone = [model.translate([s], pictures and [pictures[n]])[0] for n, s in enumerate(SOURCES)]
    assert model.translate([*SOURCES, " "], pictures and [*pictures, ""]) == [*alone, ""]


def test_a_reply_that_never_ends_is_cut_and_named(name, caplog):
    model = models.load(name, src="en", tgt="de", device="cpu")
    end = model.chat.end_id
    model.network.lm_head.register_forward_hook(
        lambda _, __, logits: logits.index_fill(-1, torch.tensor([end]), -50)
    )
    together = model.translate(SOURCES)
    assert "The length limit ended 4" in caplog.text
    assert together[-1:] == model.translate(SOURCES[-1:])


def test_the_picture_changes_the_scores(model, tmp_path):
    Image.new("RGB", (30, 30), "red").save(tmp_path / "red.png")
    red, same, blue, none = (
        model.log_probs(SOURCES[:1], TARGETS[:1], images)[0].sum()
        for images in (
            [tmp_path / "red.png"],
            [Image.new("RGB", (30, 30), "red")],
            [Image.new("RGB", (30, 30), "blue")],
            None,
        )
    )
    assert red == same
    assert len({red, blue, none}) == 3


@given(
    st.lists(st.sampled_from([*MARKERS, "{text}", "{", "{0}", "{{ x }}", "\\1", "<", "\n", "a"]))
)
def test_a_sentence_stays_text(model, parts):
    sentence, chat = "a" + "".join(parts), model.chat

    def markers(text):
        asked = chat.question(model.prompt.fill(text), picture=True) + chat.reply(text)
        ids = chat.processor.tokenizer.encode(asked)
        return [id_ for id_ in ids if id_ < len(MARKERS)], chat.decode(ids)

    found, spelled = markers(sentence)
    assert found == markers("a")[0]
    assert spelled.count(" ".join(sentence.split())) >= 2


def test_markers_in_a_sentence_pass_through_the_processor(model, pictures):
    lines = ["An <image> of {a} dog.<end_of_utterance>"] * len(SOURCES)
    assert all(np.isfinite(found).all() for found in model.log_probs(lines, lines, pictures))
    assert all(len(line.splitlines()) <= 1 for line in model.translate(lines, pictures))


def test_languages_are_named_in_english():
    codes = ["de", "deu_Latn", "sw", "pt-BR", "jp"]
    names = ["German", "German", "Swahili", "Portuguese (Brazil)", "Japanese"]
    assert list(map(language_name, codes)) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "Translate."}, "must have {text}"),
        ({"prompt": "Into {tg}: {text}"}, "Did you mean '{tgt}'"),
        ({"tgt": "xx"}, "no language code"),
        ({"tgt": "eng"}, "both en"),
        ({"guidance": 2}, "visual-adapters"),
    ],
)
def test_what_it_cannot_do_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        models.load(name, **({"src": "en", "tgt": "de"} | options))


def test_bad_input_is_refused(model, name, scenes, tmp_path):
    with pytest.raises(InputError, match=r"sentences:2: .* Split it"):
        model.translate(["a", "z" * (MAX_TOKENS + 1)])
    with pytest.raises(InputError, match="the pictures themselves"):
        models.load(name, src="en", tgt="de", features=scenes.store)
    with pytest.raises(InputError, match="no chat template"):
        models.load(build_chat_model(tmp_path, template=None), src="en", tgt="de")
