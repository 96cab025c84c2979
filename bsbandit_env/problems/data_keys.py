"""The tables of a problem file that name a data file: [data], and [contexts]."""

import logging
from collections.abc import Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from bsbandit_env.data.blame import blaming
from bsbandit_env.data.columns import Columns, CovariateColumns
from bsbandit_env.data.patients import Patients
from bsbandit_env.models.contexts.covariates import with_strata
from bsbandit_env.models.contexts.prior import AnyContexts, Contexts
from bsbandit_env.problems.tables import FileTable, Number, tidy
from bsbandit_env.support.progress import plain


def _log_notes(file: str, notes: Sequence[str]) -> None:
    """Only reports show a problem's notes, and rows that were left out must not go unsaid."""
    if notes:
        logging.getLogger(__name__).warning(plain(f"{file}: {' '.join(notes)}"))


class _DataFile(FileTable):
    """The keys of [data] that are not options for reading it."""

    file: str
    median: Number | None = None
    sample_size: Number | None = None

    def read(self, folder: Path, unit: str | None) -> Patients:
        """The patients, in the problem's `unit` if it has one."""
        # Reading tables needs pandas, which is slow to import.
        from bsbandit_env.data.reader import read_patients

        options = self.model_dump(exclude=set(_DataFile.model_fields))
        options["unit"] = options["unit"] or unit
        patients = read_patients(folder / self.file, Columns(**options)).in_unit(unit)
        _log_notes(self.file, patients.notes)
        return patients


_COLUMN_KEYS: dict[str, Any] = {
    one.name: (one.type, Field(... if one.default is MISSING else one.default, strict=one.type is bool or None))
    for one in fields(Columns)
}
if TYPE_CHECKING:
    DataKeys = _DataFile
else:
    DataKeys = create_model("DataKeys", __base__=_DataFile, **_COLUMN_KEYS)


class _CovariateFile(FileTable):
    """A [contexts] table that names a data file, whose rows are the contexts."""

    file: str
    covariates: list[str] = Field(default_factory=list)
    strata: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    sd: Any = 0.5
    interactions: Any = True
    standardise: Any = True

    def read(self, folder: Path) -> AnyContexts:
        # Reading tables needs pandas, which is slow to import.
        from bsbandit_env.data.covariates import read_file

        if not self.covariates and self.strata is None:
            raise ValueError("name the columns of the file that tell patients apart, with covariates or strata")
        columns = CovariateColumns(self.covariates, self.strata, self.decimal, self.sheet)
        covariates, strata, notes = read_file(folder / self.file, columns)
        _log_notes(self.file, notes)
        table = with_strata(covariates, strata)
        return Contexts.linear(table, self.sd, self.interactions, strata=strata, standardise=self.standardise)


def read_contexts(given: dict[str, Any], folder: Path) -> AnyContexts:
    """The contexts that a [contexts] table lists, or whose file it names.

    Args:
        given: The table.
        folder: Where the path of a file starts.

    Raises:
        ValueError: If a key or the file is not valid.
    """
    with blaming("contexts"):
        given = tidy(given)
        return _CovariateFile.checked(given).read(folder) if "file" in given else Contexts.load(given)
