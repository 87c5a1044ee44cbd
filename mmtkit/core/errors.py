"""Errors that a user can mend. Commands print them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_LISTED = 60


class MmtkitError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(MmtkitError, ValueError):
    """A file, argument or setting that cannot be used."""


class Diverged(MmtkitError):
    """A training whose loss is no longer finite."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, after its state was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    listed = ", ".join(choices[:_MAX_LISTED])
    if len(choices) > _MAX_LISTED:
        listed += " and more"
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listed}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Say which file, or part of a config, an error comes from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
