"""The sources from best to worst, by the one measure that the run has of them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from labelquorum.reporting.wording import percent

ENOUGH_VOTES = 20  # to be called the best or the worst


@dataclass(frozen=True)
class Ranking:
    """`table` is `sources.csv` with `votes`, `score` and `ranked`. The sources that are not ranked,
    as they have too few votes to judge, come last."""

    table: pd.DataFrame
    measure: str  # "accuracy" against the truth, "estimated accuracy" or mere "agreement"

    @classmethod
    def of(cls, sources: pd.DataFrame, scores: dict[str, Any]) -> Ranking:
        by_truth, n_fitted = scores.get("fitted", {}).get("sources"), scores["fitted_items"]
        table = sources.assign(votes=(sources["coverage"] * n_fitted).round().astype(int))
        judged = table["votes"]
        if by_truth:
            accuracy = {name: found["accuracy"] for name, found in by_truth.items()}
            measure, table["score"] = "accuracy", table["source"].map(accuracy)
            judged = judged * scores["checked_items"] / n_fitted
        else:
            has_gold = table["accuracy_lower"].notna().any()
            measure = "estimated accuracy" if has_gold else "agreement"
            table["score"] = table["estimated_accuracy"]
        table["ranked"] = table["score"].notna() & (judged >= min(ENOUGH_VOTES, judged.max()))
        order = ["ranked", "score", "votes"]
        return cls(table.sort_values(order, ascending=False, ignore_index=True), measure)

    def extremes(self) -> str | None:
        """Return a sentence on the best and the worst source, if any two differ."""
        ranked = self.table[self.table["ranked"]]
        if ranked["score"].nunique() < 2:
            return None
        best, worst = (
            f"{row.source} ({percent(row.score, 1)})" for row in ranked.iloc[[0, -1]].itertuples()
        )
        measure = "agreement with the final labels" if self.measure == "agreement" else self.measure
        return f"By {measure}, the best source is {best} and the worst is {worst}."
