"""Batched beam search, and sampling as a beam of one whose next token is drawn.

Only the logits are tensors. The rest is small, and NumPy handles that far quicker.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.models.config import SearchSettings
from mmtkit.models.inference.constraints import Constraint, constrained_continuations
from mmtkit.models.kernels.selection import Selection, best_continuations
from mmtkit.models.tokenizer import SpecialIds

Indices = NDArray[np.int64]

HOPELESS = 3.0  # nats behind the best: about 20 times less likely


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end id
    score: float


class Decoder(Protocol):
    """What the search asks of a model."""

    def step(self, tokens: Indices, live: NDArray[np.bool_]) -> tuple[Tensor, Tensor]:
        """Read the (sentences, beams) last tokens, and give a row of logits for each `live` one.

        Also gives what each row exceeds its log-probabilities by.
        """

    def reorder(self, hypotheses: Indices, sentences: Indices | None) -> None:
        """As a `DecoderState` does."""


def row_numbers(live: NDArray[np.bool_]) -> Indices:
    """Each hypothesis's place among those that are `live`. Any other has a neighbour's."""
    return live.cumsum().reshape(live.shape) - 1


def beam_search(
    decoder: Decoder,
    max_lengths: Indices,
    settings: SearchSettings,
    special: SpecialIds,
    nbest: int = 1,
    silent: Sequence[int] = (),
    draws: Tensor | None = None,
    constraints: Sequence[Constraint] | None = None,
    selection: Selection = best_continuations,
) -> list[list[Hypothesis]]:
    """The `nbest` best hypotheses of each sentence, best first.

    A hypothesis has from 1 to its sentence's `max_lengths` tokens, and does not end in one of
    `silent`, which are tokens with no text. `draws`, (sentences, steps) numbers in [0, 1), make it
    sample. With `constraints`, one for each sentence, every hypothesis meets its own, and a
    sentence may be left with none.

    A sentence is done only when no live hypothesis could still beat its finished ones, so a short
    one that ends first does not cut off a better, longer one. A beam of 1 is greedy search.
    With `settings.early_stopping`, it is also done once it has a beam's worth of finished
    hypotheses, and no live one leads any of them at its present length, as in transformers.

    Without `settings.exact`, a hypothesis is dropped once it is HOPELESS beside the best one, live
    or finished. Lists and constraints call for unlikely hypotheses, so they keep them all.
    """
    count, beam, penalty = len(max_lengths), settings.beam, settings.length_penalty
    drops = not settings.exact and nbest == 1 and constraints is None
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    sentences = np.arange(count)  # those still searched
    to_beat = np.full(count, -np.inf)
    to_lead = to_beat.copy()  # it stays so low without early stopping
    scores = np.zeros((count, 1), np.float32)  # (sentences, beams)
    live = np.ones((count, 1), bool)  # (sentences, beams): false where one was dropped
    tokens = np.full((count, 1, 1), special.start)  # (sentences, beams, length + 1)
    offers = 2 * beam  # since at most half of them can be the end

    for length in range(int(max_lengths.max()) + 1):
        logits, excess = decoder.step(tokens[..., -1], live)  # (live hypotheses, vocabulary)
        room = max_lengths[live.nonzero()[0]] - length
        _rule_out(logits, tokens[live][:, 1:], room, special, silent, settings.no_repeat)
        if draws is not None:
            logits = _keep_drawn(logits, draws[sentences, length], settings)
        so_far, rows = (torch.from_numpy(x).to(logits.device) for x in (scores, row_numbers(live)))
        so_far = so_far - excess[rows]
        if constraints is None:
            top = selection(so_far, logits, rows, offers)
        else:
            own = [constraints[sentence] for sentence in sentences]
            written = tokens[..., 1:].tolist()
            top = constrained_continuations(own, written, so_far, logits, special.end, offers)
        # (sentences, offers), in the order of their claim
        top_scores, top_beams, top_tokens = (part.cpu().numpy() for part in top)

        ended, norm = top_tokens == special.end, (length + 1) ** penalty
        for row, rank in zip(*(ended & (top_scores > -np.inf))[:, :beam].nonzero(), strict=True):
            ids = tokens[row, top_beams[row, rank], 1:].tolist()
            best = finished[sentences[row]]
            best.append(Hypothesis(ids, float(top_scores[row, rank]) / norm))
            best.sort(key=lambda hypothesis: -hypothesis.score)
            del best[max(nbest, beam) :]
            if len(best) >= nbest:
                to_beat[row] = np.inf if beam == 1 else best[nbest - 1].score
            if len(best) >= beam and settings.early_stopping:
                to_lead[row] = best[-1].score

        top_scores = np.where(ended, np.float32(-np.inf), top_scores)
        if drops:
            ahead = np.maximum(top_scores.max(1), to_beat * norm)
            top_scores[top_scores < ahead[:, None] - HOPELESS] = -np.inf
        # A log-probability only falls, so the best that one can become is at the greatest length.
        can_win = top_scores.max(1) / (max_lengths + 1.0) ** penalty > to_beat
        going = (can_win & (top_scores.max(1) / norm > to_lead)).nonzero()[0]
        if not len(going):
            break
        out = top_scores[going] == -np.inf
        width = min(beam, (~out).sum(1).max())
        chosen = going[:, None], out.argsort(kind="stable")[:, :width]  # the first that go on
        scores, beams = top_scores[chosen], top_beams[chosen]  # (sentences, beams)
        live = scores > -np.inf if constraints is None else np.ones(scores.shape, bool)
        hypotheses = (going[:, None] * tokens.shape[1] + beams).ravel()
        decoder.reorder(hypotheses, None if len(going) == len(sentences) else going)
        tokens = np.concatenate([tokens[going[:, None], beams], top_tokens[chosen][..., None]], -1)
        sentences, max_lengths = sentences[going], max_lengths[going]
        to_beat, to_lead = to_beat[going], to_lead[going]
    return [best[:nbest] for best in finished]


def _rule_out(
    logits: Tensor,  # (hypotheses, vocabulary); it is changed
    written: Indices,  # (hypotheses, length)
    room: Indices,  # (hypotheses,): how many more tokens each may have
    special: SpecialIds,
    silent: Sequence[int],
    no_repeat: int,
) -> None:
    """Give minus infinity to each token that may not come next."""

    def forbid(rows: Indices, tokens: Indices | slice | int) -> None:
        if len(rows):
            logits[rows, tokens] = -torch.inf

    for token in set(special) - {special.end}:
        logits[:, token] = -torch.inf
    cannot_end = np.isin(written[:, -1], silent) if written.size else np.ones(len(written), bool)
    forbid(cannot_end.nonzero()[0], special.end)
    forbid((room == 1).nonzero()[0][:, None], np.array(silent, np.int64))
    forbid((room == 0).nonzero()[0], slice(special.end))
    forbid((room == 0).nonzero()[0], slice(special.end + 1, None))
    forbid(*repeating_tokens(written, no_repeat))


def repeating_tokens(written: Indices, size: int) -> tuple[Indices, Indices]:
    """Rows of (hypotheses, length), each with a next token that would repeat a run of `size`."""
    if not 0 < size <= written.shape[1]:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    runs = sliding_window_view(written, size, 1)  # (hypotheses, starts, size)
    rows, starts = (runs[..., :-1] == runs[:, -1:, 1:]).all(-1).nonzero()
    return rows, runs[rows, starts, -1]


def _keep_drawn(logits: Tensor, draws: Tensor, settings: SearchSettings) -> Tensor:
    """Rule out all tokens but the one on which each sentence's draw falls."""
    scaled = logits.to(draws.dtype) / settings.temperature
    if 0 < settings.top_k < scaled.size(-1):
        scaled[scaled < scaled.topk(settings.top_k).values[..., -1:]] = -torch.inf
    below = scaled.softmax(-1).cumsum(-1)
    drawn = (below <= draws[:, None] * below[..., -1:]).sum(-1, keepdim=True)
    return torch.full_like(logits, -torch.inf).scatter(-1, drawn, logits.gather(-1, drawn))
