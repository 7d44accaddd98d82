import pytest

from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items
from labelquorum.readers.opinions import read_opinions
from labelquorum.readers.options import InputOptions


@pytest.fixture
def read(tmp_path):
    """Writes `files` into a folder and ingests it."""

    def read(files, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        folder = Folder(InputOptions(data=str(tmp_path), **options))
        items = read_items(folder)
        return folder.ids.tolist(), items, read_opinions(folder, items)

    return read
