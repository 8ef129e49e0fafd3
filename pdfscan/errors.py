"""The two failures that reach users as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A configuration, file or upstream artifact cannot be used. Exit status 2."""


class StageError(Exception):
    """The input was acceptable but the work failed. Exit status 1."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the file or key that was being handled in front of an input error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
