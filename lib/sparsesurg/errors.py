"""The one exception that is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

MISREAD = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)


class InputError(Exception):
    """A file or setting is wrong. The message names the cause and the cure."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    spelt = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), spelt, n=1):
        return f"Did you mean '{spelt[nearest[0]]}'?"
    return f"Known: {', '.join(spelt.values()) or 'none'}."


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Write a fault down and go on, so that all of them can be told at once."""
    try:
        yield
    except InputError as error:
        problems.extend(str(error).splitlines())


def refuse(problems: Iterable[str]) -> None:
    """Raise the problems, if there are any, each on one line."""
    if lines := dict.fromkeys(problems):
        raise InputError("\n".join(lines))


@contextmanager
def blaming(item: str) -> Iterator[None]:
    """While importing: whatever goes wrong in reading a file is that file's fault."""
    try:
        yield
    except (*MISREAD, OSError, BadZipFile, ParseError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        stop = "" if str(reason).endswith((".", "?")) else "."
        raise InputError(f"{item}: {reason}{stop} Nothing was imported.") from error
