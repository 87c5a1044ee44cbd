"""The small operations of a search's step, as loops that Numba compiles and keeps on disk.

Loading them takes half a second, so this module is imported only for a large input. They release
the interpreter's lock, compute in float32, and check no index. NumPy has no bfloat16, so an array
of that comes as its 16 bits.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.extending import overload

# Sums may be reordered, so that they fill vector registers. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_ZERO, _ONE, _LOWEST = np.float32(0), np.float32(1), np.float32(-np.inf)
_NEGLIGIBLE = np.float32(-40)  # a score so far below the highest gets no weight
_HALF, _LN_2 = np.float32(0.5), np.float32(math.log(2))
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))  # of exp
_BLOCK = 128  # tokens, which are passed over at once if none of them is good enough


def _compiled(function: Callable[..., Any]) -> Any:
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # there is no folder that it may write to
        compiled.enable_caching()
    return compiled


_inlined: Any = numba.njit(inline="always")


def _float(value: Any) -> Any:
    """A float32, or a bfloat16's bits, as a float32. Only compiled code can call it."""
    raise NotImplementedError


@overload(_float)
def _float_of_type(value: Any) -> Any:
    def of_bfloat16(value: Any) -> Any:
        return np.uint32(np.uint32(value) << 16).view(np.float32)

    def of_float32(value: Any) -> Any:
        return value

    return of_bfloat16 if value == numba.uint16 else of_float32


@_compiled
def normalize(x: Any, weight: Any, bias: Any, epsilon: Any, centre: bool, out: Any) -> None:
    """LayerNorm of each row of `x` or, without `centre`, RMSNorm."""
    rows, dim = x.shape
    for row in range(rows):
        mean = squares = _ZERO
        if centre:
            for d in range(dim):
                mean += x[row, d]
            mean /= np.float32(dim)
        for d in range(dim):
            squares += (x[row, d] - mean) * (x[row, d] - mean)
        scale = _ONE / np.sqrt(squares / np.float32(dim) + epsilon)
        for d in range(dim):
            out[row, d] = (x[row, d] - mean) * scale * weight[d] + bias[d]


@_inlined
def _exp(x: Any) -> Any:
    """For x <= 0: a power of two, times a series for the rest. `math.exp` would not vectorise."""
    bounded = x if x > _NEGLIGIBLE else _NEGLIGIBLE
    power = np.int32(bounded / _LN_2 - _HALF)
    rest, series = bounded - np.float32(power) * _LN_2, _ZERO
    for coefficient in _SERIES:
        series = series * rest + coefficient
    power_of_two = np.int32((power + 127) << 23).view(np.float32)  # by the bits of a float32
    return _ZERO if x < _NEGLIGIBLE else series * power_of_two


@_inlined
def _in_order(bits: Any) -> Any:
    """Between the bits of a float32 and an integer that sorts as it does, in either direction."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@_inlined
def _highest(values: Any, row: int) -> Any:
    """By integers, since a maximum of floats would not vectorise."""
    highest = np.int32(-(2**31))
    for n in range(values.shape[1]):
        highest = max(highest, _in_order(np.float32(_float(values[row, n])).view(np.int32)))
    return np.int32(_in_order(highest)).view(np.float32)


@_compiled
def log_sum_exp(logits: Any, out: Any) -> None:
    """Of each row."""
    for row in range(len(logits)):
        highest, total = _highest(logits, row), _ZERO
        for n in range(logits.shape[1]):
            total += _exp(_float(logits[row, n]) - highest)
        out[row] = highest + np.log(total)


@_inlined
def _softmax(scores: Any) -> None:
    """Of each row, in place."""
    rows, count = scores.shape
    for row in range(rows):
        highest = _highest(scores, row)
        for key in range(count):
            scores[row, key] -= highest
    flat = scores.reshape(-1)
    for n in range(len(flat)):
        flat[n] = _exp(flat[n])
    for row in range(rows):
        total = _ZERO
        for key in range(count):
            total += scores[row, key]
        for key in range(count):
            scores[row, key] /= total


@_inlined
def _four(places: Any, row: int, first: int) -> tuple[Any, Any, Any, Any]:
    """A head is so narrow that its loop must serve four keys to pay. The last one may repeat."""
    last = places.shape[1] - 1
    return (
        np.uint64(places[row, first]),
        np.uint64(places[row, min(first + 1, last)]),
        np.uint64(places[row, min(first + 2, last)]),
        np.uint64(places[row, min(first + 3, last)]),
    )


@_compiled
def attend(
    queries: Any,  # (rows, queries, heads, head_dim)
    table: Any,  # (places, 2, heads, head_dim): keys and values
    places: Any,  # (rows, keys): where in the table each row has its own
    bias: Any,  # (rows, heads, queries, keys)
    out: Any,  # like the queries, and zero
) -> None:
    """Scaled dot-product attention."""
    rows, count, heads, width = queries.shape
    keys, scale = places.shape[1], np.float32(width**-0.5)
    weights = np.empty((heads, keys + -keys % 4), np.float32)
    for row in range(rows):
        for query in range(count):
            for key in range(0, keys, 4):
                a, b, c, d = _four(places, row, key)
                for head in range(heads):
                    for_a = for_b = for_c = for_d = _ZERO
                    for n in range(width):
                        asked = _float(queries[row, query, head, n])
                        for_a += asked * _float(table[a, 0, head, n])
                        for_b += asked * _float(table[b, 0, head, n])
                        for_c += asked * _float(table[c, 0, head, n])
                        for_d += asked * _float(table[d, 0, head, n])
                    weights[head, key], weights[head, key + 1] = for_a, for_b
                    weights[head, key + 2], weights[head, key + 3] = for_c, for_d
            for head in range(heads):
                for key in range(keys):
                    weights[head, key] = weights[head, key] * scale + bias[row, head, query, key]
                for key in range(keys, weights.shape[1]):
                    weights[head, key] = _LOWEST
            _softmax(weights)
            for key in range(0, keys, 4):
                a, b, c, d = _four(places, row, key)
                for head in range(heads):
                    for_a, for_b = weights[head, key], weights[head, key + 1]
                    for_c, for_d = weights[head, key + 2], weights[head, key + 3]
                    for n in range(width):
                        out[row, query, head, n] += (
                            for_a * _float(table[a, 1, head, n])
                            + for_b * _float(table[b, 1, head, n])
                            + for_c * _float(table[c, 1, head, n])
                            + for_d * _float(table[d, 1, head, n])
                        )


@_compiled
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
                energy = _ZERO
                for n in range(dim):
                    energy -= score[n] / (_ONE + keys[sentence, key, n] * queries[row, n])
                weights[row, key] = energy + energy + bias[sentence, key]
        _softmax(weights[first:stop])
        for key in range(length):
            for row in range(first, stop):
                weight = weights[row, key]
                for n in range(values.shape[2]):
                    out[row, n] += weight * _float(values[sentence, key, n])
        first = stop


@_compiled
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
            if score == _LOWEST:
                continue
            for start in range(0, logits.shape[1], _BLOCK):
                block = logits[rows[sentence, beam], start : start + _BLOCK]
                worst, any_better = totals[sentence, last], False
                for n in range(len(block)):
                    any_better |= score + _float(block[n]) > worst
                if not any_better:
                    continue
                for n in range(len(block)):
                    total, rank = score + _float(block[n]), last
                    if not total > totals[sentence, last]:
                        continue
                    while rank and total > totals[sentence, rank - 1]:
                        totals[sentence, rank] = totals[sentence, rank - 1]
                        beams[sentence, rank] = beams[sentence, rank - 1]
                        tokens[sentence, rank] = tokens[sentence, rank - 1]
                        rank -= 1
                    totals[sentence, rank] = total
                    beams[sentence, rank], tokens[sentence, rank] = beam, start + n
