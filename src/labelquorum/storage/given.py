"""The gold that the runs of an `out` were given, and the rows that their reviews asked about.

Each run hands all of it on to the next, so that neither pruning nor a deleted file loses any.
"""

from pathlib import Path

import pandas as pd

GIVEN = "given.parquet"  # in a run's folder
RUN = "run"  # the column that holds the version of the last run that had a row
COLUMNS_GIVEN = ["id", "fingerprint", "label", "use", "why", "place"]


def hand_on(earlier: Path | None, own: Path, run: str, target: Path) -> None:
    """Write the rows of the `earlier` run and this run's `own`, which replace those on the same
    item."""
    parts = [pd.read_parquet(earlier)] if earlier else []
    rows = pd.concat([*parts, pd.read_parquet(own).assign(**{RUN: run})], ignore_index=True)
    # A review's blank row says that it was asked, and must not replace the answer to it.
    keys = rows[["id", "fingerprint", "place"]].assign(is_blank=rows["label"].isna())
    rows[~keys.duplicated(keep="last")].to_parquet(target, index=False)
