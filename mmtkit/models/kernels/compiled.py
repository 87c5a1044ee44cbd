"""The small operations of a search's step, as loops that Numba compiles.

Loading them takes half a second, so this module is imported only for a large input.
"""

from typing import Any

import numpy as np

from mmtkit.models.kernels.loops import (
    LOWEST,
    ONE,
    ZERO,
    as_float,
    compiled,
    exp,
    highest_in,
    inlined,
    norm_of_row,
    softmax,
    swiglu_of_row,
)

_BLOCK = 128  # tokens, which are passed over at once if none of them is good enough


@compiled
def normalize(
    x: Any, update: Any, weight: Any, bias: Any, epsilon: Any, centre: bool, out: Any
) -> None:
    """The norm of each row of `x`, plus that row of `update` unless it is None."""
    for row in range(len(x)):
        for d in range(x.shape[1]):
            out[row, d] = x[row, d] if update is None else x[row, d] + as_float(update[row, d])
        norm_of_row(out, row, weight, bias, epsilon, centre, out)


@compiled
def swiglu(x: Any, out: Any) -> None:
    for row in range(len(x)):
        swiglu_of_row(x, row, out)


@compiled
def log_sum_exp(logits: Any, out: Any) -> None:
    """Of each row."""
    for row in range(len(logits)):
        highest, total = highest_in(logits, row), ZERO
        for n in range(logits.shape[1]):
            total += exp(as_float(logits[row, n]) - highest)
        out[row] = highest + np.log(total)


@inlined
def _four(places: Any, row: int, first: int) -> tuple[Any, Any, Any, Any]:
    """A head is so narrow that its loop must serve four keys to pay. The last one may repeat."""
    last = places.shape[1] - 1
    return (
        np.uint64(places[row, first]),
        np.uint64(places[row, min(first + 1, last)]),
        np.uint64(places[row, min(first + 2, last)]),
        np.uint64(places[row, min(first + 3, last)]),
    )


@compiled
def attend(
    queries: Any,  # (rows, queries, heads, head_dim)
    table: Any,  # (places, 2, heads, head_dim): keys and values
    places: Any,  # (rows, keys): where in the table each row has its own
    bias: Any,  # (rows, heads, queries, keys)
    out: Any,  # like the queries, and zero
    lanes: tuple[int, ...],  # any head_dim numbers: the compiler knows the length of a tuple
) -> None:
    """Scaled dot-product attention."""
    (rows, count, heads, _), width = queries.shape, len(lanes)
    keys, scale = places.shape[1], np.float32(width**-0.5)
    weights = np.empty((heads, keys + -keys % 4), np.float32)
    for row in range(rows):
        for query in range(count):
            for key in range(0, keys, 4):
                a, b, c, d = _four(places, row, key)
                for head in range(heads):
                    for_a = for_b = for_c = for_d = ZERO
                    for n in range(width):
                        asked = as_float(queries[row, query, head, n])
                        for_a += asked * as_float(table[a, 0, head, n])
                        for_b += asked * as_float(table[b, 0, head, n])
                        for_c += asked * as_float(table[c, 0, head, n])
                        for_d += asked * as_float(table[d, 0, head, n])
                    weights[head, key], weights[head, key + 1] = for_a, for_b
                    weights[head, key + 2], weights[head, key + 3] = for_c, for_d
            for head in range(heads):
                for key in range(keys):
                    weights[head, key] = weights[head, key] * scale + bias[row, head, query, key]
                for key in range(keys, weights.shape[1]):
                    weights[head, key] = LOWEST
            softmax(weights)
            for key in range(0, keys, 4):
                a, b, c, d = _four(places, row, key)
                for head in range(heads):
                    for_a, for_b = weights[head, key], weights[head, key + 1]
                    for_c, for_d = weights[head, key + 2], weights[head, key + 3]
                    for n in range(width):
                        out[row, query, head, n] += (
                            for_a * as_float(table[a, 1, head, n])
                            + for_b * as_float(table[b, 1, head, n])
                            + for_c * as_float(table[c, 1, head, n])
                            + for_d * as_float(table[d, 1, head, n])
                        )


@compiled
def attend_additively(
    queries: Any,  # (rows, dim), as exp(2 * query)
    owners: Any,  # (rows,): each row's sentence
    keys: Any,  # (sentences, length, dim), as exp(2 * key)
    values: Any,  # (sentences, length, value_dim)
    bias: Any,  # (sentences, length)
    score: Any,  # (dim,)
    weights: Any,  # (rows, length): a result
    out: Any,  # (rows, value_dim), and zero
) -> None:
    """The weights are the softmax of score · tanh(key + query).

    That tanh is 1 - 2 / (1 + exp(2 * key) * exp(2 * query)), so the loop needs no exponential.
    The softmax is the same without the constant 1.
    """
    _, length, dim = keys.shape
    first = 0
    while first < len(owners):  # the rows of a sentence go together, to read its arrays only once
        sentence, stop = owners[first], first + 1
        while stop < len(owners) and owners[stop] == sentence:
            stop += 1
        for key in range(length):
            for row in range(first, stop):
                energy = ZERO
                for n in range(dim):
                    energy -= score[n] / (ONE + keys[sentence, key, n] * queries[row, n])
                weights[row, key] = energy + energy + bias[sentence, key]
        softmax(weights[first:stop])
        for key in range(length):
            for row in range(first, stop):
                weight = weights[row, key]
                for n in range(values.shape[2]):
                    out[row, n] += weight * as_float(values[sentence, key, n])
        first = stop


@compiled
def select(
    scores: Any,  # (sentences, beams)
    logits: Any,  # (rows, vocabulary)
    rows: Any,  # (sentences, beams): each hypothesis's
    totals: Any,  # (sentences, count), and minus infinity
    beams: Any,  # likewise, and zero
    tokens: Any,  # likewise
) -> None:
    """Fill the last three with each sentence's best continuations, in one pass."""
    last = totals.shape[1] - 1
    for sentence in range(len(scores)):
        for beam in range(scores.shape[1]):
            score = scores[sentence, beam]
            if score == LOWEST:
                continue
            for start in range(0, logits.shape[1], _BLOCK):
                block = logits[rows[sentence, beam], start : start + _BLOCK]
                worst, any_better = totals[sentence, last], False
                for n in range(len(block)):
                    any_better |= score + as_float(block[n]) > worst
                if not any_better:
                    continue
                for n in range(len(block)):
                    total, rank = score + as_float(block[n]), last
                    if not total > totals[sentence, last]:
                        continue
                    while rank and total > totals[sentence, rank - 1]:
                        totals[sentence, rank] = totals[sentence, rank - 1]
                        beams[sentence, rank] = beams[sentence, rank - 1]
                        tokens[sentence, rank] = tokens[sentence, rank - 1]
                        rank -= 1
                    totals[sentence, rank] = total
                    beams[sentence, rank], tokens[sentence, rank] = beam, start + n
