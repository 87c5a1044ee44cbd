"""Finding a beam's best continuations without sorting the whole vocabulary."""

import torch
from torch import Tensor

BLOCK = 64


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
