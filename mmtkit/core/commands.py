"""What every command shares: the same flags, and errors without a traceback."""

import errno
import logging
import sys
from collections import UserDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pkgutil import resolve_name
from traceback import clear_frames
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from mmtkit.core.errors import Interrupted, MmtkitError
from mmtkit.core.hardware import passive_waits
from mmtkit.core.memory import is_out_of_memory, memory_remedy
from mmtkit.core.outputs import StrPath, claim_file

F = TypeVar("F", bound=Callable[..., Any])


class _Notices(logging.Handler):
    """Looks up standard error each time, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class LazyCommands(UserDict[str, Any]):
    """A group's commands, each given as `module:function` and imported when it is asked for."""

    def __getitem__(self, name: str) -> click.Command:
        return resolve_name(self.data[name])


class Group(click.Group):
    """Shows the library's log messages, and turns its errors into an exit status."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        logger, handler = logging.getLogger("mmtkit"), _Notices()
        level = logger.level
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            with passive_waits():
                return super().main(*args, help_option_names=["-h", "--help"], **kwargs)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MmtkitError as error:
            clear_frames(error.__traceback__)  # ends a progress bar that a generator holds open
            raise click.ClickException(str(error)) from error
        except OSError as error:
            clear_frames(error.__traceback__)
            if error.errno == errno.EPIPE:  # click ends quietly when a reader such as head leaves
                raise
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += " Make room and run the command again: what was complete is kept."
            raise click.ClickException(message) from error
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            clear_frames(error.__traceback__)
            raise click.ClickException(memory_remedy(error)) from error
        except Interrupted as stop:
            click.echo(str(stop), err=True)
            ctx.exit(128 + stop.signal_number)


def check_text_output(output: str, force: bool, *inputs: StrPath | None) -> None:
    """Check `-o` before the work starts, and hold it until the command ends."""
    paths = ["/dev/stdin" if path == "-" else path for path in inputs if path]  # it may be a file
    click.get_current_context().with_resource(claim_file(output, force=force, inputs=paths))


@contextmanager
def only_errors_from(name: str) -> Iterator[None]:
    """Keep the notices of a part of the library from the user."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def is_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source not in (None, ParameterSource.DEFAULT)


def refuse_unused(when: str, *names: str) -> None:
    """An option that would change nothing is refused, since its user expects a change."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in names and is_given(parameter.name):
            raise click.UsageError(f"{parameter.opts[-1]} has no effect {when}. Leave it out.")


def shows_progress(output: str) -> bool:
    """A bar would garble results that go to the same terminal."""
    return output != "-" or not sys.stdout.isatty()


def option_group(*options: Callable[[F], F]) -> Callable[[F], F]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _parse_shard(
    _context: click.Context, _parameter: click.Parameter, text: str
) -> tuple[int, int]:
    try:
        number, count = map(int, text.split("/"))
    except ValueError:
        raise click.BadParameter("write it as I/N, such as 2/8.") from None
    return number, count


def out_option(metavar: str) -> Callable[[F], F]:
    """The `-o` of a command whose result is not text."""
    return click.option("-o", "--output", "out", required=True, metavar=metavar, help="The result.")


def count_option(flag: str, default: int, help: str, *, least: int = 1) -> Callable[[F], F]:
    kind = click.IntRange(min=least)
    return click.option(flag, type=kind, default=default, show_default=True, metavar="N", help=help)


data_option = click.option("--data", required=True, metavar="PREFIX", help="The corpus to read.")
images_option = click.option("--images", metavar="LIST", help="Each line's picture, one a line.")
shard_option = click.option(
    "--shard", default="1/1", callback=_parse_shard, metavar="I/N", help="Do one part."
)
input_option = click.option(
    "-i", "--input", "source", default="-", metavar="FILE", help="Default: standard input."
)
output_option = click.option(
    "-o", "--output", default="-", metavar="FILE", help="Default: standard output."
)
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = count_option("--seed", 1, "Of all random choices.", least=0)
device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:N or mps."
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(min=1),
    help="Processes that segment a large file. Default: one for each core, up to 8.",
)
features_option = click.option(
    "--features",
    "stores",
    multiple=True,
    metavar="STORE",
    help="The image features, for a model that reads them. Several stores count as one.",
)
image_dir_option = click.option(
    "--image-dir", metavar="DIR", help="A folder of pictures, in place of --features."
)
user_module_option = click.option(
    "--user-module",
    "user_modules",
    multiple=True,
    metavar="MODULE",
    help="A module that the model may import its own architecture or segmenter from.",
)
loading_options = option_group(features_option, image_dir_option, user_module_option, device_option)
language_options = option_group(
    click.option("--src", metavar="LANG", help="For hf:NAME: the language to translate from."),
    click.option("--tgt", metavar="LANG", help="For hf:NAME: the language to translate into."),
)
# With `loading_options`, these are the arguments of `models.cli.opening.open_translator`.
translator_options = option_group(
    click.option(
        "--rerank",
        metavar="MATCHER",
        help="Let the picture choose among the model's candidates: siglip2.",
    ),
    click.option(
        "--rerank-weight",
        type=float,
        metavar="W",
        help="With --rerank: how much the picture counts.",
    ),
    click.option(
        "--lexicon",
        metavar="FILE",
        help="With --rerank: also choose among this dictionary's senses. "
        "A table of word pairs, or a dictd .index.",
    ),
    click.option(
        "--guidance",
        type=float,
        metavar="G",
        help="For visual-adapters: 0 is the base model, and above 1 the picture counts more.",
    ),
    click.option(
        "--prompt",
        metavar="TEXT",
        help="For a vision-language model: what it is asked. {text} is the sentence, and {src} "
        "and {tgt} are the languages.",
    ),
)
TRANSLATOR_OPTIONS = ("rerank", "rerank_weight", "lexicon", "guidance", "prompt")
SEARCH_OPTIONS = ("beam", "length_penalty", "exact", "no_repeat", "sample", "temperature", "top_k")
search_options = option_group(
    click.option("--beam", type=int, help="Default: the model's own."),
    click.option(
        "--length-penalty", type=float, help="Scores are divided by length to this power."
    ),
    click.option(
        "--exact", is_flag=True, default=None, help="Take no shortcuts in the search. It is slower."
    ),
    click.option(
        "--no-repeat",
        type=click.IntRange(min=0),
        metavar="N",
        help="Write no run of N tokens twice in a line.",
    ),
    click.option("--sample", is_flag=True, default=None, help="Draw each token; use no beam."),
    click.option("--temperature", type=float, help="Of sampling; below 1 is more cautious."),
    click.option("--top-k", type=int, help="Sample among the likeliest so many tokens."),
    seed_option,
)
