"""The user's own spreadsheet, kept so that it can be handed back with the labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelquorum.readers.formats import DELIMITED, suffix_of
from labelquorum.readers.tables import Dialect, Table, parse_table


@dataclass(frozen=True)
class Original:
    """The file that held the items."""

    suffix: str | None  # None where the items did not come as a spreadsheet
    content: np.ndarray  # the file's bytes
    dialect: Dialect
    item_of_row: np.ndarray | None = None  # where an item has several rows, as in some exports

    @classmethod
    def of(
        cls, path: Path | None, dialect: Dialect, item_of_row: np.ndarray | None = None
    ) -> Original:
        """Keep the file at `path` if it is CSV, TSV or xlsx, and nothing otherwise."""
        if path and path.is_file() and suffix_of(path) in (*DELIMITED, ".xlsx"):
            return cls(suffix_of(path), np.fromfile(path, np.uint8), dialect, item_of_row)
        return cls(None, np.zeros(0, np.uint8), dialect)

    def table(self) -> Table:
        """Read the file as the run read it."""
        return parse_table(self.content.tobytes(), f"items{self.suffix}", self.dialect)
