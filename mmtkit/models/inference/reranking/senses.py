"""The picture chooses among a dictionary's senses, and the search writes the chosen one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mmtkit.core import Picture
from mmtkit.models.inference.reranking.comparing import (
    WORD,
    Change,
    differences,
    find_form,
    is_copy,
)
from mmtkit.models.inference.reranking.grammar import Noun, inflections, phrase_of
from mmtkit.models.inference.reranking.lexicon import Lexicon
from mmtkit.models.inference.translator import Model, Wording

LONGEST_HEADWORD = 3  # words
SYNONYMS = 2  # of each sense
MOST_NOUNS = 32  # for one source word
TRIED_NOUNS = 3  # those that fit best get a search
BEAM, OUTPUTS = 8, 3  # of each forced search

# These were chosen on development data. Each is in the units of a fit.
LEAST_FIT = 6.0  # of a noun that is tried
LEAST_LEAD = 2.0  # over the word that it replaces
MARGIN = 3.0
SURPRISE_COST = 0.2  # for each nat by which the model finds the new sentence less likely

# How well some texts fit the picture of each row.
Fits = Callable[[Mapping[int, Sequence[str]]], dict[int, dict[str, float]]]


class Site(NamedTuple):
    """A word of a source that the lexicon has."""

    start: int
    word: str
    nouns: list[Noun]


class Proposal(NamedTuple):
    site: Site
    noun: Noun
    rivals: list[str]  # what the translation has for that word now, if that can be told


@dataclass(frozen=True)
class Draft:
    """A translation, and the proposals that it has taken up."""

    source: str
    text: str
    proposals: tuple[Proposal, ...] = ()
    changes: tuple[Change, ...] = ()
    gain: float = 0.0  # by how much its changes beat the margin


class _Trial(NamedTuple):
    row: int
    before: Draft
    proposal: Proposal

    @property
    def proposals(self) -> tuple[Proposal, ...]:
        return (*self.before.proposals, self.proposal)

    @property
    def hinted_source(self) -> str:
        """The source with the nouns in their places, which a translator tends to carry over."""
        source = self.before.source
        for site, noun, _ in sorted(self.proposals, key=lambda proposal: -proposal.site.start):
            source = source[: site.start] + noun.text + source[site.start + len(site.word) :]
        return source


@dataclass(frozen=True)
class SenseChooser:
    model: Model
    lexicon: Lexicon
    fits: Fits
    image_ids: Sequence[Picture] | None = field(repr=False)  # for a model that reads images itself

    def improve(self, drafts: Mapping[int, Draft]) -> dict[int, Draft]:
        """Each row's translation with the senses that its picture shows, a word in each round."""
        drafts = dict(drafts)
        sites = {row: list(self._sites(draft.source)) for row, draft in drafts.items()}
        while sites:
            better: dict[int, Draft] = {}
            for trial, draft in self._judged(self._trials(drafts, sites)):
                if draft.gain > better.get(trial.row, trial.before).gain:
                    better[trial.row] = draft
            drafts |= better
            sites = {
                row: [site for site in sites[row] if site != draft.proposals[-1].site]
                for row, draft in better.items()
            }
        return drafts

    def _sites(self, source: str) -> Iterator[Site]:
        """From left to right, the longest runs of words that have senses."""
        words, first = list(WORD.finditer(source)), 0
        while first < len(words):
            start, taken = words[first].start(), 1
            for count in range(min(LONGEST_HEADWORD, len(words) - first), 0, -1):
                word = source[start : words[first + count - 1].end()]
                if senses := self.lexicon.senses(word, self.model.src):
                    # Each sense's first noun comes before any sense's second.
                    nouns = [
                        s[n] for n in range(max(map(len, senses))) for s in senses if n < len(s)
                    ]
                    tried = sum(min(len(sense), SYNONYMS) for sense in senses)
                    yield Site(start, word, list(dict.fromkeys(nouns[:tried]))[:MOST_NOUNS])
                    taken = count
                    break
            first += taken

    def _trials(self, drafts: Mapping[int, Draft], sites: Mapping[int, list[Site]]) -> list[_Trial]:
        """The nouns that fit a row's picture well, and better than what its translation has."""
        rivals = {
            (row, site.start): self._rivals(site, drafts[row].text)
            for row in sites
            for site in sites[row]
        }
        texts: dict[int, list[str]] = {row: [] for row in sites}
        for row in sites:
            for site in sites[row]:
                texts[row] += [*(noun.text for noun in site.nouns), *rivals[row, site.start]]
        trials = []
        for row, fit in self.fits(texts).items():
            for site in sites[row]:
                present = rivals[row, site.start]
                least = max([LEAST_FIT, *(fit[word] + LEAST_LEAD for word in present)])
                for noun in sorted(site.nouns, key=lambda noun: -fit[noun.text])[:TRIED_NOUNS]:
                    if fit[noun.text] > least and not self._find(noun, drafts[row].text):
                        trials.append(_Trial(row, drafts[row], Proposal(site, noun, present)))
        return trials

    def _rivals(self, site: Site, translation: str) -> list[str]:
        """The words of the translation that are senses of the site's word."""
        found = (self._find(noun, translation) for noun in site.nouns)
        return list(dict.fromkeys(filter(None, found)))

    def _find(self, noun: Noun, translation: str) -> str | None:
        return find_form(inflections(noun.text, self.model.tgt), translation)

    def _judged(self, trials: Sequence[_Trial]) -> Iterator[tuple[_Trial, Draft]]:
        """Each trial whose noun could be written in the place of another word, and its result."""
        written = [
            (trial, text, change)
            for trial, text in zip(trials, self._write(trials), strict=True)
            if text and (change := self._change(trial, text))
        ]
        texts: dict[int, list[str]] = {}
        for trial, text, change in written:
            wanted = [trial.before.text, text, change.old, trial.proposal.noun.text]
            texts.setdefault(trial.row, []).extend(wanted)
        fits = self.fits(texts)
        before = self._log_probs([(t.row, t.before.source, t.before.text) for t, _, _ in written])
        after = self._log_probs([(t.row, t.before.source, text) for t, text, _ in written])
        for (trial, text, change), surprise in zip(written, before - after, strict=True):
            old, fit = trial.before, fits[trial.row]
            word_lead = fit[trial.proposal.noun.text] - fit[change.old]
            sentence_lead = fit[text] - fit[old.text]
            gain = _gain(trial, text, change, fit, word_lead, sentence_lead, float(surprise))
            changes = (*old.changes, change)
            yield trial, Draft(old.source, text, trial.proposals, changes, old.gain + gain)

    def _write(self, trials: Sequence[_Trial]) -> list[str | None]:
        """For each trial, the best translation that has its nouns, if the searches find one.

        From the source, the model knows a noun's number, but may not see where it belongs. From the
        hinted source it is the other way round. So both are searched, and both judge.
        """
        sources = [(trial.before.source, trial.hinted_source) for trial in trials]
        # Any division by length would favour long sentences, which spread the cost of the noun.
        found = self.model.with_search(beam=BEAM, length_penalty=0).nbest_with(
            [self._wording(trial) for trial in trials for _ in range(2)],
            [source for both in sources for source in both],
            self._images([trial.row for trial in trials for _ in range(2)]),
            OUTPUTS,
        )
        candidates = dict.fromkeys(
            (number // 2, translation.text)
            for number, translations in enumerate(found)
            for translation in translations
            if translation.complete and self._is_sound(trials[number // 2], translation.text)
        )
        pairs = [(trials[n].row, source, text) for n, text in candidates for source in sources[n]]
        totals = self._log_probs(pairs).reshape(-1, 2).sum(1)
        best = {n: text for _, (n, text) in sorted(zip(totals, candidates, strict=True))}
        return [best.get(n) for n in range(len(trials))]

    def _wording(self, trial: _Trial) -> Wording:
        required = [phrase_of(proposal.noun, self.model.tgt) for proposal in trial.proposals]
        forms = " ".join(form for phrase in required for form in phrase.forms)
        rivals = (word for proposal in trial.proposals for word in proposal.rivals)
        return Wording(required, [word for word in rivals if word not in forms])

    def _is_sound(self, trial: _Trial, text: str) -> bool:
        """The search sees only tokens, so a noun may have become the start of a longer word."""
        has_all = all(self._find(proposal.noun, text) for proposal in trial.proposals)
        return has_all and not is_copy(trial.before.source, text)

    def _change(self, trial: _Trial, text: str) -> Change | None:
        """The word that gave way to the noun. There is none if the noun was only added."""
        site, noun, rivals = trial.proposal
        new = self._find(noun, text) or noun.text
        gone = [word for word in rivals if not find_form([word], text)]
        if not rivals:
            runs = [c.old for c in differences(trial.before.text, text) if find_form([new], c.new)]
            gone = [word for run in runs for word in run.split() if not find_form([word], text)]
        return Change(site.word, max(gone, key=len), new) if gone else None

    def _log_probs(self, pairs: Sequence[tuple[int, str, str]]) -> np.ndarray:
        """Of each row's target given its source, in all."""
        rows, sources, targets = ([pair[n] for pair in pairs] for n in range(3))
        scores = self.model.log_probs(sources, targets, self._images(rows))
        return np.array([tokens.sum() for tokens in scores])

    def _images(self, rows: Sequence[int]) -> list[Picture] | None:
        return None if self.image_ids is None else [self.image_ids[row] for row in rows]


def _gain(trial, text, change, fit, word_lead, sentence_lead, surprise):
    return (word_lead + sentence_lead) / 2 - SURPRISE_COST * surprise - MARGIN
