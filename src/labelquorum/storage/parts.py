"""A Parquet file that is read a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Parts:
    """A Parquet file that may not fit in memory."""

    path: Path

    def __len__(self) -> int:
        return pq.read_metadata(self.path).num_rows

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with pq.ParquetFile(self.path) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group).to_pandas()

    def whole(self) -> pd.DataFrame:
        return pd.read_parquet(self.path)
