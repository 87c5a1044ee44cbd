"""Writing a translation again, with a dictionary's noun in the place of one of its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import Picture
from mmtkit.models.inference.reranking.comparing import WORD, find_form, is_copy, reworded
from mmtkit.models.inference.reranking.grammar import Noun, inflections, phrase_of
from mmtkit.models.inference.reranking.lexicon import Site
from mmtkit.models.inference.translator import Model, Wording

BEAM, OUTPUTS = 8, 3  # of each forced search
HINT_WEIGHT = 0.5  # of the log-probability given the hinted source, beside that given the source
REWORDING_COST = 1.0  # nats, for each word that differs from the old translation

Pair = tuple[int, str, str]  # a row, a source and a target


class Proposal(NamedTuple):
    site: Site
    noun: Noun
    rival: str  # the word of the translation that the noun is to replace


class Request(NamedTuple):
    row: int
    source: str
    text: str
    proposals: tuple[Proposal, ...]

    @property
    def hinted_source(self) -> str:
        """The source with the nouns in their places, which a translator tends to carry over."""
        source = self.source
        for site, noun, _ in sorted(self.proposals, key=lambda proposal: -proposal.site.start):
            source = site.replaced(source, noun.text)
        return source


class Rewritten(NamedTuple):
    text: str
    surprise: float  # how many nats less likely the model finds it than the old translation


@dataclass(frozen=True)
class Rewriter:
    model: Model
    image_ids: Sequence[Picture] | None  # of each row, for a model that reads images itself

    def find(self, noun: Noun, text: str) -> str | None:
        """The form in which a translation has the noun, if it has it."""
        return find_form(inflections(noun.text, self.model.tgt), text)

    def rivals(self, places: Sequence[tuple[int, str, str, Site]]) -> list[str | None]:
        """For each row, source, translation and site: what the translation has for the site's word.

        That is one of its nouns, or else the word that loses most probability when it is hidden.
        """
        found = [
            next(filter(None, (self.find(noun, text) for noun in site.nouns)), None)
            for _, _, text, site in places
        ]
        unknown = [place for place, rival in zip(places, found, strict=True) if not rival]
        plain = self._token_scores([(row, source, text) for row, source, text, _ in unknown])
        hidden = self._token_scores(
            [(row, site.replaced(source, "..."), text) for row, source, text, site in unknown]
        )
        guesses = map(
            self._costliest_word, (p[2] for p in unknown), map(np.subtract, plain, hidden)
        )
        return [rival or next(guesses) for rival in found]

    def rewrite(self, requests: Sequence[Request]) -> list[Rewritten | None]:
        """For each request, the best translation that has its nouns, if the searches find one.

        From the source, the model knows a noun's number, but may not see where it belongs. From the
        hinted source it is the other way round. So both are searched, and both judge.
        """
        searches = [(n, s) for n, r in enumerate(requests) for s in (r.source, r.hinted_source)]
        wordings = list(map(self._wording, requests))
        # Any division by length would favour long sentences, which spread the cost of the noun.
        lists = self.model.with_search(beam=BEAM, length_penalty=0).nbest_with(
            [wordings[n] for n, _ in searches],
            [source for _, source in searches],
            self._images([requests[n].row for n, _ in searches]),
            OUTPUTS,
        )
        found = [
            (n, translation.text)
            for (n, _), translations in zip(searches, lists, strict=True)
            for translation in translations
            if translation.complete and self._is_sound(requests[n], translation.text)
        ]
        return self._best(requests, list(dict.fromkeys(found)))

    def _best(
        self, requests: Sequence[Request], found: Sequence[tuple[int, str]]
    ) -> list[Rewritten | None]:
        """Of the texts that were `found`, each with the number of its request."""
        asked = [(requests[n], text) for n, text in found]
        old = self._log_probs([(r.row, r.source, r.text) for r in requests])
        plain = self._log_probs([(r.row, r.source, text) for r, text in asked])
        hinted = self._log_probs([(r.row, r.hinted_source, text) for r, text in asked])
        distances = np.array([reworded(r.text, text) for r, text in asked])
        best: list[Rewritten | None] = [None] * len(requests)
        for index in np.argsort(plain + HINT_WEIGHT * hinted - REWORDING_COST * distances):
            n, text = found[index]
            best[n] = Rewritten(text, float(old[n] - plain[index]))
        return best

    def _wording(self, request: Request) -> Wording:
        required = [phrase_of(proposal.noun, self.model.tgt) for proposal in request.proposals]
        forms = " ".join(form for phrase in required for form in phrase.forms)
        # To ban `Ball` would be to ban the first token of `Ballon`.
        return Wording(required, [p.rival for p in request.proposals if p.rival not in forms])

    def _is_sound(self, request: Request, text: str) -> bool:
        """The search sees only tokens, so a noun may have become the start of a longer word."""
        return not is_copy(request.source, text) and all(
            self.find(noun, text) and not find_form([rival], text)
            for _, noun, rival in request.proposals
        )

    def _costliest_word(self, text: str, losses: NDArray[np.float32]) -> str | None:
        """The word whose tokens have the greatest sum of `losses`."""
        words = list(WORD.finditer(text))
        ends = [len(self.model.target.encode(text[: word.end()])) for word in words]
        sums = [losses[start:end].sum() for start, end in pairwise([0, *ends])]
        return words[int(np.argmax(sums))][0] if words else None

    def _log_probs(self, pairs: Sequence[Pair]) -> NDArray[np.floating]:
        return np.array([tokens.sum() for tokens in self._token_scores(pairs)])

    def _token_scores(self, pairs: Sequence[Pair]) -> list[NDArray[np.float32]]:
        new = list(dict.fromkeys(pairs))
        images = self._images([row for row, _, _ in new])
        scores = self.model.log_probs([s for _, s, _ in new], [t for _, _, t in new], images)
        by_pair = dict(zip(new, scores, strict=True))
        return [by_pair[pair] for pair in pairs]

    def _images(self, rows: Sequence[int]) -> list[Picture] | None:
        return None if self.image_ids is None else [self.image_ids[row] for row in rows]
