"""Batched beam search, and sampling as a beam of one whose next token is drawn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from torch import Tensor

from mmtkit.core.settings import Settings
from mmtkit.models.networks.base import DecoderState
from mmtkit.models.vocabulary import END, MARKERS, START

MAX_BEAM = 1000
BLOCK = 64

_NEVER_WRITTEN = [marker for marker in range(MARKERS) if marker != END]


class SearchSettings(Settings):
    beam: int = Field(5, ge=1, le=MAX_BEAM)
    length_penalty: NonNegativeFloat = 1.0  # a score is log-probability / length ** this
    sample: bool = False  # draw each token, in place of the beam
    temperature: PositiveFloat = 1.0
    top_k: NonNegativeInt = 0  # draw among the likeliest so many; 0 is all
    seed: NonNegativeInt = 1

    @model_validator(mode="after")
    def _only_for_sampling(self) -> Self:
        if not self.sample and (self.temperature != 1 or self.top_k):
            raise ValueError("temperature and top_k need sample (--sample)")
        return self


class Hypothesis(NamedTuple):
    tokens: list[int]  # without END
    score: float


def beam_search(
    step: Callable[[Tensor], Tensor],
    state: DecoderState,
    max_lengths: Tensor,
    settings: SearchSettings,
    nbest: int = 1,
    silent: Sequence[int] = (),
    draws: Tensor | None = None,
) -> list[list[Hypothesis]]:
    """The `nbest` best hypotheses of each sentence, best first.

    `step` maps the (sentences, beams) last tokens to (sentences, beams, vocabulary)
    log-probabilities, and advances `state`. A hypothesis has from 1 to its sentence's
    `max_lengths` tokens, and does not end in one of `silent`, which are tokens with no text.
    `draws`, (sentences, steps) numbers in [0, 1), make it sample.

    A sentence is done only when no live hypothesis could still beat its finished ones, so a short
    one that ends first does not cut off a better, longer one. A beam of 1 is greedy search.
    """
    device, count, penalty = max_lengths.device, len(max_lengths), settings.length_penalty
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    sentences = torch.arange(count, device=device)  # those still searched
    to_beat = torch.full((count,), -torch.inf, device=device)
    scores = torch.zeros(count, 1, device=device)  # (sentences, beams)
    tokens = torch.full((count, 1, 1), START, device=device)  # (sentences, beams, length + 1)
    cannot_end = torch.tensor([START, *silent], device=device)

    for length in range(int(max_lengths.max()) + 1):
        log_probs = step(tokens[..., -1])
        ends = log_probs[..., END].masked_fill(torch.isin(tokens[..., -1], cannot_end), -torch.inf)
        log_probs[..., _NEVER_WRITTEN] = -torch.inf
        log_probs[(max_lengths == length + 1).nonzero()[:, :1], :, list(silent)] = -torch.inf
        log_probs[(max_lengths == length).nonzero()[:, 0]] = -torch.inf
        log_probs[..., END] = ends
        if draws is not None:
            log_probs = _keep_drawn(log_probs, draws[sentences, length], settings)
        # Twice the beam, since at most half of them can be END.
        top_scores, top_beams, top_tokens = best_continuations(scores, log_probs, 2 * settings.beam)

        ending = (top_tokens == END) & (top_scores > -torch.inf)
        ending[:, settings.beam :] = False
        rows, ranks = ending.nonzero().unbind(1)
        for row, sentence, ids, score in zip(
            rows.tolist(),
            sentences[rows].tolist(),
            tokens[rows, top_beams[rows, ranks], 1:].tolist(),
            (top_scores[rows, ranks] / (length + 1) ** penalty).tolist(),
            strict=True,
        ):
            best = sorted([*finished[sentence], Hypothesis(ids, score)], key=lambda h: -h.score)
            finished[sentence] = best[:nbest]
            if len(best) >= nbest:
                to_beat[row] = torch.inf if settings.beam == 1 else best[nbest - 1].score

        live_scores = top_scores.masked_fill(top_tokens == END, -torch.inf)
        scores, ranks = live_scores.topk(min(settings.beam, live_scores.size(1)))
        # A log-probability only falls, so the best that one can become is at the greatest length.
        going = (scores[:, 0] / (max_lengths + 1) ** penalty > to_beat).nonzero()[:, 0]
        if not len(going):
            break
        beams = top_beams.gather(1, ranks)[going]  # (sentences, beams)
        hypotheses = (going[:, None] * tokens.size(1) + beams).flatten()
        state.reorder(hypotheses, None if len(going) == len(sentences) else going)
        new_tokens = top_tokens.gather(1, ranks)[going, :, None]
        tokens = torch.cat([tokens[going[:, None], beams], new_tokens], -1)
        sentences, scores = sentences[going], scores[going]
        to_beat, max_lengths = to_beat[going], max_lengths[going]
    return finished


def _keep_drawn(log_probs: Tensor, draws: Tensor, settings: SearchSettings) -> Tensor:
    """Rule out all tokens but the one on which each sentence's draw falls."""
    logits = log_probs.to(draws.dtype) / settings.temperature
    if 0 < settings.top_k < logits.size(-1):
        logits[logits < logits.topk(settings.top_k).values[..., -1:]] = -torch.inf
    below = logits.softmax(-1).cumsum(-1)
    drawn = (below <= draws[:, None, None] * below[..., -1:]).sum(-1, keepdim=True)
    return torch.full_like(log_probs, -torch.inf).scatter(-1, drawn, log_probs.gather(-1, drawn))


def best_continuations(
    scores: Tensor,  # (sentences, beams)
    log_probs: Tensor,  # (sentences, beams, vocabulary)
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The total, beam and token of each sentence's best `count`.

    They lie in the blocks of tokens with the best maxima, and maxima cost far less than `topk`.
    """
    _, beams, vocabulary = log_probs.shape
    blocks, device = vocabulary // BLOCK, log_probs.device
    places = torch.arange(beams * vocabulary, device=device).view(beams, vocabulary)
    if beams * blocks >= 2 * count:
        maxima = log_probs.unfold(-1, BLOCK, BLOCK).amax(-1) + scores[..., None]
        chosen = maxima.flatten(1).topk(count).indices  # (sentences, count)
        inside = places.unfold(-1, BLOCK, BLOCK).flatten(0, 1)[chosen].flatten(1)
        rest = places[:, blocks * BLOCK :].flatten()
        places = torch.cat([inside, rest.expand(len(scores), -1)], 1)
    else:
        places = places.flatten().expand(len(scores), -1)
    totals = log_probs.flatten(1).gather(1, places) + scores.gather(1, places // vocabulary)
    best, ranks = totals.topk(min(count, totals.size(1)))
    places = places.gather(1, ranks)
    return best, places // vocabulary, places % vocabulary
