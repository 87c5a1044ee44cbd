import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.models.inference.constraints import Constraint, RequiredWord
from mmtkit.models.inference.search import HOPELESS, SearchSettings, beam_search
from tests.support import END, MARKERS, SPECIAL, START

A, B = MARKERS, MARKERS + 1


class ToyDecoder:
    """Scores by `table(sentence, prefix)`, and follows its hypotheses only through `reorder`."""

    def __init__(self, table, sentences):
        self.table, self.rows = table, [(sentence, ()) for sentence in range(sentences)]

    def step(self, tokens, live):
        last = tokens.flatten().tolist()
        self.rows = [
            (sentence, prefix if token == START else (*prefix, token))
            for (sentence, prefix), token in zip(self.rows, last, strict=True)
        ]
        rows = [self.table(*row) for row in itertools.compress(self.rows, live.flat)]
        excess = torch.tensor(tokens[live] - 4.0).float()
        return torch.stack(rows) + excess[:, None], excess

    def reorder(self, hypotheses, sentences):
        self.rows = [self.rows[index] for index in hypotheses.tolist()]


def random_table(seed):
    def table(sentence, prefix):
        generator = torch.Generator().manual_seed(hash((seed, sentence, prefix)) % 2**31)
        return (2 * torch.randn(MARKERS + 2, generator=generator)).log_softmax(0)

    return table


def search(table, limits, nbest=1, silent=(), draws=None, constraints=None, **settings):
    return beam_search(
        ToyDecoder(table, len(limits)),
        np.array(limits),
        SearchSettings(**({"exact": True} | settings)),
        SPECIAL,
        nbest,
        silent,
        draws,
        constraints,
    )


def exhaustive(table, sentence, limit, penalty):
    found = []
    for length in range(1, limit + 1):
        for tokens in itertools.product([A, B], repeat=length):
            total = sum(table(sentence, tokens[:n])[t] for n, t in enumerate([*tokens, END]))
            found.append((float(total) / (length + 1) ** penalty, list(tokens)))
    return sorted(found, reverse=True)


@given(
    seed=st.integers(0, 999),
    limits=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    penalty=st.sampled_from([0, 0.8, 1, 2]),
    nbest=st.integers(1, 4),
)
def test_a_wide_beam_equals_exhaustive_search(seed, limits, penalty, nbest):
    table = random_table(seed)
    found = search(table, limits, nbest, beam=32, length_penalty=penalty)
    for sentence, (hypotheses, limit) in enumerate(zip(found, limits, strict=True)):
        expected = exhaustive(table, sentence, limit, penalty)[:nbest]
        assert [h.tokens for h in hypotheses] == [tokens for _, tokens in expected]
        assert [h.score for h in hypotheses] == pytest.approx([s for s, _ in expected], abs=1e-4)


@given(st.integers(0, 999))
def test_a_beam_of_one_is_greedy(seed):
    table, tokens = random_table(seed), []
    while len(tokens) < 6:
        scores = table(0, tuple(tokens))
        if (best := max([A, B, END] if tokens else [A, B], key=scores.__getitem__)) == END:
            break
        tokens.append(best)
    assert search(table, [6], beam=1)[0][0].tokens == tokens


@given(st.integers(0, 999), st.integers(1, 3), st.booleans())
def test_a_narrow_beam_writes_text_and_ignores_its_neighbours(seed, beam, exact):
    table = random_table(seed)
    together = search(table, [5, 2, 7], beam=beam, silent=[B], exact=exact)
    assert together[0] == search(table, [5], beam=beam, silent=[B], exact=exact)[0]
    for (best,) in together:
        assert best.tokens[-1] == A
        assert min(best.tokens) >= MARKERS


def test_short_hypotheses_that_end_first_do_not_cut_off_a_better_one():
    def table(sentence, prefix):
        scores = torch.full((MARKERS + 2,), -20.0)
        if not prefix:
            scores[[A, B]] = torch.tensor([math.log(0.6), math.log(0.4)])
        elif prefix[0] == A:
            scores[[END, A]] = torch.tensor([math.log(0.9), math.log(0.1)])
        else:
            scores[END if len(prefix) == 8 else B] = 0
        return scores

    assert search(table, [10], beam=3)[0][0].tokens == [B] * 8
    assert search(table, [10], beam=3, exact=False)[0][0].tokens == [B] * 8


@pytest.mark.parametrize("behind", [HOPELESS - 0.1, HOPELESS + 0.1])
def test_only_a_hopeless_hypothesis_is_dropped_and_it_is_never_scored_again(behind):
    asked = []

    def table(sentence, prefix):
        """What starts with B is behind at first, and wins in the end."""
        asked.append((sentence, prefix))
        scores = torch.full((MARKERS + 2,), -50.0)
        if not prefix:
            scores[[A, B]] = torch.tensor([0.0, 0 if sentence else -behind])
        else:
            scores[END] = -10 if prefix[0] == A else 0
        return scores

    (best,), (neighbour,) = search(table, [5, 5], beam=2, exact=False)
    assert (best.tokens, neighbour.tokens) == ([A] if behind > HOPELESS else [B], [B])
    assert ((0, (B,)) in asked) == (behind < HOPELESS)
    assert search(table, [5], beam=2)[0][0].tokens == [B]
    assert search(table, [5], 2, beam=2, exact=False) == search(table, [5], 2, beam=2)


@given(st.integers(0, 5), st.integers(1, 3))
def test_a_wide_beam_without_repeats_equals_exhaustive_search(seed, size):
    def repeats(tokens):
        runs = [tuple(tokens[n : n + size]) for n in range(len(tokens) - size + 1)]
        return len(set(runs)) < len(runs)

    table = random_table(seed)
    (found,) = search(table, [5], 40, beam=64, no_repeat=size)
    expected = [tokens for _, tokens in exhaustive(table, 0, 5, 1) if not repeats(tokens)]
    assert [hypothesis.tokens for hypothesis in found] == expected[:40]


@pytest.mark.parametrize(
    ("settings", "share_of_a"), [({}, 0.75), ({"temperature": 0.5}, 0.9), ({"top_k": 1}, 1)]
)
def test_sampling_draws_each_token_by_its_probability(settings, share_of_a):
    probabilities = torch.full((MARKERS + 2,), 0.1)
    probabilities[[A, B]] = torch.tensor([0.375, 0.125])
    evenly = torch.arange(200, dtype=torch.float64)[:, None].expand(-1, 2) / 200 + 1e-3
    found = search(
        lambda *_: probabilities.log(), [1] * 200, draws=evenly, beam=1, sample=True, **settings
    )
    assert sum(best.tokens == [A] for (best,) in found) == 200 * share_of_a
    assert all(best.tokens in ([A], [B]) for (best,) in found)


runs = st.lists(st.sampled_from([A, B]), min_size=1, max_size=3)
# Some required words, each as its forms and the runs that it may not follow, and banned runs.
rules = st.tuples(
    st.lists(
        st.tuples(st.lists(runs, min_size=1, max_size=2), st.lists(runs, max_size=1)), max_size=2
    ),
    st.lists(runs, max_size=1),
)


def constraint_of(rule):
    required, banned = rule
    return Constraint([RequiredWord(*word) for word in required], banned)


def obeys(tokens, rule):
    def starts(run):
        return {n for n in range(len(tokens)) if tokens[n : n + len(run)] == run}

    def has(forms, not_after):
        barred = {n + len(run) for run in not_after for n in starts(run)}
        return any(starts(form) - barred for form in forms)

    required, banned = rule
    return all(has(*word) for word in required) and not any(map(starts, banned))


@given(
    seed=st.integers(0, 999),
    sentences=st.lists(st.tuples(st.integers(1, 5), rules), min_size=1, max_size=3),
    penalty=st.sampled_from([0, 1]),
    nbest=st.integers(1, 3),
)
def test_a_wide_forced_search_equals_exhaustive_search(seed, sentences, penalty, nbest):
    table, limits = random_table(seed), [limit for limit, _ in sentences]
    constraints = [constraint_of(rule) for _, rule in sentences]
    found = search(table, limits, nbest, constraints=constraints, beam=64, length_penalty=penalty)
    for sentence, (hypotheses, (limit, rule)) in enumerate(zip(found, sentences, strict=True)):
        every = exhaustive(table, sentence, limit, penalty)
        expected = [(score, tokens) for score, tokens in every if obeys(tokens, rule)][:nbest]
        assert [h.tokens for h in hypotheses] == [tokens for _, tokens in expected]
        assert [h.score for h in hypotheses] == pytest.approx([s for s, _ in expected], abs=1e-4)


@given(st.integers(0, 999), st.integers(1, 3), rules, rules)
def test_a_narrow_forced_search_obeys_and_ignores_its_neighbours(seed, beam, rule, other):
    table, constraints = random_table(seed), [constraint_of(rule), constraint_of(other)]
    found, _ = search(table, [7, 3], 2, constraints=constraints, beam=beam)
    assert all(obeys(hypothesis.tokens, rule) for hypothesis in found)
    assert [found] == search(table, [7], 2, constraints=constraints[:1], beam=beam)


@given(st.integers(0, 999), st.integers(1, 4))
def test_an_empty_constraint_changes_nothing(seed, beam):
    table = random_table(seed)
    forced = search(table, [6, 3], beam, constraints=[Constraint([])] * 2, beam=beam)
    assert forced == search(table, [6, 3], beam, beam=beam)


def test_a_very_unlikely_word_is_written_where_it_costs_least():
    def table(sentence, prefix):
        scores = torch.full((MARKERS + 2,), -50.0)
        scores[END if len(prefix) == 6 else A] = 0
        scores[B] = -20 if len(prefix) in (3, 4) else -30
        return scores

    constraints = [Constraint([RequiredWord([[B, B]])])]
    ((best,),) = search(table, [9], constraints=constraints, beam=4, length_penalty=0)
    assert best.tokens == [A, A, A, B, B, A]
