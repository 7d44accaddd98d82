import io

import PIL.Image
import pytest

from labelquorum.data.limits import MAX_CLASSES, MAX_TEXT
from labelquorum.errors import InputError


def votes(n_sources, n_classes):
    rows = range(max(n_sources, n_classes))
    return {
        "items.csv": "x\n" + "\n".join(map(str, rows)),
        "votes.csv": "id,source,label\n"
        + "\n".join(f"{k},{k % n_sources},{k % n_classes}" for k in rows),
    }


def huge_image():
    PIL.Image.new("1", (14_000, 12_600)).save(file := io.BytesIO(), "PNG")
    return {"a.png": file.getvalue()}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: votes(1, MAX_CLASSES + 1), "the limit is 2,000 classes"),
        (lambda: votes(201, 1000), "201 sources; 1000 classes allow 200"),
        (lambda: {"items.csv": f"text\nshort\n{'x' * MAX_TEXT}y"}, r"characters \(1: '1'\)"),
        (huge_image, "over 175,000,000 pixels"),
    ],
)
def test_past_a_limit_the_refusal_says_which(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files())
