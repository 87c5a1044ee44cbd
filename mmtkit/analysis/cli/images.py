"""The commands that probe a model's use of the image."""

import json
import operator
from collections.abc import Sequence
from dataclasses import asdict
from functools import reduce
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from mmtkit import analysis
from mmtkit.analysis.cli.options import check_table, load_model, model_options, show
from mmtkit.analysis.files import read_score_files
from mmtkit.analysis.given_scores import measure_files
from mmtkit.analysis.incongruence import DEFAULT_SHUFFLES
from mmtkit.core.commands import (
    TRANSLATOR_OPTIONS,
    check_text_output,
    data_option,
    force_option,
    input_option,
    json_option,
    output_option,
    refuse_unused,
    seed_option,
)
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.prefixes import file_ending
from mmtkit.core.protocols import Inspector
from mmtkit.core.sequences import chunks

if TYPE_CHECKING:
    from mmtkit.models.cli.opening import LoadedTranslator


def _read_checked(
    model: "LoadedTranslator", prefixes: Sequence[str], languages: Sequence[str]
) -> Corpus:
    """The corpora as one, with their image names made ids, and their faults named by line."""
    parts = []
    for prefix in prefixes:
        corpus = Corpus.read(prefix, languages)
        texts = {lang: corpus[lang] for lang in languages}
        for lang, lines in texts.items():
            name = f"{corpus.name}.{file_ending(prefix, lang)}"
            model.check_lengths(lines, name, target=lang != model.src)
        if model.uses_images:
            needed = corpus.filled_rows([model.src])
            images = list(corpus.image_ids(model.require_store(), needed))
        else:
            images = corpus[IMAGES]
        parts.append(Corpus.from_columns(texts, images))
    return reduce(operator.add, parts)


@click.command("image-use")
@click.argument("folder", metavar="[MODEL]", required=False)
@click.option("--data", "prefixes", multiple=True, metavar="PREFIX", help="Several count as one.")
@model_options
@click.option(
    "--shuffles",
    type=click.IntRange(1, 100),
    default=DEFAULT_SHUFFLES,
    show_default=True,
    help="How many lists of wrong images.",
)
@click.option("--scores-right", metavar="FILE", help="Without MODEL: scores with the right images.")
@click.option("--scores-wrong", multiple=True, metavar="FILE", help="Scores with one shuffle.")
@click.option("--table", metavar="FILE", help="Write each sentence's result, as .md, .tex or .csv.")
@force_option
@seed_option
@json_option
def image_use(
    folder: str | None,
    prefixes: Sequence[str],
    shuffles: int,
    scores_right: str | None,
    scores_wrong: Sequence[str],
    table: str | None,
    force: bool,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether a model does better with the right image than with a wrong one.

    \b
    mmtkit analysis image-use model --data data/test --features store
    """
    if folder and prefixes and not (scores_right or scores_wrong):
        check_table(table, force)
        model = load_model(folder, **options)
        corpus = _read_checked(model, prefixes, [model.src, model.tgt])
        result = analysis.image_use(
            model, corpus, metric=model.bleu(), shuffles=shuffles, seed=seed
        )
        if table:
            analysis.sentence_use_table(result).write(table)
        show(as_json, result.summary(), analysis.image_use_table({folder: [result]}))
    elif scores_right and scores_wrong and not folder:
        refuse_unused("on files of scores", "prefixes", "shuffles", "table", "seed", *options)
        measured = measure_files(read_score_files(scores_right, *scores_wrong))
        sign = 1 if measured[0].score.higher_is_better else -1
        found = analysis.awareness(*([sign * value for value in m.sentences] for m in measured))
        show(as_json, asdict(found), f"Awareness {found.awareness:.4f}, p = {found.p_value:.2g}")
    else:
        raise click.UsageError("Give MODEL and --data, or --scores-right and --scores-wrong.")


@click.command("shuffle-images")
@input_option
@output_option
@seed_option
@force_option
def shuffle_images(source: str, output: str, seed: int, force: bool) -> None:
    """Give each line of an image list a wrong image, to probe another toolkit's model.

    \b
    mmtkit analysis shuffle-images -i test.images -o wrong.images --seed 2
    """
    check_text_output(output, force, source)
    names = list(read_lines(source))
    write_lines(output, analysis.wrong_images(names, np.random.default_rng(seed)))


@click.command()
@click.argument("folder", metavar="MODEL")
@data_option
@model_options
@output_option
@force_option
def inspect(folder: str, data: str, output: str, force: bool, **options: Any) -> None:
    """Write each token's gate value and attention over regions, one JSON object a line.

    \b
    mmtkit analysis inspect model --data data/test --features store -o test.jsonl
    """
    refuse_unused("on gates and attention", *TRANSLATOR_OPTIONS)
    model = load_model(folder, **options)
    if not isinstance(model, Inspector):
        raise InputError(
            f"{folder} shows no gates or attention over regions. "
            "To test whether it looks at the picture, use mmtkit analysis image-use."
        )
    check_text_output(output, force, f"{data}.{file_ending(data, model.src)}", f"{data}.{IMAGES}")
    corpus = _read_checked(model, [data], [model.src])
    blocks = zip(*(chunks(corpus.column(name), 1000) for name in (model.src, IMAGES)), strict=True)
    write_lines(
        output,
        (
            json.dumps(vars(found), default=np.ndarray.tolist, ensure_ascii=False)
            for block in blocks
            for found in model.inspect(*block)
        ),
    )
