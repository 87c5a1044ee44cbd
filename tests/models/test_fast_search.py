"""The fast search: its kernels equal the plain ones, and a line never depends on its company."""

import copy
import json
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from examples.own_fusion import Modulated
from mmtkit import models
from mmtkit.core import InputError
from mmtkit.models.folder.weights import save_weights
from mmtkit.models.inference.decoder import NetworkDecoder, ShortlistDecoder
from mmtkit.models.inference.search import beam_search
from mmtkit.models.inference.shortlist import Shortlist, source_only_ids
from mmtkit.models.inference.translator import Phrase, Wording
from mmtkit.models.inference.workers import end_if_abandoned, run_by_workers
from mmtkit.models.kernels import inference, linear, use_kernels
from mmtkit.models.kernels.compiled_layers import STAND_INS, compiled_normalization
from mmtkit.models.kernels.inference import InferenceKernels
from mmtkit.models.kernels.linear import round_rows
from mmtkit.models.kernels.packed import PackedProducts
from mmtkit.models.networks import ARCHITECTURES, Batch, Images, Sizes, Transformer
from mmtkit.models.networks.attention import Attention, padding_bias
from mmtkit.models.networks.ensemble import Ensemble
from mmtkit.models.networks.layers import Residual, SwiGlu, TransformerSettings
from mmtkit.models.networks.recurrent import AdditiveAttention
from mmtkit.models.saving import save_description
from mmtkit.models.tokenizer import SubwordTokenizer, Vocabulary
from mmtkit.tokenize import Joiners, Pipeline, fallback_tokens
from tests.support import END, PAD, ROOT, SPECIAL, START, python, refusal, run, write

WORDS = [f"w{number}" for number in range(40)]
LINES = [" ".join(WORDS[(7 * n + 3 * k) % 40] for k in range(1 + n % 5)) for n in range(12)]


def compiled(layer):
    twin = use_kernels(copy.deepcopy(layer))
    twin.__class__ = STAND_INS[type(twin)]
    return twin


@pytest.mark.parametrize(
    "norm",
    [nn.LayerNorm(37), nn.LayerNorm((3, 37), 0.1, False), nn.RMSNorm(37), nn.RMSNorm(37, 0.1)],
)
@torch.no_grad()
def test_a_compiled_norm_equals_the_plain_one(norm):
    torch.manual_seed(0)
    for weight in norm.parameters():
        weight.normal_()
    x = torch.randn(3, 5, 37).transpose(0, 1) + 3
    torch.testing.assert_close(compiled(norm)(x), norm(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("norm", ["pre", "post"])
@torch.no_grad()
def test_a_compiled_skip_connection_equals_the_plain_one(norm, dtype):
    torch.manual_seed(0)
    plain, x = Residual(TransformerSettings(dim=36, norm=norm)).eval(), torch.randn(3, 5, 36)
    fast, kept = compiled(plain), x.clone()
    fast.norm = compiled(plain.norm)
    update = torch.randn(x.shape).to(dtype)
    torch.testing.assert_close(fast(x, lambda _: update), plain(x, lambda _: update))
    assert torch.equal(x, kept)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_compiled_swiglu_equals_the_plain_one(dtype):
    torch.manual_seed(0)
    x = (20 * torch.randn(3, 5, 2 * 37)).to(dtype)
    torch.testing.assert_close(compiled(SwiGlu())(x), SwiGlu()(x.float()).to(dtype))


@given(st.integers(1, 60), st.integers(1, 60), st.sampled_from([1, 3]), st.sampled_from([2, 35]))
@torch.no_grad()
def test_compiled_attention_equals_the_plain_one(queries, keys, heads, width):
    torch.manual_seed(0)
    plain = Attention(heads * width, heads, bias=True, dropout=0, memory_dim=5)
    x, memory = torch.randn(3, queries, heads * width), torch.randn(2, keys, 5)
    bias = padding_bias(torch.arange(keys) >= torch.tensor([[1], [keys], [1]]))
    bias = bias + torch.randn(1, heads, queries, keys)
    fast, wanted = (
        layer(x, layer.project(memory).select(torch.tensor([1, 0, 1])), bias)
        for layer in (compiled(plain), plain)
    )
    torch.testing.assert_close(fast, wanted)


@torch.no_grad()
def test_a_compiled_cache_follows_its_beams_and_is_never_copied_for_them():
    torch.manual_seed(0)
    plain = Attention(8, 2, bias=False, dropout=0)
    fast, past, placed, rows = compiled(plain), None, None, 1
    for position in range(50):  # so long that the cache has to grow
        x = torch.randn(rows, 1, 8)
        wanted, past = plain.step(x, past, position)
        found, placed = fast.step(x, placed, position)
        torch.testing.assert_close(found, wanted)
        entries, chosen = placed.table.entries, torch.randint(rows, (rows := 1 + position % 6,))
        past, placed = past.select(chosen), placed.select(chosen)
        assert placed.table.entries is entries


@given(st.integers(1, 30), st.integers(1, 3), st.sampled_from([0.1, 1, 15]))
@torch.no_grad()
def test_compiled_additive_attention_equals_the_plain_one(length, beams, scale):
    torch.manual_seed(0)
    plain, values = AdditiveAttention(19, 7), scale * torch.randn(2, length, 7)
    state, padding = (
        scale * torch.randn(3, beams, 19),
        torch.arange(length) >= torch.tensor([[1], [30]]),
    )
    fast, wanted = (
        layer(state, layer.project(values, padding).select(torch.tensor([1, 1, 0])))
        for layer in (compiled(plain), plain)
    )
    torch.testing.assert_close(fast, wanted, atol=1e-5 * scale, rtol=1e-4)
    assert torch.equal(compiled(plain).project(values, padding).keys, plain.key(values)[:, None])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 40, 600])
@torch.no_grad()
def test_a_packed_product_equals_a_plain_one(dtype, rows):
    torch.manual_seed(0)
    products, x = PackedProducts(dtype), torch.randn(rows, 2, 64)
    for weight, bias in [
        (torch.randn(200, 64), torch.randn(200)),
        (torch.randn(200, 64), None),
    ] * 2:
        found, wanted = products(x, weight, bias), F.linear(x, weight, bias)
        error = (found - wanted).norm() / wanted.norm()
        assert found.dtype == dtype
        assert error < 1e-6 if dtype == torch.float32 else 1e-4 < error < 1e-2


@given(st.integers(1, 300), st.sampled_from([0.1, 5, 200]), st.booleans())
def test_the_compiled_normalization_equals_the_plain_one(width, scale, bfloat16):
    torch.manual_seed(width)
    logits = scale * (torch.randn(3, width) - 2)
    logits[0, 1:] = logits[1, 1::2] = -torch.inf
    logits, excess = compiled_normalization(logits.bfloat16() if bfloat16 else logits)
    torch.testing.assert_close(excess, logits.float().logsumexp(-1), atol=1e-6, rtol=1e-6)


def test_rows_are_rounded_up_a_little_to_few_sizes():
    assert all(count <= round_rows(count) <= max(count + 7, 1.125 * count) for count in range(999))
    assert len(set(map(round_rows, range(999)))) < 50


@torch.no_grad()
def test_products_of_any_number_of_rows_reach_onednn_in_few_shapes(monkeypatch):
    shapes, plain = set(), linear.by_onednn

    def recorded(rows, *weights):
        shapes.add(rows.numel())
        return plain(rows, *weights)

    monkeypatch.setattr(linear, "by_onednn", recorded)
    torch.manual_seed(0)
    weight = torch.randn(512, 64)
    for product in (linear.linear, PackedProducts(torch.float32)):
        for rows in range(64, 128):
            x = torch.randn(rows, 1, 64)
            torch.testing.assert_close(product(x, weight, None), x @ weight.T, atol=1e-4, rtol=0)
    assert 0 < len(shapes) <= 9


def random_network(cls, vocabulary=30):
    sizes = {"dim": 16, "embedding_dim": 16, "encoder_layers": 1, "decoder_layers": 2}
    sizes |= {"tie_output": False, "output_bias": True}
    known = {key: value for key, value in sizes.items() if key in cls.settings_class.model_fields}
    network = cls(cls.settings_class(**known), Sizes(vocabulary, vocabulary, True, 6))
    with torch.no_grad():
        network.output_tokens.weight *= 4  # so that some hypotheses are hopeless
        if network.output_bias is not None:
            network.output_bias.normal_()
    return use_kernels(network).eval()


@pytest.mark.parametrize("arch", [*ARCHITECTURES, "own", "ensemble"])
def test_a_search_with_compiled_kernels_finds_what_the_plain_one_does(arch):
    torch.manual_seed(0)
    if arch == "ensemble":
        network = Ensemble([random_network(ARCHITECTURES[name]) for name in ("gru", "gated")])
    else:
        network = random_network(ARCHITECTURES.get(arch, Modulated))
    padding = torch.arange(4) >= torch.tensor([[4], [1], [3]])
    source = torch.tensor([[7, 8, 9, END], [20, END, PAD, PAD], [11, 12, END, PAD]])
    batch = Batch(source, None, Images(torch.randn(3, 4, 6), padding, torch.rand(3, 4, 4)))
    classes = [type(module) for module in network.modules()]

    def search(tokens, bfloat16=False):
        kernels = InferenceKernels(network, tokens=tokens, bfloat16=bfloat16)
        assert kernels.compiled == bool(tokens)
        with kernels.running() as twin:
            decoder = NetworkDecoder(twin, batch, kernels)
            limits, settings = np.array([9, 3, 6]), models.SearchSettings()
            found = beam_search(decoder, limits, settings, SPECIAL, selection=kernels.selection)
        return zip(*(best for (best,) in found), strict=True)

    (tokens, scores), (wanted, wanted_scores) = search(10**9), search(0)
    assert tokens == wanted
    assert scores == pytest.approx(wanted_scores, abs=1e-4)
    for size in (10**9, 0):
        _, rounded = search(size, bfloat16=True)
        assert 0 < np.abs(np.subtract(rounded, scores)).max() < 0.15
    assert [type(module) for module in network.modules()] == classes


@pytest.fixture(scope="module")
def model():
    """With random weights, and with w20 to w39 as the tokens that only sources had."""
    torch.manual_seed(1)
    vocabulary, characters = Vocabulary(WORDS), frozenset("".join(WORDS))
    en, de = (SubwordTokenizer(x, Pipeline([]), vocabulary, characters, True) for x in ("en", "de"))
    source_only = source_only_ids(
        de, np.arange(len(vocabulary)), np.array(de.encode(" ".join(WORDS[:20])))
    )
    assert de.spell(source_only) == WORDS[20:]
    network, search = random_network(Transformer, len(vocabulary)), models.SearchSettings()
    return models.Model(network, [en, de], search=search, length_slack=3, source_only=source_only)


@pytest.fixture
def saved(model, tmp_path):
    save_description(model, tmp_path / "model")
    save_weights(model.network, tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(params=["plain", "compiled"])
def either_kernels(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(inference, "LARGE_TOKENS", 0)
        monkeypatch.setattr(inference, "LARGE_WORK", 0)


@torch.inference_mode()
def test_a_shortlist_has_the_logits_of_the_whole_layer(model):
    sources, network = [[30, 6, 41], [7, 8, 9]], model.network
    shortlist, batch = Shortlist(network, model.source_only, sources), Batch(torch.tensor(sources))
    kernels = InferenceKernels(network)
    short = ShortlistDecoder(network, batch, kernels, shortlist, sources)
    found, whole = (
        decoder.step(np.full((2, 1), START), np.ones((2, 1), bool))[0]
        for decoder in (short, NetworkDecoder(network, batch, kernels))
    )
    for row, own in enumerate([[30, 41], []]):
        columns = found[row].isfinite().nonzero()[:, 0].tolist()
        ids = short.ids(row, columns)
        assert ids == [*range(25), *own]
        torch.testing.assert_close(
            found[row, columns].log_softmax(0), whole[row, ids].log_softmax(0)
        )


def test_a_shortlist_keeps_the_tokens_that_spell_any_text():
    pipeline = Pipeline([Joiners()])
    vocabulary = Vocabulary(["Katze", *fallback_tokens(pipeline)])
    tokenizer = SubwordTokenizer("de", pipeline, vocabulary, frozenset())
    every = np.arange(len(tokenizer.vocabulary))
    source_only = source_only_ids(tokenizer, every, every[:0])
    assert tokenizer.spell(source_only) == ["Katze"]


@pytest.mark.usefixtures("either_kernels")
def test_a_line_writes_only_its_own_source_tokens_whatever_its_batch(model):
    def copied_and_foreign(outputs):
        pairs = [
            (set(o.split()) & set(WORDS[20:]), set(s.split()))
            for o, s in zip(outputs, LINES, strict=True)
        ]
        return any(rare & own for rare, own in pairs), any(rare - own for rare, own in pairs)

    together = model.translate(LINES)
    assert copied_and_foreign(together) == (True, False)
    assert together == [model.translate([line])[0] for line in LINES]
    for whole in (model.with_search(exact=True), model.with_search(sample=True)):
        assert copied_and_foreign(whole.translate(LINES))[1]


@pytest.mark.usefixtures("either_kernels")
def test_lists_have_the_scores_of_the_whole_softmax_and_any_forced_word(model):
    model = model.with_search(length_penalty=0)
    forced = model.nbest_with([Wording([Phrase(["w39"])])], ["w1 w2"])
    assert "w39" in forced[0][0].text.split()
    for (found,) in (forced, model.nbest(["w1 w2"]), model.nbest(["w1 w2"], n=3)):
        scores = model.log_probs(["w1 w2"] * len(found), [t.text for t in found])
        assert [t.score for t in found] == pytest.approx([s.sum() for s in scores], abs=1e-4)


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
        assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(before)


@pytest.mark.usefixtures("either_kernels")
def test_results_do_not_depend_on_the_workers(model):
    model, results = replace(model, batch_size=3), []
    for count in (1, 3):
        with threads(count):
            scores = [s.tolist() for s in model.log_probs(LINES, LINES[::-1])]
            results.append([model.best(LINES), scores])
    assert results[0] == results[1]


def test_workers_run_together_on_a_thread_each_and_stop_at_an_error():
    meeting = threading.Barrier(3, timeout=30)

    def count_threads(_):
        meeting.wait()
        return torch.get_num_threads()

    def never_end(_):
        while True:
            end_if_abandoned()

    def interrupted():
        yield from range(2)
        raise KeyboardInterrupt

    with threads(3):
        assert list(run_by_workers(count_threads, range(6), 6)) == [1] * 6
        with pytest.raises(ZeroDivisionError):
            list(run_by_workers(lambda n: 1 / n, range(9), 9))
        with pytest.raises(KeyboardInterrupt):
            list(run_by_workers(never_end, interrupted(), 3))


def test_the_command_segments_once_and_takes_each_option(model, saved, tmp_path, monkeypatch):
    def translated(*options):
        return run("models", "translate", saved, "-i", source, *options).splitlines()

    source, wanted = write(tmp_path / "test.en", LINES), model.translate(LINES)
    seen, encode = [], SubwordTokenizer.encode
    monkeypatch.setattr(SubwordTokenizer, "encode", lambda *a: seen.append(a[1]) or encode(*a))
    assert translated() == wanted
    assert seen == LINES
    assert translated("--exact") == model.with_search(exact=True).translate(LINES) != wanted
    for lines, repeats in [(wanted, True), (translated("--no-repeat", 1), False)]:
        assert any(len(set(line.split())) < len(line.split()) for line in lines) == repeats
    scoring = "models", "score", saved, "-i", source, "--targets", source, "--precision"
    full, half = (run(*scoring, name).split() for name in ("float32", "bfloat16"))
    assert full != half
    assert list(map(float, half)) == pytest.approx(list(map(float, full)), rel=0.02)
    assert "--no-repeat" in refusal("models", "translate", saved, "--no-repeat", -1)
    with pytest.raises(InputError, match="bfloat16"):
        models.load(saved, precision="float16")


def test_a_short_input_loads_no_compiled_kernel(saved):
    code = "import sys; from mmtkit import models; models.load(sys.argv[1]).translate(['w1'] * 20)"
    assert python(f"{code}; print('numba' in sys.modules)", saved) == "False\n"


def test_a_changed_shortlist_is_refused(saved):
    manifest = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(manifest | {"source_only": "w39"}))
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        models.load(saved)


def test_a_model_of_format_1_keeps_the_exact_search():
    search = models.load(ROOT / "tests/fixtures/format-1/imagination").search
    assert search.exact
    assert not search.early_stopping
