"""Finding, checking and opening images."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import PIL.ImageOps

from labelquorum.common.progress import track
from labelquorum.data.items import Image
from labelquorum.data.limits import MAX_PIXELS
from labelquorum.errors import refuse
from labelquorum.storage.written import is_result

SUFFIXES = {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic"}


def find_images(folder: Path) -> list[str]:
    """Return the images at any depth, relative to `folder`, but no hidden file and no result."""
    found = []
    for path in folder.rglob("*"):
        if path.suffix.lower() in SUFFIXES and not path.is_dir():
            name = path.relative_to(folder)
            if not is_result(name) and not any(part.startswith(".") for part in name.parts):
                found.append(name.as_posix())
    return sorted(found)


def content_of(image: Image) -> bytes:
    return image if isinstance(image, bytes) else Path(image).read_bytes()


def open_image(image: Image, side: int = 256) -> PIL.Image.Image:
    """Return the image upright, in RGB and on white. A JPEG is decoded just for `side`."""
    with (
        warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning),
        PIL.Image.open(io.BytesIO(content_of(image))) as stored,
    ):
        if stored.width * stored.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        stored.draft(None, (2 * side, 2 * side))
        picture = PIL.ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        picture = PIL.Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = PIL.Image.new("RGBA", picture.size, "white")
        picture = PIL.Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")


def as_images(cells: pd.Series, ids: Sequence[object], folder: Path, where: str) -> list[Image]:
    """Return a column of bytes, or of paths from `folder`, as images. Each is decoded to check."""
    images, unreadable = [], []
    for row in track(range(len(cells)), "checking images"):
        cell = cells.iloc[row]
        if isinstance(cell, dict):  # as Hugging Face data sets store them
            cell = cell.get("bytes") or cell.get("path")
        images.append(
            cell if isinstance(cell, bytes) else str((folder / str(cell).strip()).absolute())
        )
        try:
            open_image(images[-1], side=16)
        except OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError:
            unreadable.append(cell if isinstance(cell, str) else f"id {ids[row]}")
    refuse(unreadable, where, f"images are missing, damaged or over {MAX_PIXELS:,} pixels")
    return images


def thumbnail(image: Image, side: int) -> bytes:
    """Return a JPEG file of the whole image, whose longer side has `side` pixels."""
    file = io.BytesIO()
    PIL.ImageOps.contain(open_image(image, side), (side, side)).save(file, "JPEG")
    return file.getvalue()
