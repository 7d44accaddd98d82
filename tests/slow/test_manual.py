"""The notebooks, and the README's examples as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import planted
import pytest
from nbclient import NotebookClient
from servers import BIN

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run(path, tmp_path):
    notebook = NotebookClient(
        nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")


def test_the_readmes_commands(tmp_path):
    """All but `make`, which runs this test. The planted truth fills in the review."""
    (texts, truth), names = planted.texts(), pd.Series([*planted.TOPICS])
    pd.DataFrame({"body": texts}).to_csv(tmp_path / "posts.csv", index=False)
    pd.DataFrame({"body": ["a rocket in orbit"]}).to_csv(tmp_path / "new_posts.csv", index=False)
    commands = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    for command in (command for command in commands if not command.startswith("make")):
        if "--gold results" in command:
            review = pd.read_excel(
                (sheet := tmp_path / "results/latest/review.xlsx"), engine="calamine"
            )
            review.assign(label=names[truth[review.id]].to_numpy()).to_excel(sheet, index=False)
        path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
        options = {"cwd": tmp_path, "env": os.environ | path, "stderr": subprocess.STDOUT}
        output = subprocess.check_output(command, shell=True, text=True, **options)
        assert output.splitlines()[-1].startswith("Results: ")
    scored = pd.read_csv(tmp_path / "scored/latest/labels.csv")
    assert scored[["label", "label_set"]].to_numpy().tolist() == [["space", "space"]]


def test_the_guides_commands(tmp_path):
    (texts, truth), names = planted.texts(), np.array([*planted.TOPICS])
    wrong = [names[planted.flipped(truth, 0.15, seed)] for seed in range(3)]
    posts = pd.DataFrame(
        {"body": texts, "checked": np.where(np.arange(300) < 20, names[truth], None)}
    )
    posts = posts.assign(small_model=wrong[0], large_model=wrong[1], old_label=wrong[2])
    answers = [pd.DataFrame({"worker": f"w{k}", "label": one}) for k, one in enumerate(wrong)]
    pd.concat(answers).to_csv(tmp_path / "answers.csv", index_label="id")
    (tmp_path / "rules.yml").write_text(blocks("docs/guide.md", "yaml")[0])
    for block in blocks("docs/guide.md", "sh")[:-1]:  # the README's test has the review
        given = [name for name in posts if name in block]
        posts[given].to_csv(tmp_path / "posts.csv", index=False)
        path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
        subprocess.run(block, shell=True, cwd=tmp_path, env=os.environ | path, check=True)
        labels = pd.read_csv(tmp_path / "results/latest/labels.csv").label
        assert planted.matched_accuracy(labels, truth) > 0.88, (
            block
        )  # stray words mislead the rules


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/uncertainty.md", "docs/review.md"]
)
def test_python_examples(page):
    given = """
import numpy as np, planted
X, y = planted.blobs([60] * 7)
votes = np.stack([planted.flipped(y, 0.2, seed) for seed in range(3)], 1)
(X, X_gold, X_new), y_gold = np.split(X, [300, 400]), y[300:400]
votes, gold = votes[:300], np.where(np.arange(300) < 20, y[:300], -1)
"""
    examples = blocks(page, "python")
    assert examples
    subprocess.run(
        [sys.executable, "-c", "\n".join([given, *examples])], cwd=ROOT / "tests", check=True
    )
