"""The command, `kedro run`, the estimator and `compare` are one fit."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from project import QUICK, Results

from labelquorum import QuorumClassifier

ROOT = Path(__file__).parents[2]
RULES = """
- {name: ball, label: sport, keywords: [goal, match, comet]}
- {name: meal, label: food, keywords: [soup, bread]}
"""


@pytest.fixture(scope="module")
def table(project):
    """Texts of few words each, so that a different fit would give different labels."""
    (texts, truth), names = planted.texts(60), np.array([*planted.TOPICS])
    rows = np.arange(len(texts))
    table = pd.DataFrame(
        {
            "ticket": [f"t{row}" for row in rows],
            "text": [" ".join(text.split()[:3]) for text in texts],
            "ann": names[planted.flipped(truth, 0.4, 0)],
            "bob": names[planted.flipped(truth, 0.5, 1)],
            "early": np.where(rows % 20 == 0, names[truth], None),
            "late": np.where(rows % 20 == 1, names[truth], None),
            "answer": names[planted.flipped(truth, 0.2, 2)],
        }
    )
    table.to_csv(project.folder / "tickets.csv", index=False)
    (project.folder / "rules.yml").write_text(RULES)
    return table


@pytest.fixture(scope="module")
def encoder(tiny_bert):
    return tiny_bert()


@pytest.fixture(scope="module")
def flags(table, encoder):
    return [
        *["--id", "ticket", "--votes", "ann", "--votes", "bob", "--rules", "rules.yml"],
        *["--gold", "early", "--gold", "late", "--holdout", "0.3", "--truth", "answer"],
        *["--encoder", encoder],
    ]


@pytest.fixture(scope="module")
def command(project, flags):
    return project.run("command", *flags, data="tickets.csv")


def probabilities(labels):
    return labels.filter(regex="^p_").to_numpy()


def test_the_estimator(project, table, encoder, command):
    model = QuorumClassifier(
        rules=project.folder / "rules.yml",
        holdout=0.3,
        encoder=encoder,
        idnc={"min_steps": 40},
        ccnc={"min_steps": 80},
    ).fit(table.text, table[["ann", "bob"]], gold=table[["early", "late"]])
    assert model.labels_.tolist() == command.labels.label.tolist()
    assert model.label_distributions_ == pytest.approx(probabilities(command.labels), abs=1e-4)


def test_kedro_run(project, encoder, command):
    folder = project.folder
    parameters = f"data={folder}/tickets.csv,out={folder}/kedro,rules={folder}/rules.yml,{QUICK},"
    parameters += f"id=ticket,votes=ann+bob,gold=early+late,holdout=0.3,encoder={encoder}"
    (folder / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text())
    (folder / "conf").symlink_to(ROOT / "conf")
    (folder / "src").mkdir()
    kedro = Path(sys.executable).with_name("kedro")
    subprocess.run([kedro, "run", "--params", parameters], cwd=folder, check=True)
    labels = Results(folder / "kedro/latest", "").labels
    assert labels.label.tolist() == command.labels.label.tolist()
    assert probabilities(labels) == pytest.approx(probabilities(command.labels), abs=1e-4)


def test_compare(project, flags, command):
    """It writes no labels, so the command's own labels are its truth."""
    command.labels[["id", "label"]].to_csv(project.folder / "own.csv", index=False)
    flags = ["own.csv" if flag == "answer" else flag for flag in flags]
    pd.read_csv(project.folder / "tickets.csv").drop(columns="answer").to_csv(
        project.folder / "bare.csv", index=False
    )
    options = ["--holdout", "0.3", "--methods", "quorum", "--seeds", "1", "--params", QUICK]
    result = project.invoke("compare", "bare.csv", *flags, *options)
    assert result.exit_code == 0, result.output
    assert pd.read_csv(project.folder / "comparison/latest/comparison.csv").accuracy[0] == 1


def test_scoring_and_loading_the_run_give_its_held_out_labels(project, table, command):
    held = command.labels[command.labels.held_out]
    table.loc[held.index, ["ticket", "text"]].to_parquet(
        project.folder / "batch.parquet", index=False
    )
    scored = project.score("batch.parquet", "command").labels
    assert scored[["id", "label"]].to_numpy().tolist() == held[["id", "label"]].to_numpy().tolist()
    loaded = QuorumClassifier.load(project.folder / "command")
    assert loaded.predict(table.text[held.index]).tolist() == held.label.tolist()
