"""The user's own spreadsheet, kept so that it can be handed back with the labels."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelquorum.readers.tables import Dialect, Table, read_table


@dataclass(frozen=True)
class Original:
    suffix: str | None  # None where the items did not come as a spreadsheet
    content: np.ndarray  # the file's bytes
    dialect: Dialect

    @classmethod
    def of(cls, path: Path | None, dialect: Dialect) -> "Original":
        if path and (suffix := path.suffix.lower()) in (".csv", ".tsv", ".xlsx"):
            return cls(suffix, np.fromfile(path, np.uint8), dialect)
        return cls(None, np.zeros(0, np.uint8), dialect)

    def table(self) -> Table:
        with tempfile.TemporaryDirectory() as folder:
            self.content.tofile(path := Path(folder) / f"items{self.suffix}")
            return read_table(path, self.dialect)
