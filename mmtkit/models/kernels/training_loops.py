"""The operations between a training step's matrix products, as loops that Numba compiles.

Each shares its rows among the threads in blocks that do not depend on how many threads there are.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import prange

from mmtkit.models.kernels.loops import (
    LOWEST,
    ONE,
    ZERO,
    as_float,
    compiled,
    exp,
    highest_in,
    inlined,
    like,
    norm_of_row,
    sigmoid,
    softmax,
    swiglu_of_row,
)
from mmtkit.models.kernels.tiles import COLUMNS, ROWS, multiply, rounded_up

BLOCKS = 32

_in_parallel = partial(compiled, parallel=True)


@inlined
def _block(count: int, block: int) -> tuple[Any, Any]:
    """Its first row and its stop. Unsigned indices need no check for counting from the end."""
    number = np.int64(block)
    return np.uint64(count * number // BLOCKS), np.uint64(count * (number + 1) // BLOCKS)


@_in_parallel
def normalize(x: Any, weight: Any, bias: Any, epsilon: Any, out: Any, moments: Any) -> None:
    """LayerNorm of each row. `moments` gets its mean, and 1 over its standard deviation."""
    for row in prange(len(x)):
        mean, scale = norm_of_row(x, row, weight, bias, epsilon, True, out)
        moments[row, 0], moments[row, 1] = mean, scale


@_in_parallel
def normalize_backward(
    grad: Any,  # (rows, dim)
    skipped_grad: Any,  # likewise: what reaches x past the norm, or None
    x: Any,
    weight: Any,
    moments: Any,
    x_grad: Any,
    weight_grads: Any,  # (BLOCKS, dim), and zero
    bias_grads: Any,  # likewise
) -> None:
    rows, dim = x.shape
    for block in prange(BLOCKS):
        first, stop = _block(rows, block)
        for row in range(first, stop):
            mean, scale = moments[row, 0], moments[row, 1]
            total = along = ZERO
            for d in range(dim):
                value, normed = as_float(grad[row, d]), (x[row, d] - mean) * scale
                total += value * weight[d]
                along += value * weight[d] * normed
                weight_grads[block, d] += value * normed
                bias_grads[block, d] += value
            shift, slope = total / np.float32(dim), along / np.float32(dim)
            for d in range(dim):
                own = as_float(grad[row, d]) * weight[d] - shift
                own -= slope * (x[row, d] - mean) * scale
                x_grad[row, d] = scale * own
                if skipped_grad is not None:
                    x_grad[row, d] += skipped_grad[row, d]


@_in_parallel
def add_masked(x: Any, change: Any, mask: Any, out: Any) -> None:
    for n in prange(len(x)):
        out[n] = as_float(x[n]) + as_float(change[n]) * as_float(mask[n])


@_in_parallel
def masked(x: Any, mask: Any, out: Any) -> None:
    for n in prange(len(x)):
        out[n] = like(out, x[n] * as_float(mask[n]))


@_in_parallel
def swiglu(x: Any, out: Any) -> None:
    for row in prange(len(x)):
        swiglu_of_row(x, row, out)


@_in_parallel
def swiglu_backward(grad: Any, x: Any, x_grad: Any) -> None:
    for row in prange(len(x)):
        for n in range(grad.shape[1]):
            gate, value = as_float(x[row, 0, n]), as_float(x[row, 1, n])
            share = sigmoid(gate)
            passed = as_float(grad[row, n]) * share
            x_grad[row, 0, n] = like(x_grad, passed * value * (ONE + gate * (ONE - share)))
            x_grad[row, 1, n] = like(x_grad, passed * gate)


@inlined
def _copy(source: Any, target: Any, rows: int) -> None:
    """The first `rows`, into the target's type of number."""
    for row in range(rows):
        for column in range(target.shape[1]):
            target[row, column] = like(target, as_float(source[row, column]))


@inlined
def _transpose(source: Any, target: Any) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[column, row] = source[row, column]


@inlined
def _room(rows: int, columns: int) -> Any:
    """Zeros, in whole tiles."""
    return np.zeros((rounded_up(rows, ROWS), rounded_up(columns, COLUMNS)), np.float32)


@compiled
def _attend(
    queries: Any, both: Any, bias: Any, weights: Any, out: Any, first: int, stop: int
) -> None:
    (_, count, dim), length, heads = queries.shape, both.shape[1], weights.shape[1]
    width, scale = dim // heads, np.float32((dim // heads) ** -0.5)
    asked, seen, context = _room(count, dim), _room(length, 2 * dim), _room(count, dim)
    keys, biases = _room(dim, length), _room(count, length)
    biases[:, length:] = LOWEST
    for sentence in range(first, stop):
        _copy(queries[sentence], asked, count)
        _copy(both[sentence], seen, length)
        _transpose(seen[:length, :dim], keys)
        for query in range(count):
            row = bias[min(sentence, len(bias) - 1), min(query, bias.shape[1] - 1)]
            for key in range(length):
                biases[query, key] = row[key]
        for head in range(heads):
            own, scores = slice(head * width, (head + 1) * width), weights[sentence, head]
            multiply(asked[:, own], keys[own], scores)
            flat, flat_biases = scores.reshape(-1), biases.reshape(-1)
            for n in range(len(flat)):
                flat[n] = flat[n] * scale + flat_biases[n]
            softmax(scores)
            multiply(scores[:, :length], seen[:, dim:][:, own], context[:, own])
        _copy(context, out[sentence], count)


@_in_parallel
def attend(
    queries: Any,  # (sentences, queries, dim), in heads that are whole tiles wide
    both: Any,  # (sentences, keys, 2 * dim): the keys, then the values
    bias: Any,  # (sentences or 1, queries or 1, keys)
    weights: Any,  # (sentences, heads, queries, keys), in whole tiles
    out: Any,  # like the queries
) -> None:
    """Scaled dot-product attention."""
    for block in prange(BLOCKS):
        first, stop = _block(len(queries), block)
        _attend(queries, both, bias, weights, out, np.int64(first), np.int64(stop))


@compiled
def _attend_backward(
    grad: Any, queries: Any, both: Any, weights: Any, queries_grad: Any, both_grad: Any
) -> None:
    (_, count, dim), length, heads = queries.shape, both.shape[1], weights.shape[1]
    width, scale = dim // heads, np.float32((dim // heads) ** -0.5)
    asked, asked_grad, context_grad = _room(count, dim), _room(count, dim), _room(count, dim)
    seen, seen_grad = _room(length, 2 * dim), _room(length, 2 * dim)
    values, scores_grad = _room(dim, length), _room(count, length)
    for sentence in range(len(queries)):
        _copy(queries[sentence], asked, count)
        _copy(grad[sentence], context_grad, count)
        _copy(both[sentence], seen, length)
        _transpose(seen[:length, dim:], values)
        for head in range(heads):
            own, shares = slice(head * width, (head + 1) * width), weights[sentence, head]
            multiply(shares[:count].T, context_grad[:, own], seen_grad[:, dim:][:, own])
            multiply(context_grad[:, own], values[own], scores_grad)
            for query in range(count):
                mean = ZERO
                for key in range(shares.shape[1]):
                    mean += shares[query, key] * scores_grad[query, key]
                for key in range(shares.shape[1]):
                    lead = scores_grad[query, key] - mean
                    scores_grad[query, key] = lead * shares[query, key] * scale
            multiply(scores_grad[:, :length], seen[:, own], asked_grad[:, own])
            multiply(scores_grad[:count].T, asked[:, own], seen_grad[:, own])
        _copy(asked_grad, queries_grad[sentence], count)
        _copy(seen_grad, both_grad[sentence], length)


@_in_parallel
def attend_backward(
    grad: Any, queries: Any, both: Any, weights: Any, queries_grad: Any, both_grad: Any
) -> None:
    for block in prange(BLOCKS):
        first, stop = _block(len(queries), block)
        own = slice(np.int64(first), np.int64(stop))
        _attend_backward(
            grad[own], queries[own], both[own], weights[own], queries_grad[own], both_grad[own]
        )


@_in_parallel
def misses(logits: Any, targets: Any, losses: Any, scales: Any) -> None:
    """Each row's cross-entropy. The row becomes its gradient, divided by its item of `scales`."""
    for row in prange(len(targets)):
        target, highest, others = targets[row], highest_in(logits, row), ZERO
        behind = highest - as_float(logits[row, target])
        logits[row, target] = like(logits, LOWEST)
        for token in range(logits.shape[1]):
            share = exp(as_float(logits[row, token]) - highest)
            logits[row, token] = like(logits, share)
            others += share
        total = others + exp(-behind)
        logits[row, target] = like(logits, -others)
        losses[row], scales[row] = np.log(total) + behind, ONE / total
