"""Regenerating the papers' results into a folder, without replacing anything of the user's."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path

from bsbandit_env.benchmarks.papers.exhibits import Exhibit
from bsbandit_env.benchmarks.report.files import replacing, require_writable
from bsbandit_env.support.progress import progress

#: Each section is a module of this package, whose `exhibits()` yields its results. These are its files beside its page.
SECTIONS = {
    "geometric": ("table-1.csv",),
    "uniform": ("figure-1.csv", "figure-1.png"),
    "exponential": ("worked-example.csv", "figure-2.csv", "figure-2.png"),
    "note": ("theorem-1.csv", "theorem-2.csv", "theorem-2.png", "theorem-3.csv", "cases.csv"),
}
_SECONDS = {"geometric": 4, "uniform": 1, "exponential": 6, "note": 5}  # roughly, for the progress bar
#: Lists the SHA-256 hash of every file that was written to the folder.
CHECKSUMS = ".bsbandit-checksums"


def regenerate(out: str | os.PathLike[str], sections: Iterable[str] = ()) -> list[Exhibit]:
    """Write the papers' results to a folder: a Markdown page for each section, with its CSV and PNG files.

    Args:
        out: The folder. A file in it is replaced only if this function wrote it and it has not changed since.
        sections: Some of "geometric", "uniform", "exponential" and "note"; all by default.

    Returns:
        The results, in order.

    Raises:
        ValueError: A section is unknown, or a file cannot be written or is in the way. Nothing has then been written.
    """
    folder = Path(out)
    chosen = dict.fromkeys([name.strip().lower() for name in sections] or SECTIONS)
    for name in chosen:
        if name not in SECTIONS:
            raise ValueError(f"there is no section {name!r}; use any of {', '.join(SECTIONS)}")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{out} is a file; give the name of a folder")
    for name in chosen:
        for file in (f"{name}.md", *SECTIONS[name]):
            require_writable(folder / file, ours=partial(_is_listed, folder / CHECKSUMS))
    require_writable(folder / CHECKSUMS)

    made: list[Exhibit] = []
    with progress("Regenerating the papers' results", sum(_SECONDS[name] for name in chosen)) as work:
        for name in chosen:
            with work.part(_SECONDS[name]), progress(None, len(SECTIONS[name])) as advance:
                made += _write_section(folder, name, advance)
    return made


def _write_section(folder: Path, name: str, advance: Callable[[float], None]) -> list[Exhibit]:
    exhibits = {}
    for exhibit in import_module(f"{__package__}.{name}").exhibits():
        exhibits[exhibit.name] = exhibit
        advance(1)
    for file in SECTIONS[name]:
        _write(folder / file, exhibits[Path(file).stem].save)
    _write(folder / f"{name}.md", partial(_write_page, exhibits.values()))
    return list(exhibits.values())


def _checksum(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).hexdigest().encode()


def _is_listed(checksums: Path, file: Path) -> bool:
    return checksums.is_file() and _checksum(file) in checksums.read_bytes().split()


def _write(file: Path, save: Callable[[Path], None]) -> None:
    """The file is listed before it takes its place, so that an interruption leaves none of ours unlisted."""
    checksums = file.with_name(CHECKSUMS)
    with replacing(file) as draft:
        save(draft)
        if not _is_listed(checksums, draft):
            with checksums.open("ab") as listing:
                listing.write(_checksum(draft) + b"\n")


def _write_page(exhibits: Iterable[Exhibit], file: Path) -> None:
    blocks = []
    for exhibit in exhibits:
        blocks.append(exhibit.to_markdown())
        if exhibit.figure:
            blocks.append(f"![{exhibit.subject}]({exhibit.name}.png)\n")
    file.write_text("\n".join(blocks), encoding="utf-8")
