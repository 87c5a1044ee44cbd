"""The picture chooses among a dictionary's senses, and the search writes the chosen one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from mmtkit.models.inference.reranking.comparing import WORD, Change, replace_word
from mmtkit.models.inference.reranking.grammar import may_replace
from mmtkit.models.inference.reranking.lexicon import Lexicon, Site
from mmtkit.models.inference.reranking.rewriting import Proposal, Request, Rewriter, Rewritten

TRIED_NOUNS = 3  # of each source word: those that fit best

# These were chosen on development data. All but the last are in the units of a fit.
LEAST_FIT = 5.0  # of a noun that is tried
GREATEST_LAG = 2.5  # of that noun behind the word that it is to replace
MARGIN_A_WORD = 0.125  # a longer source says more about its words, and has more that can go wrong
SURPRISE_COST = 0.15  # of each nat by which the model finds the new translation less likely
RARITY_COST = 0.6  # the same, in the choice among nouns for a word that is to change
GREATEST_SURPRISE = 25.0  # nats; beyond that, the noun has no place in the sentence

# How well some texts fit the picture of each row.
Fits = Callable[[Mapping[int, Sequence[str]]], dict[int, dict[str, float]]]


@dataclass(frozen=True)
class Draft:
    """A translation, and the proposals that it has taken up."""

    source: str
    text: str
    proposals: tuple[Proposal, ...] = ()
    changes: tuple[Change, ...] = ()
    gain: float = 0.0  # by how much its changes beat their margins

    @property
    def margin(self) -> float:
        return MARGIN_A_WORD * len(WORD.findall(self.source))

    def changed(self, text: str, proposal: Proposal, form: str, gain: float) -> "Draft":
        changes = (*self.changes, Change(proposal.site.word, proposal.rival, form))
        return Draft(self.source, text, (*self.proposals, proposal), changes, self.gain + gain)


@dataclass(frozen=True)
class SenseChooser:
    lexicon: Lexicon
    rewriter: Rewriter
    fits: Fits

    def improve(self, drafts: Mapping[int, Draft]) -> dict[int, Draft]:
        """Each row's translation with the senses that its picture shows, a word in each round."""
        drafts, lang = dict(drafts), self.rewriter.model.src
        sites = {row: self.lexicon.sites(draft.source, lang) for row, draft in drafts.items()}
        while sites:
            proposals = self._promising(drafts, self._proposed(drafts, sites))
            better = self._rewritten(drafts, proposals)
            drafts |= better
            sites = {
                row: [site for site in sites[row] if not site.overlaps(draft.proposals[-1].site)]
                for row, draft in better.items()
            }
        return drafts

    def _proposed(
        self, drafts: Mapping[int, Draft], sites: Mapping[int, list[Site]]
    ) -> list[tuple[int, Proposal]]:
        """The nouns that fit a row's picture well, and that its translation lacks."""
        fits = self.fits({row: [n.text for s in sites[row] for n in s.nouns] for row in sites})
        doubted = []
        for row, fit in fits.items():
            for site in sites[row]:
                best = sorted(site.nouns, key=lambda noun: -fit[noun.text])[:TRIED_NOUNS]
                new = [noun for noun in best if not self.rewriter.find(noun, drafts[row].text)]
                if nouns := [noun for noun in new if fit[noun.text] > LEAST_FIT]:
                    doubted.append((row, site, nouns))
        rivals = self.rewriter.rivals(
            [(row, drafts[row].source, drafts[row].text, site) for row, site, _ in doubted]
        )
        return [
            (row, Proposal(site, noun, rival))
            for (row, site, nouns), rival in zip(doubted, rivals, strict=True)
            for noun in nouns
            if rival and may_replace(noun, rival, self.rewriter.model.tgt)
        ]

    def _promising(
        self, drafts: Mapping[int, Draft], proposals: list[tuple[int, Proposal]]
    ) -> list[tuple[int, Proposal]]:
        """A search is costly, so first the noun is simply put in its rival's place."""
        fits = self._fits_of((row, [p.noun.text, p.rival]) for row, p in proposals)
        rough = [
            (row, p, replace_word(drafts[row].text, p.rival, p.noun.text))
            for row, p in proposals
            if fits[row][p.noun.text] > fits[row][p.rival] - GREATEST_LAG
        ]
        fits = self._fits_of((row, [drafts[row].text, text]) for row, _, text in rough)
        return [
            (row, proposal)
            for row, proposal, text in rough
            if fits[row][text] - fits[row][drafts[row].text] > drafts[row].margin / 2
        ]

    def _rewritten(
        self, drafts: Mapping[int, Draft], proposals: list[tuple[int, Proposal]]
    ) -> dict[int, Draft]:
        """The rows in which a word changes, each with its new translation.

        One noun that beats the margin shows that a word is wrong. A commoner one may then take its
        place.
        """
        requests = [
            Request(row, drafts[row].source, drafts[row].text, (*drafts[row].proposals, proposal))
            for row, proposal in proposals
        ]
        found = zip(proposals, self.rewriter.rewrite(requests), strict=True)
        written = [
            (row, p, new) for (row, p), new in found if new and new.surprise < GREATEST_SURPRISE
        ]
        fits = self._fits_of(
            (row, [drafts[row].text, new.text, p.noun.text]) for row, p, new in written
        )

        gains: dict[tuple[int, Site], float] = defaultdict(float)
        for row, proposal, new in written:
            lead = fits[row][new.text] - fits[row][drafts[row].text]
            gain = lead - SURPRISE_COST * new.surprise - drafts[row].margin
            gains[row, proposal.site] = max(gain, gains[row, proposal.site])

        def merit(option: tuple[int, Proposal, Rewritten]) -> float:
            row, proposal, new = option
            return fits[row][proposal.noun.text] - RARITY_COST * new.surprise

        better: dict[int, Draft] = {}
        for row, proposal, new in sorted(written, key=merit, reverse=True):
            if row not in better and (gain := gains[row, proposal.site]):
                form = self.rewriter.find(proposal.noun, new.text) or proposal.noun.text
                better[row] = drafts[row].changed(new.text, proposal, form, gain)
        return better

    def _fits_of(self, texts: Iterable[tuple[int, Sequence[str]]]) -> dict[int, dict[str, float]]:
        by_row: dict[int, list[str]] = defaultdict(list)
        for row, some in texts:
            by_row[row].extend(some)
        return self.fits(by_row)
