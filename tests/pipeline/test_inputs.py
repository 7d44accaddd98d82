"""Each kind of input, through the command."""

import numpy as np
import pandas as pd
import planted
import scipy.sparse as sp

HOSTILE = ["=1+1", "<script>alert(1)</script>", "a/../b"]


def test_a_graph(project):
    attributes, edges, truth = planted.graph()
    (folder := project.folder / "graph").mkdir()
    pd.DataFrame({"id": range(300), "answer": truth}).to_csv(folder / "items.csv", index=False)
    pd.DataFrame(np.transpose(edges.nonzero()), columns=["source", "target"]).to_parquet(
        folder / "edges.parquet"
    )
    sp.save_npz(folder / "features.npz", sp.csr_array(attributes))
    results = project.run(
        "graph-out", "--classes", "3", "--holdout", "0.25", "--truth", "answer", data="graph"
    )
    assert results.metrics["accuracy"] > 0.95
    assert results.csv("sources").coverage.tolist() == [1] * 4


def test_a_folder_of_images(project, tiny_vit):
    images, truth = planted.images()
    (project.folder / "pictures/inner").mkdir(parents=True)
    for k, content in enumerate(images):
        (project.folder / f"pictures/inner/{k:02}.png").write_bytes(content)
    results = project.run(
        "pictures-out",
        "--classes",
        "3",
        "--encoder",
        tiny_vit,
        "--sources",
        "kmeans,cc",
        data="pictures",
    )
    assert results.labels.id[0] == "inner/00.png"
    assert planted.matched_accuracy(results.labels.label, truth) > 0.9
    assert (results.folder / "report.html").read_text().count("data:image/jpeg") >= 3 * 5


def test_a_spreadsheet_of_texts_comes_back_with_its_columns_and_described_clusters(
    project, tiny_bert
):
    texts, truth = planted.texts()
    sheet = pd.DataFrame({"Comment": texts, "label": "mine", "Account": 10**18 + 1}).astype(
        {"Account": str}
    )
    sheet.to_excel(project.folder / "sheet.xlsx", index=False, sheet_name="Data")
    results = project.run(
        "sheet-out",
        "--classes",
        "3",
        "--text",
        "comment",
        "--encoder",
        tiny_bert(),
        data="sheet.xlsx",
    )
    back = pd.read_excel(results.folder / "labels.xlsx", dtype={"Account": str})
    pd.testing.assert_frame_equal(back[list(sheet)], sheet)
    assert planted.matched_accuracy(back.quorum_label, truth) > 0.95
    topics = [set(words.split()) for words in planted.TOPICS.values()]
    assert all(
        any(set(words.split(", ")) <= topic for topic in topics)
        for words in results.csv("classes").words
    )


def test_users_text_stays_text_and_review_comes_back_as_gold(project):
    truth = pd.factorize(project.truth.label)[0]
    names = np.array(HOSTILE)
    votes = {name: names[planted.flipped(truth, 0.35, k)] for k, name in enumerate(HOSTILE)}
    table = project.items.assign(id="=" + project.items.id, **votes)
    (project.folder / "votes.csv").write_text(table[["id", *HOSTILE]].to_csv(index=False))
    table.drop(columns=HOSTILE).to_csv(
        project.folder / "voted.csv", index=False, sep=";", decimal=","
    )
    before = project.run("voted", "--votes", "votes.csv", data="voted.csv")

    assert set(before.labels.label) == set(HOSTILE)
    assert "<script>" not in (before.folder / "report.html").read_text()
    for path in before.folder.glob("*.csv"):
        cells = pd.read_csv(
            path, sep=";" if path.stem == "labels" else ",", header=None, dtype=str
        ).fillna("")
        assert not cells.stack().str.startswith("=").any(), path
    assert sum(key.startswith("gamma.") for key in project.tracked_runs()[1][0].data.metrics) == 3

    review = before.csv("review").head(30)
    rows = pd.Index("'" + table.id).get_indexer(review.id)
    wrong_votes = review.majority_vote.str.lstrip("'") != names[truth[rows]]
    assert wrong_votes.mean() > 0.6
    review.assign(label=names[truth[rows]]).to_csv(project.folder / "gold.csv", index=False)
    after = project.run("voted", "--votes", "votes.csv", "--gold", "gold.csv", data="voted.csv")
    assert (after.labels.label[rows] == names[truth[rows]]).all()
    assert not set(after.csv("review").id) & set(review.id)


def test_a_review_finds_its_rows_after_one_is_added(project):
    truth = project.truth.label.to_numpy()
    table = project.items.drop(columns="id").assign(a=np.roll(truth, 20))
    table.to_csv(project.folder / "bare.csv", index=False)
    review = project.run("bare", "--votes", "a", data="bare.csv").csv("review").head(40)
    rows = review.id.astype(int).to_numpy()
    for name, part in (("one.csv", slice(20)), ("two.csv", slice(20, None))):
        review.assign(label=truth[rows])[part].to_csv(project.folder / name, index=False)
    pd.concat([table[:1].assign(f0=9.5), table]).to_csv(project.folder / "bare.csv", index=False)
    options = ["--votes", "a", "--gold", "one.csv", "--gold", "two.csv"]
    after = project.run("bare", *options, data="bare.csv")
    assert after.labels.label[rows + 1].tolist() == truth[rows].tolist()
    assert not set(after.csv("review").id.astype(int)) & set(rows + 1)


def test_an_export_comes_back_with_the_label_on_each_of_its_rows(project):
    rows = project.items.assign(answer=project.truth.label)
    export = pd.concat([rows.assign(annotator=name) for name in ("ann", "bob")])
    export.to_csv(project.folder / "export.csv", index=False)
    results = project.run("export", data="export.csv")
    assert results.labels.id.tolist() == project.items.id.tolist()
    assert results.csv("sources").source.tolist() == ["ann", "bob"]
    assert results.csv("labels").label.tolist() == results.labels.label.tolist() * 2


def test_a_second_file_never_replaces_the_first_in_silence(project):
    result = project.invoke("run", "input", "--out", "x", "--rules", "a.yml", "--rules", "b.yml")
    assert "--rules takes one value" in result.output
