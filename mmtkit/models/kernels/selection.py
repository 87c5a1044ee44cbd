"""Finding a beam's best continuations without sorting the whole vocabulary."""

from collections.abc import Callable

import torch
from torch import Tensor

BLOCK = 64

Selection = Callable[[Tensor, Tensor, Tensor, int], tuple[Tensor, Tensor, Tensor]]


def normalization(logits: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, vocabulary) logits, and what each row's exceed its log-probabilities by.

    It may change them. Here that makes the excess zero, since torch is quickest at that.
    """
    logits = logits.float()
    return torch.log_softmax(logits, -1, out=logits), logits.new_zeros(len(logits))


def best_continuations(
    scores: Tensor,  # (sentences, beams)
    logits: Tensor,  # (rows, vocabulary)
    rows: Tensor,  # (sentences, beams): each hypothesis's
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The total, beam and token of each sentence's best `count`.

    They lie in the blocks of tokens with the best maxima, and maxima cost far less than `topk`.
    """
    beams, vocabulary = scores.size(1), logits.size(1)
    blocks, device = vocabulary // BLOCK, logits.device
    places = torch.arange(beams * vocabulary, device=device).view(beams, vocabulary)
    if beams * blocks >= 2 * count:
        maxima = logits.unfold(-1, BLOCK, BLOCK).amax(-1)[rows] + scores[..., None]
        chosen = maxima.flatten(1).topk(count).indices  # (sentences, count)
        inside = places.unfold(-1, BLOCK, BLOCK).flatten(0, 1)[chosen].flatten(1)
        rest = places[:, blocks * BLOCK :].flatten()
        places = torch.cat([inside, rest.expand(len(scores), -1)], 1)
    else:
        places = places.flatten().expand(len(scores), -1)
    beam = places // vocabulary
    token = places - beam * vocabulary
    totals = logits[rows.gather(1, beam), token] + scores.gather(1, beam)
    best, ranks = totals.topk(min(count, totals.size(1)))
    return best, beam.gather(1, ranks), token.gather(1, ranks)
