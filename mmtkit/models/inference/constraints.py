"""Making the search write some words and avoid others.

The beam is shared among hypotheses by how much of the words they have written, as in dynamic beam
allocation (Post and Vilar, 2018). Otherwise an unlikely word would fall out of it at once.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmtkit.models.kernels.selection import best_continuations

Ids = Sequence[int]

OWN_CONTINUATIONS = 2  # that each hypothesis offers, however far it is behind the best


class Progress(NamedTuple):
    words: int  # that are written
    tokens: int  # of a further word, with which the hypothesis ends


class RequiredWord:
    """Any one of its `forms` will do, unless it comes straight after one of `not_after`."""

    def __init__(self, forms: Iterable[Ids], not_after: Iterable[Ids] = ()) -> None:
        self._forms = list(map(_as_text, forms))
        self._not_after = tuple(map(_as_text, not_after))

    def is_in(self, written: str) -> bool:
        return any(
            written.startswith(form, start) and not written[:start].endswith(self._not_after)
            for form in self._forms
            if form in written
            for start in range(len(written))
        )

    def next_tokens(self, written: str) -> Iterator[tuple[int, int]]:
        """Each way to write it from here: how many of its tokens are written, and the next one."""
        for form in self._forms:
            for done in range(len(form)):
                before = written[: len(written) - done]
                if written.endswith(form[:done]) and not before.endswith(self._not_after):
                    yield done, ord(form[done])


class Constraint:
    """A hypothesis must hold each `required` word, and no run of tokens that is `banned`."""

    def __init__(self, required: Sequence[RequiredWord], banned: Iterable[Ids] = ()) -> None:
        self._required = required
        self._banned = list(map(_as_text, banned))

    def progress(self, written: str) -> Progress:
        missing = self._missing(written)
        begun = (done for word in missing for done, _ in word.next_tokens(written))
        return Progress(len(self._required) - len(missing), max(begun, default=0))

    def wanted(self, written: str) -> set[int]:
        """The tokens that begin a missing word, or go on with one."""
        return {token for word in self._missing(written) for _, token in word.next_tokens(written)}

    def forbidden(self, written: str, end: int) -> list[int]:
        """The tokens that may not come next."""
        last = [ord(run[-1]) for run in self._banned if written.endswith(run[:-1])]
        return [*last, end] if self._missing(written) else last

    def _missing(self, written: str) -> list[RequiredWord]:
        return [word for word in self._required if not word.is_in(written)]


def _as_text(ids: Ids) -> str:
    """A character for each token, so that the methods of strings find runs of tokens."""
    return "".join(map(chr, ids))


def constrained_continuations(
    constraints: Sequence[Constraint],
    tokens: Sequence[Sequence[Ids]],  # (sentences, beams, length): what each hypothesis has written
    scores: Tensor,  # (sentences, beams): what is added to their logits
    logits: Tensor,  # (sentences * beams, vocabulary); it is changed
    end: int,
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `best_continuations`, but each degree of progress has its turn, the furthest first."""
    written = [list(map(_as_text, beams)) for beams in tokens]
    rows = torch.arange(len(logits), device=scores.device).view_as(scores)
    by_beam = logits.view(*scores.shape, -1)
    places = [(row, beam) for row, beams in enumerate(written) for beam in range(len(beams))]
    forbidden = [(r, b, t) for r, b in places for t in constraints[r].forbidden(written[r][b], end)]
    by_beam[_index(forbidden)] = -torch.inf

    offers = {(r, b, t) for r, b in places for t in constraints[r].wanted(written[r][b])}
    _, _, own = best_continuations(scores.view(-1, 1), logits, rows.view(-1, 1), OWN_CONTINUATIONS)
    offers |= {(*place, t) for place, best in zip(places, own.tolist(), strict=True) for t in best}
    _, top_beams, top_tokens = best_continuations(scores, logits, rows, count)
    for row, best in enumerate(torch.stack([top_beams, top_tokens], -1).tolist()):
        offers |= {(row, beam, token) for beam, token in best}

    ordered = sorted(offers)
    index = _index(ordered)
    totals = (scores[index[:2]] + by_beam[index]).tolist()
    queues: list[list[tuple[int, int, int, float, int, int]]] = [[] for _ in written]
    taken: Counter[tuple[int, Progress]] = Counter()
    for total, (row, beam, token) in sorted(zip(totals, ordered, strict=True), key=lambda o: -o[0]):
        if total > -torch.inf:
            progress = constraints[row].progress(written[row][beam] + chr(token))
            turn = taken[row, progress]
            taken[row, progress] += 1
            queues[row].append((turn, -progress.words, -progress.tokens, total, beam, token))

    nothing = [(-torch.inf, 0, end)] * count
    chosen = [([offer[3:] for offer in sorted(queue)] + nothing)[:count] for queue in queues]
    table = torch.tensor(chosen, dtype=torch.float32, device=scores.device)  # (sentences, count, 3)
    return table[..., 0], table[..., 1].long(), table[..., 2].long()


def _index(places: Iterable[tuple[int, int, int]]) -> tuple[Tensor, ...]:
    return torch.tensor(list(places), dtype=torch.long).view(-1, 3).unbind(1)
