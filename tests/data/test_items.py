import io

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import scipy.sparse as sp

from labelquorum.errors import InputError
from labelquorum.readers.images import open_image

IDS, TEXTS = ["007", "1234567890123456789", "x"], ["NA", 'café, "naïve"; 東京\nline two', ""]
TABLE = pd.DataFrame({"id": IDS, "text": TEXTS})


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("items.parquet", TABLE.to_parquet()),
        ("items.parquet", TABLE.set_index("id").to_parquet()),
        ("items.jsonl", TABLE.to_json(orient="records", lines=True)),
        ("items.xlsx", saved(lambda file: TABLE.to_excel(file, index=False, startrow=2))),
        ("items.tsv", TABLE.to_csv(sep="\t", index=False)),
        ("items.csv", TABLE.to_csv()),
        ("Items.CSV", "\ufeff" + TABLE.to_csv(index=False).replace("\n", "\r\n")),
        ("items.csv", "Reviews;\n\n" + TABLE.to_csv(sep=";", index=False) + ";\n  \n;\n"),
        ("items.csv", TABLE.rename(columns={"id": " ID", "text": "Text "}).to_csv(index=False)),
    ],
)
def test_every_format_gives_the_same_items(read, name, content):
    ids, items, _ = read({name: content}, classes=2)
    assert (ids, items.texts) == (IDS, TEXTS)


def test_another_encoding_is_named_and_can_be_set(read):
    files = {"items.csv": "text\ncafé\nthé\n".encode("cp1252")}
    with pytest.raises(InputError, match="set encoding="):
        read(files, classes=2)
    assert read(files, classes=2, encoding="cp1252")[1].texts == ["café", "thé"]


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1.5,2\n-3,4.25\n",
        "a;b\n1,5;2\n-3;4,25\n",
        "a;b\n1.5;2\n-3;4.25\n",
        ",a,label,b,Target,split\n0,1.5,7,2,1,train\n1,-3,8,4.25,0,train\n",
        "Unnamed: 0,a,b,y\n0,1.5,2,1\n1,-3,4.25,0\n",
    ],
)
def test_numeric_columns_without_labels_or_indices(read, content):
    assert read({"items.csv": content}, classes=2)[1].vectors.tolist() == [[1.5, 2], [-3, 4.25]]


def test_graph_with_sparse_attributes_and_ids_across_formats(read):
    files = {
        "items.parquet": pd.DataFrame({"id": [30, 10, 20]}).to_parquet(),
        "edges.csv": "source,target\n30,10.0\n10,30\n20,20\n",
        "features.npz": saved(lambda file: sp.save_npz(file, sp.eye_array(3).tocoo())),
    }
    _, items, _ = read(files, classes=2)
    assert items.kind == "graph"
    assert items.edges.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert np.array_equal(items.vectors.toarray(), np.eye(3))


def test_holdout_follows_the_seed_and_a_split_column_wins(read):
    numbers = {"items.csv": "a\n" + "\n".join(map(str, range(100)))}
    first, again, other = (
        read(numbers, classes=2, holdout=0.25, seed=s)[1].held_out for s in (0, 0, 1)
    )
    assert first.sum() == 25
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    split = {"items.csv": "a,split\n1,train\n2,Test\n3,\n4,valid\n"}
    assert read(split, classes=2, holdout=0.5)[1].held_out.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no items table"),
        ({"items.csv": ""}, "is empty"),
        ({"items.csv": "id,text\n"}, "no rows"),
        ({"items.parquet": "not parquet"}, "cannot be read"),
        ({"items.csv": "a\n1\n2\n", "items.tsv": "a\n1\n2\n"}, "keep one"),
        ({"items.csv": "id,text\n1,a\n1,b\n"}, r"more than once \(1: '1'\)"),
        ({"items.csv": "id,text\n1,a\n,b\n"}, "no id"),
        ({"items.csv": "id,text\n1,a\n2,b, c\n3,d\n"}, "more cells than the header"),
        ({"items.csv": 'id,text\n1,"a\n2,b\n'}, "cannot be read"),
        ({"items.csv": "text,Text\na,b\nc,d\n"}, "share a name"),
        ({"items.csv": "1.5,2\n3,4\n5,6\n"}, "Add a header"),
        ({"items.csv": "a;b\n1.234;1\n2,5;2\n"}, "thousands"),
        ({"items.csv": "id,a,b\np,1,\nq,inf,2\nr,1,1\n"}, r"infinite features \(1: 'q'\)"),
        ({"items.csv": "a,split\n1,train\n2,tset\n"}, "'tset'"),
        ({"items.csv": "id,a,b\n1,1,2\n2,2,2\n3,4,1\nTotal,7,5\n"}, "total of the others"),
        ({"items.csv": "id,text\n1,\n2, \n"}, "every text is empty"),
        ({"items.csv": "a\n1\n"}, "more classes"),
        ({"items.csv": "id\n1\n2\n"}, "no text, image or column"),
        (
            {"items.csv": "a\n1\n2\n", "edges.csv": "source,target\n0,9\n"},
            r"no item's id \(1: '9'\)",
        ),
        (
            {"items.csv": "id\n1\n2\n", "features.npy": saved(lambda f: np.save(f, np.eye(3)))},
            "3 rows",
        ),
        ({"items.csv": "id\n1\n2\n", "features.npy": "junk"}, "not one array"),
        ({"items.csv": "image\nmissing.png\nalso.png\n"}, "missing.png"),
        ({"a.png": "junk", "b.png": "junk"}, r"damaged.*'a.png'"),
    ],
)
def test_bad_items_are_named(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files, classes=2)


def picture():
    pixels = np.full((20, 30, 3), 255, np.uint8)
    pixels[:10, :15] = 90
    return PIL.Image.fromarray(pixels)


def rotated(file):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    picture().rotate(90, expand=True).save(file, "JPEG", exif=exif, quality=98)


def transparent(file):
    pixels = np.zeros((20, 30, 4), np.uint8)
    pixels[:10, :15] = (90, 90, 90, 255)
    PIL.Image.fromarray(pixels).save(file, "PNG")


@pytest.mark.parametrize(
    "write",
    [
        lambda file: picture().convert("L").save(file, "PNG"),
        lambda file: picture().convert("CMYK").save(file, "JPEG", quality=98),
        lambda file: picture().convert("P", palette=1).save(file, "GIF"),
        lambda file: PIL.Image.fromarray(np.array(picture())[..., 0] * np.uint16(257)).save(
            file, "PNG"
        ),
        rotated,
        transparent,
    ],
)
def test_image_modes_look_the_same(write):
    assert np.abs(np.array(open_image(saved(write)), float) - np.array(picture())).mean() < 2


def test_images_as_a_folder_as_paths_and_as_bytes(read, tmp_path):
    content = saved(lambda file: picture().save(file, "PNG"))
    ids, items, _ = read({"a.png": content, "b.PNG": content, "._a.png": "junk"}, classes=2)
    assert ids == ["a.png", "b.PNG"]
    assert read({"items.csv": "image\na.png\nb.PNG\n"}, classes=2)[1].images == items.images
    (tmp_path / "items.csv").unlink()
    table = pd.DataFrame({"image": [content] * 2}).to_parquet()
    assert read({"items.parquet": table}, classes=2)[1].images == [content] * 2
