"""`mmtkit analysis mask` and `masked-accuracy`."""

from dataclasses import asdict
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
from mmtkit.core.text import is_blank, words
from mmtkit.tokenize import MeCab

tokenized_option = click.option(
    "--tokenized", is_flag=True, help="Japanese or Chinese is split already."
)


def _word_finder(lang: str, tokenized: bool) -> MeCab | None:
    if base_language(lang) == "zh" and not tokenized:
        raise InputError("Split Chinese text into words first, and pass --tokenized.")
    return MeCab() if base_language(lang) == "ja" and not tokenized else None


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
    masking = analysis.Masking.of(listed=listed, segmenter=_word_finder(src, tokenized), **options)
    made_by = {"masked": src, "from": data, "words": listed, **options}
    masking(Corpus.read(data, [src, tgt]), src).write(out, made_by=made_by, force=force)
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
    corpus, outputs = Corpus.read(data, [lang, HIDDEN]), analysis.read_output(hypotheses)
    length = aligned_length({hypotheses: outputs, f"{data}.{lang}": corpus[lang]})
    found = analysis.masked_accuracy(
        outputs[:length],
        corpus[lang][:length],
        corpus[HIDDEN][:length],
        analysis.read_lexicon(lexicon) if lexicon else analysis.default_lexicon(lang),
        _word_finder(lang, tokenized),
    )
    figures = (
        f"Strict {found.strict:.1%}, relaxed {found.relaxed:.1%}, " if found.n else "Undefined, "
    )
    skipped = f"{found.skipped:,} more have no listed form in their reference."
    show(as_json, asdict(found), f"{figures}on {found.n:,} masked words. {skipped}")
