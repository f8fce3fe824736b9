"""The one exception that is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or setting is wrong. The message names the cause and the cure."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    spelt = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), spelt, n=1):
        return f"Did you mean '{spelt[nearest[0]]}'?"
    return f"Known: {', '.join(spelt.values()) or 'none'}."
