"""Numbers as a reader expects them."""

import pandas as pd


def percent(share: float | None, digits: int = 0) -> str:
    """Return a share in percent, but never round it to all or to none. A missing one is empty."""
    if share is None or pd.isna(share):
        return ""
    step = 10.0 ** -(digits + 2)
    if 0 < share < step / 2:
        return f"<{step:.{digits}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{digits}%}"
    return f"{share:.{digits}%}"


def counted(count: int, noun: str) -> str:
    """Return "1 item" or "1,200 items"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
