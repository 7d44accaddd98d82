"""What runs and pruning may delete, on results of a few bytes."""

import json
import shutil
import zipfile

import fsspec
import pytest

from labelquorum.errors import InputError
from labelquorum.readers.images import find_images
from labelquorum.storage.prune import prune, prune_cache
from labelquorum.storage.runs import Runs
from labelquorum.storage.written import MANIFEST, files_in

BLANK, ANSWERED = b"\xef\xbb\xbfid,label\r\n1,\r\n", b"id;label\r\n1;caf\xe9\r\n"
ENTRIES = {
    "review": "08_reporting/review.csv/{}/review.csv",
    "sources": "08_reporting/sources.csv/{}/sources.csv",
    "labelled_original": "07_model_output/labelled_original/{}/labelled_original/labels.csv",
    "item_map": "08_reporting/item_map.png/{}/item_map.png",
}


def version(number):
    return f"2027-01-01T00.00.{number:02}.000Z"


def write(path, content=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def run(out, number, manifest=True):
    """Publish as a run does. Version 0.2 wrote no manifest."""
    runs, name = Runs(str(out)), version(number)
    runs.check()
    paths = [write(runs.folder / entry.format(name), BLANK) for entry in ENTRIES.values()]
    results = {path.name: path for path in paths if path.suffix == ".csv"}
    with runs.locked():
        folder = runs.finish(name, dict.fromkeys(ENTRIES, name), results, {"number": number})
    if not manifest:
        (folder / MANIFEST).unlink()
    return folder


def contents(folder):
    return {name: path.read_bytes() for name, path in files_in(folder).items()}


def left_of(number, out):
    return {name for name in files_in(out) if f"/{version(number)}/" in name}


@pytest.mark.parametrize("manifest", [True, False])
def test_pruning_leaves_nothing_of_an_untouched_run(tmp_path, manifest):
    for number in range(3):
        run(tmp_path, number, manifest)
    write(tmp_path / f"runs/.{version(3)}/labels.parquet")
    kept = left_of(1, tmp_path) | left_of(2, tmp_path)
    assert prune(str(tmp_path), 2) > 0
    assert set(files_in(tmp_path)) == kept | {".lock"}
    assert not list(tmp_path.rglob(version(0)))
    assert not (tmp_path / "latest/filled_in").exists()


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize(
    "place",
    [
        "runs/{}/review.csv",
        "runs/{}/sources.csv",
        "runs/{}/labels.csv",
        "runs/{}/labels.xlsx",
        "runs/{}/comparison.csv",
        "runs/{}/notes/todo.md",
        "runs/notes.txt",
        "08_reporting/review.csv/{}/review.csv",
        "08_reporting/review.csv/{}/review.xlsx",
        "02_intermediate/companies.csv/{}/companies.csv",
        f"stages/{'x' * 64}.json",
        ".latest-{}",
        "running/0.jpg",
    ],
)
def test_a_file_that_a_person_added_or_changed_outlasts_runs_and_pruning(tmp_path, place, manifest):
    run(tmp_path, 0, manifest)
    mine = write(tmp_path / place.format(version(0)), ANSWERED)
    for number in (1, 2):
        run(tmp_path, number)
        prune(str(tmp_path), 1)
    assert mine.read_bytes() == ANSWERED
    assert not (tmp_path / f"runs/{version(0)}/metrics.json").exists()
    assert Runs(str(tmp_path)).finished() == [version(2)]


def test_pruning_follows_no_link_out_of_the_folder(tmp_path):
    elsewhere = run(tmp_path / "other", 0)
    before = contents(tmp_path / "other")
    run(tmp_path / "out", 1)
    run(tmp_path / "out", 2)
    (tmp_path / f"out/runs/{version(0)}").symlink_to(elsewhere)
    (tmp_path / f"out/runs/{version(1)}/link").symlink_to(elsewhere)
    prune(str(tmp_path / "out"), 1)
    assert contents(tmp_path / "other") == before


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("name", ["review.csv", "review.xlsx", "Ann's answers.ods"])
def test_a_filled_in_review_stays_in_latest(tmp_path, name, manifest):
    first = run(tmp_path, 0, manifest)
    write(tmp_path / "latest" / name, b"half done")
    write(tmp_path / "latest/~$review.xlsx", b"Excel's lock")
    run(tmp_path, 1)
    write(first / name, ANSWERED)
    run(tmp_path, 2)
    expected = {f"{version(0)}-{name}": ANSWERED}
    assert contents(tmp_path / "latest/filled_in") == expected
    shutil.rmtree(first)
    for number in (3, 4):
        run(tmp_path, number)
        prune(str(tmp_path), 1)
    assert contents(tmp_path / "latest/filled_in") == expected


def test_a_copy_that_is_filled_in_further_is_kept_too(tmp_path):
    write(run(tmp_path, 0) / "review.csv", b"half done")
    (copy,) = (run(tmp_path, 1) / "filled_in").iterdir()
    write(copy, ANSWERED)
    run(tmp_path, 2)
    prune(str(tmp_path), 1)
    assert set(contents(tmp_path / "latest/filled_in").values()) == {b"half done", ANSWERED}


def unzipped(out, link):
    """Return a copy of `out` whose `latest` is as one of the zip programs leaves it."""
    copy, target = out.with_name("copy"), (out / "latest").readlink()
    with zipfile.ZipFile(out.with_suffix(".zip"), "w") as archive:
        for name, path in files_in(out).items():
            archive.write(path, name)
        archive.extractall(copy)
    (copy / ".lock").unlink()
    if link == "file":
        (copy / "latest").write_text(str(target))
    elif link == "folder":
        shutil.copytree(out / target, copy / "latest")
    elif link == "empty folder":
        (copy / "latest").mkdir()
    return copy


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("link", ["lost", "file", "folder", "empty folder"])
def test_an_out_that_went_through_a_zip_file(tmp_path, link, manifest):
    run(tmp_path / "out", 0, manifest)
    run(tmp_path / "out", 1, manifest)
    out = unzipped(tmp_path / "out", link)
    prune(str(out), 1)
    assert not left_of(0, out)
    for named in (out, out / "latest"):
        with fsspec.open(Runs(str(named)).latest("metrics.json")) as file:
            assert json.load(file) == {"number": 1}

    write(Runs(str(out)).latest_folder() / "review.csv", ANSWERED)
    newest = run(out, 2)
    prune(str(out), 1)
    assert (out / "latest").resolve() == newest
    assert list(contents(newest / "filled_in").values()) == [ANSWERED]
    assert list(out.rglob("metrics.json")) == [newest / "metrics.json"]


@pytest.mark.parametrize("mine", ["file", "folder", "link"])
def test_a_users_own_latest_is_refused(tmp_path, mine):
    if mine == "link":
        (tmp_path / "latest").symlink_to(write(tmp_path / "march/0.jpg").parent)
    else:
        write(tmp_path / ("latest" if mine == "file" else "latest/0.jpg"))
    with pytest.raises(InputError, match="latest is in the way"):
        run(tmp_path, 0)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path))
    store = fsspec.filesystem("memory")
    yield store
    store.rm("/bucket", recursive=True)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_remote_out_keeps_what_people_put_there(store, manifest):
    out, first = "memory://bucket/out", f"/bucket/out/runs/{version(0)}"
    run(out, 0)
    if not manifest:
        store.rm([f"{first}/{MANIFEST}", f"{first}/labels.csv"])
    mine = {f"{first}/review.csv": ANSWERED, f"{first}/notes.md": b"mine"}
    store.pipe(mine)
    run(out, 1)
    run(out, 2)
    assert prune(out, 1) > 0
    assert {name: store.cat(name) for name in store.find(first)} == mine
    assert not store.find(f"/bucket/out/runs/{version(1)}")
    assert store.cat(Runs(out).latest(f"filled_in/{version(0)}-review.csv")) == ANSWERED


def test_a_users_remote_latest_is_not_overwritten(store):
    store.pipe("/bucket/out/latest", b"mine")
    with pytest.raises(InputError, match="latest is in the way"):
        run("memory://bucket/out", 0)


def test_pruning_the_cache_removes_only_what_is_ours(store, tmp_path):
    working = run("memory://bucket/out", 0)
    write(tmp_path / f"{'a' * 32}.sqlite")
    mine = ["mine.sqlite", f"{'z' * 32}.sqlite", f"{'a' * 32}.sqlite.bak", f"remote/{'z' * 32}/a"]
    mine.append(f"{working.relative_to(tmp_path)}/review.csv")
    for name in mine:
        write(tmp_path / name)
    prune_cache()
    assert set(files_in(tmp_path)) == set(mine)


def test_no_result_is_taken_for_an_image(tmp_path):
    photos = ["08_reporting/a.png", "results/a.png", "running/a.jpg", "runs/2027/a.jpg"]
    for name in [*photos, "mlruns/1/abc/artifacts/plot.png"]:
        write(tmp_path / name)
    for out in (tmp_path, tmp_path / "results", tmp_path / "another/out"):
        write(run(out, 0) / "screenshot.png")
    assert find_images(tmp_path) == photos
