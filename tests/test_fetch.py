"""The conversions of benchmarks/fetch.py, on small files in each set's own format."""

import codecs
import importlib.util
import io
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
import scipy.sparse as sp
from sklearn.utils import Bunch

from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items
from labelquorum.readers.labelled import read_truth
from labelquorum.readers.options import InputOptions

spec = importlib.util.spec_from_file_location(
    "fetch", Path(__file__).parents[1] / "benchmarks/fetch.py"
)
spec.loader.exec_module(fetch := importlib.util.module_from_spec(spec))


@pytest.fixture
def convert(tmp_path):
    def convert(function, *arguments):
        function(*arguments, tmp_path / "set", tmp_path)
        folder = Folder(InputOptions(data=str(tmp_path / "set")))
        return read_items(folder), read_truth(folder).label.tolist()

    return convert


def test_planetoid(convert, tmp_path, monkeypatch):
    (raw := tmp_path / "raw").mkdir()
    monkeypatch.setattr(fetch, "PLANETOID", str(raw))
    x, y = sp.csr_matrix(np.eye(600, dtype=np.float32)), np.eye(3)[np.arange(600) % 3]
    test = [599, 597, 598]  # the test rows are stored out of order
    parts = {"x": x[:9], "y": y[:9], "allx": x[:597], "ally": y[:597], "tx": x[test], "ty": y[test]}
    for name, part in (parts | {"graph": {0: [599], 599: [0]}}).items():
        (raw / f"ind.cora.{name}").write_bytes(pickle.dumps(part))
    (raw / "ind.cora.test.index").write_text("".join(f"{row}\n" for row in test))
    items, truth = convert(fetch.planetoid, "Cora")
    assert np.array_equal(items.vectors.toarray(), np.eye(600))
    assert np.transpose(items.edges.nonzero()).tolist() == [[0, 599], [599, 0]]
    assert truth == [str(row % 3) for row in range(600)]


def test_images_on_the_hub(convert, tmp_path):
    images, labels = planted.images(2)
    table = pd.DataFrame(
        {"img": [{"bytes": one, "path": None} for one in images], "coarse_label": labels}
    )
    table[:2].to_parquet(tmp_path / "test-0.parquet")
    table[2:].to_parquet(tmp_path / "train-0.parquet")
    items, truth = convert(fetch.hub_images, f"{tmp_path}/*.parquet", "img", "coarse_label")
    assert (items.images, truth) == (images, [*map(str, labels)])


def test_amazon(convert, tmp_path):
    reviews = {"label": [1, 0], "title": ["Good", "Bad"], "content": ["Works.", "Broke."]}
    pd.DataFrame(reviews).to_parquet(tmp_path / "test-0.parquet")
    items, truth = convert(fetch.amazon, f"{tmp_path}/test-*.parquet")
    assert dict(zip(items.texts, truth, strict=True)) == {
        "Good\nWorks.": "positive",
        "Bad\nBroke.": "negative",
    }


def test_snippets(convert, tmp_path):
    with tarfile.open(path := tmp_path / "snippets.tar.gz", "w:gz") as archive:
        for name, content in {
            "test.txt": b"goal cup sports\r\n",
            "train.txt": b"caf\xe9 menu business\n\n",
        }.items():
            member = tarfile.TarInfo(f"data-web-snippets/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    items, truth = convert(fetch.snippets, str(path))
    assert (items.texts, truth) == (["café menu", "goal cup"], ["business", "sports"])


def test_newsgroups_from_scikit_learns_own_cache(convert, tmp_path):
    def part(text, label):
        return Bunch(
            data=[text], target=[label], filenames=["1"], target_names=["sci.space", "rec.autos"]
        )

    cache = pickle.dumps({"train": part("orbit", 0), "test": part("brakes", 1)})
    (tmp_path / "20news-bydate_py3.pkz").write_bytes(codecs.encode(cache, "zlib_codec"))
    items, truth = convert(fetch.newsgroups)
    assert dict(zip(items.texts, truth, strict=True)) == {
        "orbit": "sci.space",
        "brakes": "rec.autos",
    }
