"""The files that we write: their formats, and a way that never leaves one half written."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PICTURES = (".png", ".svg", ".pdf")
REPORTS = (".html", ".csv", ".json", ".md", *PICTURES)


def ending(path: str | os.PathLike[str], known: tuple[str, ...]) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise ValueError(f"the name {os.fspath(path)!r} gives no format; end it in one of {', '.join(known)}")
    return suffix


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft with the same name to write to. It takes the place of `path` if the block ends without error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give the name of a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder) / target.name
        yield draft
        if target.exists():
            # A file that its owner made private stays so.
            shutil.copymode(target, draft)
        draft.replace(target)
