"""`mmtkit analysis mask` and `masked-accuracy`."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice
from typing import Any

import click

from mmtkit import analysis
from mmtkit.analysis.cli.options import show
from mmtkit.analysis.masking import HIDDEN
from mmtkit.core.commands import (
    data_option,
    force_option,
    json_option,
    out_option,
)
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.languages import base_language
from mmtkit.core.lines import aligned_length, read_lines
from mmtkit.core.prefixes import file_ending
from mmtkit.core.scripts import main_script
from mmtkit.core.text import is_blank, words
from mmtkit.tokenize import MeCab

tokenized_option = click.option(
    "--tokenized", is_flag=True, help="A language without spaces is split into words already."
)


def _word_finder(lang: str, lines: Iterable[str], tokenized: bool) -> MeCab | None:
    if tokenized:
        return None
    if base_language(lang) == "ja":
        return MeCab()
    if main_script(islice(lines, 1000)) != "spaced":
        raise InputError(
            f"The {lang} text has no spaces between words. Split it first, and pass --tokenized."
        )
    return None


@click.command()
@data_option
@click.option("--src", required=True, metavar="LANG", help="The language to mask.")
@click.option("--tgt", required=True, metavar="LANG", help="The language to leave whole.")
@out_option("PREFIX")
@click.option("--colors", is_flag=True, help="Mask English colours.")
@click.option("--people", is_flag=True, help="Mask English words for people.")
@click.option("--words", "word_list", metavar="FILE", help="Mask these words, one a line.")
@click.option("--keep-first", type=click.IntRange(min=0), metavar="K", help="Mask all other words.")
@tokenized_option
@force_option
def mask(
    data: str,
    src: str,
    tgt: str,
    out: str,
    word_list: str | None,
    tokenized: bool,
    force: bool,
    **options: Any,
) -> None:
    """Write a corpus whose sources lack words that only the picture can then supply.

    \b
    mmtkit analysis mask --data data/train --src en --tgt de --colors -o masked/train
    """
    listed = [line for line in read_lines(word_list) if not is_blank(line)] if word_list else []
    if not (listed or options["colors"] or options["people"]) and options["keep_first"] is None:
        raise click.UsageError(
            "Say what to mask: --colors, --people, --words FILE or --keep-first K."
        )
    src, tgt = file_ending(data, src), file_ending(data, tgt)
    corpus = Corpus.read(data, [src, tgt])
    segmenter = _word_finder(src, corpus.column(src), tokenized)
    masking = analysis.Masking.of(listed=listed, segmenter=segmenter, **options)
    made_by = {"masked": src, "from": data, "words": listed, **options}
    masking(corpus, src).write(out, made_by=made_by, force=force)
    counts = [len(words(line)) for line in read_lines(f"{out}.{HIDDEN}")]
    changed = f"{sum(map(bool, counts)):,} of {len(counts):,} lines"
    click.echo(f"Masked {sum(counts):,} words in {changed}.", err=True)


@click.command("masked-accuracy")
@click.argument("hypotheses", metavar="HYP")
@click.option("--data", required=True, metavar="PREFIX", help="What `mask` wrote.")
@click.option("--lang", required=True, metavar="LANG", help="The language of the translations.")
@click.option(
    "--lexicon",
    metavar="FILE",
    help="A source word and its translations on each line. Default: colours and people.",
)
@tokenized_option
@json_option
def masked_accuracy(
    hypotheses: str, data: str, lang: str, lexicon: str | None, tokenized: bool, as_json: bool
) -> None:
    """Count the masked words that the translations get right.

    \b
    mmtkit analysis masked-accuracy test.out --data masked/test --lang de
    """
    lang = file_ending(data, lang)
    corpus, outputs = Corpus.read(data, [lang, HIDDEN]), analysis.read_output(hypotheses)
    length = aligned_length({hypotheses: outputs, f"{data}.{lang}": corpus[lang]})
    found = analysis.masked_accuracy(
        outputs[:length],
        corpus[lang][:length],
        corpus[HIDDEN][:length],
        analysis.read_lexicon(lexicon) if lexicon else analysis.default_lexicon(lang),
        _word_finder(lang, corpus.column(lang), tokenized),
    )
    figures = (
        f"Strict {found.strict:.1%}, relaxed {found.relaxed:.1%}, " if found.n else "Undefined, "
    )
    skipped = f"{found.skipped:,} more have no listed form in their reference."
    show(as_json, asdict(found), f"{figures}on {found.n:,} masked words. {skipped}")
