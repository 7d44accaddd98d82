"""A raw table with rules on its columns, through the command, scoring and a request."""

import numpy as np
import pandas as pd

from labelquorum.model import Model
from labelquorum.scoring.batch import Scorer
from labelquorum.scoring.serving import label_request

RULES = """
- {name: paying, label: stay, column: plan, one_of: [pro, team]}
- {name: idle, label: leave, all: [{column: visits, below: 6}, {column: plan, equals: free}]}
- {name: silent, label: leave, column: replies, equals: no}
"""


def customers(n, seed):
    rng = np.random.default_rng(seed)
    stays = rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(n) + 5000,
            "plan": np.where(stays & (rng.random(n) < 0.7), rng.choice(["pro", "team"], n), "free"),
            "visits": np.where(rng.random(n) < 0.1, np.nan, rng.poisson(3 + 12 * stays)),
            "replies": stays ^ (rng.random(n) < 0.05),
            "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "churned": ~stays,
            "t": np.where(stays, "stay", "leave"),
        }
    )


def test_a_raw_table_is_fitted_scored_and_served(project):
    fitted = customers(300, 0)
    fitted.to_csv(project.folder / "customers.csv", index=False)
    (project.folder / "churn.yml").write_text(RULES)
    options = ["--rules", "churn.yml", "--truth", "t", "--holdout", "0.2"]
    run = project.run("churn", *options, data="customers.csv")
    assert (run.labels.label == fitted.t).mean() > 0.9
    assert "churned (copies of the truth)" in " ".join(run.metrics["input"])

    batch = fitted[run.labels.held_out].drop(columns=["customer_id", "churned", "t"])
    expected = run.labels[run.labels.held_out].confidence.tolist()
    batch.iloc[:, ::-1].to_parquet(project.folder / "batch.parquet")
    scored = project.score("batch.parquet", "churn").labels
    assert np.allclose(scored.confidence, expected, atol=1e-4)

    scorer = Scorer(Model.load(project.folder / "churn"))
    request = [{"plan": "enterprise", "visits": 15, "replies": "yes", "joined": None}]
    assert label_request(scorer, request).label.tolist() == ["stay"]
