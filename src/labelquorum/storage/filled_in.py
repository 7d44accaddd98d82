"""Finds the reviews that people filled in where they lie, among the results of earlier runs."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from labelquorum.storage.remote import download, reaching, scratch
from labelquorum.storage.written import MANIFEST, RUN_NAME, VERSIONS, digest, files_in, is_untouched

FILLED_IN = "filled_in"  # in a run's folder: copies of what was filled in before that run
SPREADSHEETS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
MAX_BYTES = 5 * 2**20  # a larger table is taken for a review only if its name says so


def find_filled_in(runs: Path) -> dict[str, Path]:
    """Return each spreadsheet that a person saved or changed in a run's folder under `runs`.

    A key is the file's name in `latest/filled_in`, which starts with the version of its run.
    """
    found: dict[str, Path] = {}
    copies: dict[str, Path] = {}
    for run in sorted(runs.glob("*")):
        if not RUN_NAME.fullmatch(run.name):
            continue
        if (run / "metrics.json").exists():
            copies = {}  # the newest results have every copy that the user has not removed
        for name, path in files_in(run).items():
            if not _may_be_review(path.name, path.stat().st_size):
                continue
            short = name.removeprefix(f"{FILLED_IN}/").replace("/", "-")
            if not is_untouched(run, name):
                found[f"{run.name}-{short}"] = path
            elif name.startswith(f"{FILLED_IN}/"):
                copies[short] = path  # it stands in if the original is gone
    by_content: dict[str, tuple[str, Path]] = {}  # a zip file may have doubled a run's folder
    for name, path in (copies | found).items():
        with suppress(OSError):  # a file that cannot be read now is found by the next run
            by_content.setdefault(digest(path), (name, path))
    return dict(sorted(by_content.values()))


def fetch_reviews(out: str) -> Path:
    """Download what `find_filled_in` needs of a remote `out`, and return that copy of `runs`."""
    runs = scratch() / "runs"
    with reaching(out) as (store, path):
        wanted = []
        for file, about in store.find(f"{path}/runs", detail=True).items():
            name = PurePosixPath(file).name
            if name in (MANIFEST, VERSIONS, "metrics.json") or _may_be_review(name, about["size"]):
                wanted.append(file)
        download(store, wanted, f"{path}/runs", runs)
    return runs


def _may_be_review(name: str, size: int) -> bool:
    name = name.lower()
    is_lock = name.startswith(("~$", "."))  # Excel and LibreOffice put one beside an open file
    return name.endswith(SPREADSHEETS) and not is_lock and (size < MAX_BYTES or "review" in name)
