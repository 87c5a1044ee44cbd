"""Batched beam search, and sampling as a beam of one whose next token is drawn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmtkit.models.config import SearchSettings
from mmtkit.models.inference.constraints import Constraint, constrained_continuations
from mmtkit.models.kernels.selection import best_continuations
from mmtkit.models.networks.base import DecoderState
from mmtkit.models.tokenizer import SpecialIds


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end id
    score: float


def beam_search(
    step: Callable[[Tensor], Tensor],
    state: DecoderState,
    max_lengths: Tensor,
    settings: SearchSettings,
    special: SpecialIds,
    nbest: int = 1,
    silent: Sequence[int] = (),
    draws: Tensor | None = None,
    constraints: Sequence[Constraint] | None = None,
) -> list[list[Hypothesis]]:
    """The `nbest` best hypotheses of each sentence, best first.

    `step` maps the (sentences, beams) last tokens to (sentences, beams, vocabulary)
    log-probabilities, and advances `state`. A hypothesis has from 1 to its sentence's
    `max_lengths` tokens, and does not end in one of `silent`, which are tokens with no text.
    `draws`, (sentences, steps) numbers in [0, 1), make it sample. With `constraints`, one for each
    sentence, every hypothesis meets its own, and a sentence may be left with none.

    A sentence is done only when no live hypothesis could still beat its finished ones, so a short
    one that ends first does not cut off a better, longer one. A beam of 1 is greedy search.
    Without `settings.exact`, it is also done once it has a beam's worth of finished hypotheses, and
    no live one leads any of them at its present length. That is the rule of transformers.
    """
    device, count, penalty = max_lengths.device, len(max_lengths), settings.length_penalty
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    sentences = torch.arange(count, device=device)  # those still searched
    to_beat = torch.full((count,), -torch.inf, device=device)
    to_lead = to_beat.clone()  # it stays so low if the search is exact
    scores = torch.zeros(count, 1, device=device)  # (sentences, beams)
    tokens = torch.full(
        (count, 1, 1), special.start, device=device
    )  # (sentences, beams, length + 1)
    cannot_end = torch.tensor([special.start, *silent], device=device)
    never_written = [id_ for id_ in special if id_ != special.end]
    offers = 2 * settings.beam  # since at most half of them can be the end

    for length in range(int(max_lengths.max()) + 1):
        log_probs = step(tokens[..., -1])
        ends = log_probs[..., special.end].masked_fill(
            torch.isin(tokens[..., -1], cannot_end), -torch.inf
        )
        log_probs[..., never_written] = -torch.inf
        log_probs[(max_lengths == length + 1).nonzero()[:, :1], :, list(silent)] = -torch.inf
        log_probs[(max_lengths == length).nonzero()[:, 0]] = -torch.inf
        log_probs[..., special.end] = ends
        if draws is not None:
            log_probs = _keep_drawn(log_probs, draws[sentences, length], settings)
        if constraints is None:
            top = best_continuations(scores, log_probs, offers)
        else:
            own = [constraints[sentence] for sentence in sentences.tolist()]
            top = constrained_continuations(
                own, tokens[..., 1:], scores, log_probs, special.end, offers
            )
        top_scores, top_beams, top_tokens = top  # (sentences, offers), in the order of their claim

        ending = (top_tokens == special.end) & (top_scores > -torch.inf)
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
            finished[sentence] = best[: max(nbest, settings.beam)]
            if len(best) >= nbest:
                to_beat[row] = torch.inf if settings.beam == 1 else best[nbest - 1].score
            if len(best) >= settings.beam and not settings.exact:
                to_lead[row] = finished[sentence][-1].score

        ended = top_tokens == special.end
        ranks = ended.byte().argsort(stable=True)[:, : settings.beam]  # the first that go on
        scores = top_scores.masked_fill(ended, -torch.inf).gather(1, ranks)
        # A log-probability only falls, so the best that one can become is at the greatest length.
        can_win = scores.amax(1) / (max_lengths + 1) ** penalty > to_beat
        going = (can_win & (scores.amax(1) / (length + 1) ** penalty > to_lead)).nonzero()[:, 0]
        if not len(going):
            break
        beams = top_beams.gather(1, ranks)[going]  # (sentences, beams)
        hypotheses = (going[:, None] * tokens.size(1) + beams).flatten()
        state.reorder(hypotheses, None if len(going) == len(sentences) else going)
        new_tokens = top_tokens.gather(1, ranks)[going, :, None]
        tokens = torch.cat([tokens[going[:, None], beams], new_tokens], -1)
        sentences, scores = sentences[going], scores[going]
        to_beat, to_lead, max_lengths = to_beat[going], to_lead[going], max_lengths[going]
    return [best[:nbest] for best in finished]


def _keep_drawn(log_probs: Tensor, draws: Tensor, settings: SearchSettings) -> Tensor:
    """Rule out all tokens but the one on which each sentence's draw falls."""
    logits = log_probs.to(draws.dtype) / settings.temperature
    if 0 < settings.top_k < logits.size(-1):
        logits[logits < logits.topk(settings.top_k).values[..., -1:]] = -torch.inf
    below = logits.softmax(-1).cumsum(-1)
    drawn = (below <= draws[:, None, None] * below[..., -1:]).sum(-1, keepdim=True)
    return torch.full_like(log_probs, -torch.inf).scatter(-1, drawn, log_probs.gather(-1, drawn))
