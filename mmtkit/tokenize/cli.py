"""`mmtkit tokenize`."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from mmtkit.core.commands import (
    Group,
    check_text_output,
    force_option,
    input_option,
    option_group,
    out_option,
    output_option,
    shows_progress,
    user_module_option,
    workers_option,
)
from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.model_names import is_hub_name, local_name
from mmtkit.core.progress import track
from mmtkit.core.protocols import Segmenter
from mmtkit.core.text import words
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.parallel import map_lines, segment_lines
from mmtkit.tokenize.pipeline import Pipeline
from mmtkit.tokenize.sentence_piece import SentencePiece
from mmtkit.tokenize.steps import STEP_FORMS

logger = logging.getLogger(__name__)

pipeline_options = option_group(
    click.option(
        "-s",
        "--step",
        "steps",
        multiple=True,
        metavar="STEP",
        help=f"One of: {STEP_FORMS}.",
    ),
    click.option("--model", metavar="MODEL", help="Use this model's steps, in place of -s."),
    click.option("--lang", metavar="LANG", help="With --model: the language of the text."),
    user_module_option,
    click.option(
        "--protect", multiple=True, metavar="TOKEN", help="A tag or mask that no step may change."
    ),
    input_option,
    output_option,
    workers_option,
    force_option,
)
files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")


@click.group(cls=Group)
def main() -> None:
    """Split text into tokens, and join them again."""


@main.command()
@pipeline_options
def apply(source: str, output: str, workers: int | None, force: bool, **choice: Any) -> None:
    """Segment each line with the steps, in order, or as a model does.

    A token that the model's vocabulary lacks is written <unk>.

    \b
    mmtkit tokenize apply -s moses:de -s bpe:codes -i train.de -o train.bpe.de
    mmtkit tokenize apply --model model --lang de -i test.de
    """
    check_text_output(output, force, source, *_files_of(choice["steps"], choice["model"]))
    lines = segment_lines(_segmenter(**choice), read_lines(source), workers)
    write_lines(output, track(lines, "Segmenting", show=shows_progress(output)))


@main.command()
@pipeline_options
def undo(source: str, output: str, workers: int | None, force: bool, **choice: Any) -> None:
    """Undo the same steps, in reverse. Here `bpe` needs no codes.

    \b
    mmtkit tokenize undo -s moses:de -s bpe -i output.bpe.de
    """
    check_text_output(output, force, source, *_files_of(choice["steps"], choice["model"]))
    choice["steps"] = [Bpe() if step == "bpe" else step for step in choice["steps"]]
    lines = map_lines(partial(_join, _segmenter(**choice)), read_lines(source), workers)
    write_lines(output, track(lines, "Joining", show=shows_progress(output)))


def _segmenter(
    steps: Sequence[Segmenter | str],
    protect: Sequence[str],
    model: str | None,
    lang: str | None,
    user_modules: Sequence[str],
) -> Segmenter:
    if is_hub_name(model := local_name(model)):
        raise InputError(
            f"{model} takes raw text, and splits it with a tokenizer of its own. "
            "To see its tokens, load that with transformers.AutoTokenizer."
        )
    if model and lang and not (steps or protect):
        from mmtkit import models

        return models.load_segmenter(model, lang, user_modules=user_modules)
    if model or lang or user_modules or not steps:
        raise click.UsageError(
            "Give either -s STEP, perhaps with --protect, or --model with --lang."
        )
    return Pipeline(steps, protect)


def _join(segmenter: Segmenter, line: str) -> str:
    return segmenter.join(words(line))


@main.command("learn-bpe")
@files_argument
@click.option("--merges", type=click.IntRange(min=0), required=True, help="The most to learn.")
@output_option
@force_option
def learn_bpe(files: Sequence[str], merges: int, output: str, force: bool) -> None:
    """Learn BPE codes from files of words. Files in two languages give joint codes.

    \b
    mmtkit tokenize learn-bpe train.tok.en train.tok.de --merges 10000 -o codes
    """
    check_text_output(output, force, *files)
    bpe = Bpe.learn(_all_lines(files), merges)
    if merges and not bpe.merges:
        raise InputError(
            f"Too little text in {', '.join(files)} to learn from: no pair of letters occurs twice."
        )
    if len(bpe.merges) < merges:
        logger.info("Learned %d merges: no further pair occurs twice.", len(bpe.merges))
    bpe.save(output)


@main.command()
@click.argument("codes")
@files_argument
@click.option(
    "--min-count", type=click.IntRange(min=1), required=True, help="How often a word must occur."
)
@output_option
@force_option
def adapt(codes: str, files: Sequence[str], min_count: int, output: str, force: bool) -> None:
    """Keep whole the frequent words of a new domain. All others split as before.

    The files hold words, split as they will be before BPE.

    \b
    mmtkit tokenize adapt general.codes train.tok.en --min-count 20 -o adapted.codes
    """
    check_text_output(output, force, codes, *files)
    general = Bpe.load(codes)
    adapted = general.adapt(_all_lines(files), min_count)
    logger.info("%d more words stay whole.", len(adapted.whole_words - general.whole_words))
    adapted.save(output)


@main.command("learn-sentencepiece")
@files_argument
@click.option("--size", type=click.IntRange(min=1), required=True, help="The most pieces.")
@out_option("MODEL")
@force_option
def learn_sentencepiece(files: Sequence[str], size: int, out: str, force: bool) -> None:
    """Learn a SentencePiece unigram model from raw text.

    \b
    mmtkit tokenize learn-sentencepiece train.en train.ja --size 8000 -o pieces.model
    """
    check_text_output(out, force, *files)
    SentencePiece.learn(_all_lines(files), size).save(out)


def _files_of(steps: Sequence[str], model: str | None) -> list[str]:
    """Those that an output must not replace."""
    patterns = ["model.*", "*.vocabulary.json", "*.segmenter/*"] if model else []
    saved = [str(path) for pattern in patterns for path in Path(model or "").glob(pattern)]
    return saved + [step.partition(":")[2] for step in steps]


def _all_lines(files: Sequence[str]) -> Iterator[str]:
    return track((line for file in files for line in read_lines(file)), "Reading")
