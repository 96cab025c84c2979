"""From dicts and TOML files to the arguments of `Problem`. `schema` holds the keys."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bsbandit_env.data.blame import blaming
from bsbandit_env.problems.schema import FORMAT_VERSION, ProblemFile
from bsbandit_env.problems.tables import tidy
from bsbandit_env.support.limits import MAX_FILE_BYTES
from bsbandit_env.support.text_files import read_text


def arguments_from_dict(data: Mapping[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Read a problem's dict.

    Args:
        data: What `Problem.to_dict` gives, or what a problem file holds.
        folder: Where the path of a data file starts.

    Returns:
        The keyword arguments of `Problem`.

    Raises:
        ValueError: If a key is unknown, missing or of the wrong type, or the format is a later one.

    Example:
        >>> sorted(arguments_from_dict({"horizon": 5, "Follow-up": 9, "arms": [{"median": 3, "sample_size": 1}] * 2}))
        ['arms', 'discounts', 'follow_up']
    """
    _refuse_huge_integers(data)
    version = tidy(data).get("version", FORMAT_VERSION)
    if isinstance(version, int) and version != FORMAT_VERSION:
        raise ValueError(f"the problem has format version {version!r}, not {FORMAT_VERSION}; upgrade bsbandit-env")
    return ProblemFile.checked(data).arguments(folder)


def arguments_from_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keyword arguments of `Problem` that a problem file describes.

    Raises:
        ValueError: As `read_toml` and `arguments_from_dict` do, with the file's name.
    """
    data = read_toml(path)
    with blaming(Path(path)):
        return arguments_from_dict({"name": Path(path).stem} | data, Path(path).parent)


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What a TOML file holds, with the keys of its top level in their one spelling.

    Raises:
        ValueError: If it is not valid TOML in UTF-8.
        TooLargeError: If it is past the limit for a problem file.
    """
    text = read_text(path, MAX_FILE_BYTES, "problem file")
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{Path(path)} is not valid TOML: {error}{_point_at(text, str(error))}") from None
    with blaming(Path(path)):
        _refuse_huge_integers(data)
        return dict(tidy(data))


def _refuse_huge_integers(data: Any, key: Any = None) -> None:
    """TOML's integers have 64 bits, but tomllib reads any, even those too large to be floats."""
    if isinstance(data, Mapping):
        for name, item in data.items():
            _refuse_huge_integers(item, name)
    elif isinstance(data, list):
        for item in data:
            _refuse_huge_integers(item, key)
    elif isinstance(data, int) and not -(2**63) <= data < 2**63:
        raise ValueError(f"{key} is a whole number of over 18 digits; write it with an exponent, as in 1e20")


def _point_at(text: str, complaint: str) -> str:
    """The line that tomllib complains of, with what is invisible in it spelled out."""
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1 if place else -1].rstrip("\r")
    if not line:
        return ""
    if re.search(r"\d,\d|;", line):
        return f", in {line!r:.80}; write decimals with a point, and lists with commas"
    return f", in {line!r:.80}; a line is key = value, with text in quotes, or a comment after #"
