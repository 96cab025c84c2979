"""Saying where in a user's input a fault lies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bsbandit_env.support.limits import TooLargeError


@contextmanager
def blaming(place: str | os.PathLike[str]) -> Iterator[None]:
    """Put a place before the message of a `ValueError` from this block, unless the message starts with it.

    Args:
        place: The path of a file, or a key in one.

    Raises:
        ValueError: With the longer message. A `TooLargeError` stays one.
    """
    try:
        yield
    except ValueError as error:
        if str(error).startswith((f"{place} ", f"{place}:")):
            raise
        kind = TooLargeError if isinstance(error, TooLargeError) else ValueError
        raise kind(f"{place}: {error}") from None
